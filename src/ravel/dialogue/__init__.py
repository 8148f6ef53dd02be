"""The records, the three roles and the one round that every use of Ravel shares."""

from ravel.dialogue.cleaning import clean_answer, retrieval_text
from ravel.dialogue.gate import why_invalid
from ravel.dialogue.loop import Loop, Question, State
from ravel.dialogue.records import (
    Arrays,
    Candidates,
    Dialogue,
    Floats,
    Items,
    Memory,
    Observation,
    Retraction,
    Turn,
    derive_seed,
    take_rows,
)
from ravel.dialogue.roles import Questioner, Ranker, Witness

__all__ = [
    "Arrays",
    "Candidates",
    "Dialogue",
    "Floats",
    "Items",
    "Loop",
    "Memory",
    "Observation",
    "Question",
    "Questioner",
    "Ranker",
    "Retraction",
    "State",
    "Turn",
    "Witness",
    "clean_answer",
    "derive_seed",
    "retrieval_text",
    "take_rows",
    "why_invalid",
]
