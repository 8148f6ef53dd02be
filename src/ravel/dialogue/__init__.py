"""The records, the three roles and the one round that every use of Ravel shares."""

from ravel.dialogue.cleaning import clean_answer, retrieval_text
from ravel.dialogue.gate import why_invalid
from ravel.dialogue.loop import Loop, Question, State
from ravel.dialogue.records import (
    Candidates,
    Dialogue,
    Floats,
    Items,
    Memory,
    Observation,
    Turn,
    derive_seed,
)
from ravel.dialogue.roles import Questioner, Ranker, Witness

__all__ = [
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
    "State",
    "Turn",
    "Witness",
    "clean_answer",
    "derive_seed",
    "retrieval_text",
    "why_invalid",
]
