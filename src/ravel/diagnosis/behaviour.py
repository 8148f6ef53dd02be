"""What a questioner asks, and what its answers leave in the retrieval text (Figures 5 and 6)."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ravel.diagnosis.statistics import mean
from ravel.diagnosis.steps import Step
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
    return [name for name, words in ATTRIBUTES.items() if words.search(text)]


def negative_words(text: str) -> int:
    return len(_NEGATIVE.findall(text))


def behaviour(played: Sequence[Episode], steps: Sequence[Step]) -> dict[str, Any]:
    """Shares are of all questions. Gains are of the valid ones, since no other is answered."""
    keys = {one.key for one in played}
    steps = [step for step in steps if step.key in keys]
    texts = [retrieval_text(Dialogue(one.description, tuple(one.turns))) for one in played]
    covered = [attributes_in(text) for text in texts]
    asked = [attributes_in(step.turn.question) or ["other"] for step in steps]
    rounds = sorted({step.round for step in steps})
    return {
        "queries": len(played),
        "types": {str(t): _types([step for step in steps if step.round == t]) for t in rounds}
        | {"all": _types(steps)},
        "words": mean([len(text.split()) for text in texts]),
        "negative_words": mean([*map(negative_words, texts)]),
        "coverage": mean([len(names) / len(ATTRIBUTES) for names in covered]),
        "covered": {name: mean([name in names for names in covered]) for name in ATTRIBUTES},
        "asked": {
            name: mean([(name in names) / len(names) for names in asked])
            for name in (*ATTRIBUTES, "other")
        },
    }


def _types(steps: Sequence[Step]) -> dict[str, Any]:
    kinds, found = [question_type(step.turn.question) for step in steps], {}
    for name in TYPES:
        valid = [s for s, k in zip(steps, kinds, strict=True) if k == name and not s.turn.invalid]
        found[name] = {
            "share": mean([kind == name for kind in kinds]),
            "answered": len(valid),
            "rank_gain": mean([step.before - step.after for step in valid]),
            "reciprocal_gain": mean([step.gain for step in valid]),
        }
    return found
