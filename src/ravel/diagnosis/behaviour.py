"""Measuring what a questioner asks, and what that adds to the retrieval text (Figures 5 and 6)."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ravel.diagnosis.statistics import mean
from ravel.diagnosis.transitions import Transition
from ravel.dialogue import Dialogue, retrieval_text
from ravel.dialogue.question_types import TYPES, question_type
from ravel.evaluation.runs import Episode

_WORDS = tomllib.loads(Path(__file__).with_name("attributes.toml").read_text(encoding="utf-8"))
ATTRIBUTES = {
    name: re.compile(rf"\b(?:{'|'.join(words)})(?:e?s)?\b", re.IGNORECASE)
    for name, words in _WORDS.items()
}
_NEGATIVE = re.compile(
    r"\b(?:no|not|none|nothing|never|neither|nor|without|cannot)\b|n['\u2019]t\b", re.IGNORECASE
)


def attributes_in(text: str) -> list[str]:
    """List the attributes of `attributes.toml` that a text mentions."""
    return [name for name, words in ATTRIBUTES.items() if words.search(text)]


def negative_words(text: str) -> int:
    """Count the words of negation in a text."""
    return len(_NEGATIVE.findall(text))


def behaviour(episodes: Sequence[Episode], transitions: Sequence[Transition]) -> dict[str, Any]:
    """Summarise the types and topics of the questions asked, and the final retrieval texts.

    Shares are of all questions. Gains are of the valid ones, since no other is answered.
    """
    keys = {episode.key for episode in episodes}
    transitions = [transition for transition in transitions if transition.key in keys]
    texts = [
        retrieval_text(Dialogue(episode.description, tuple(episode.turns))) for episode in episodes
    ]
    covered = [attributes_in(text) for text in texts]
    asked = [attributes_in(transition.turn.question) or ["other"] for transition in transitions]
    rounds = sorted({transition.round for transition in transitions})
    return {
        "queries": len(episodes),
        "types": {
            str(t): _types([transition for transition in transitions if transition.round == t])
            for t in rounds
        }
        | {"all": _types(transitions)},
        "words": mean([len(text.split()) for text in texts]),
        "negative_words": mean([*map(negative_words, texts)]),
        "coverage": mean([len(names) / len(ATTRIBUTES) for names in covered]),
        "covered": {name: mean([name in names for names in covered]) for name in ATTRIBUTES},
        "asked": {
            name: mean([(name in names) / len(names) for names in asked])
            for name in (*ATTRIBUTES, "other")
        },
    }


def _types(transitions: Sequence[Transition]) -> dict[str, Any]:
    kinds, found = [question_type(transition.turn.question) for transition in transitions], {}
    for name in TYPES:
        valid = [
            s for s, k in zip(transitions, kinds, strict=True) if k == name and not s.turn.invalid
        ]
        found[name] = {
            "share": mean([kind == name for kind in kinds]),
            "answered": len(valid),
            "rank_gain": mean(
                [transition.rank_before - transition.rank_after for transition in valid]
            ),
            "reciprocal_gain": mean([transition.gain for transition in valid]),
        }
    return found
