"""Finding what a question or a sentence of a memory is about, for the extractive witness."""

import re
import tomllib
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

DATA = tomllib.loads((Path(__file__).parent / "topics.toml").read_text(encoding="utf-8"))
DENIAL = re.compile(r"\b(not|no|without|never)\b|n't\b", re.IGNORECASE)


def _stem(word: str) -> str:
    """Stem a word roughly, alike in questions and memories. `shorts` does not become `short`."""
    if word in ("shorts", "clothing", "setting", "building", "glasses", "doing", "does", "has"):
        return word
    return re.sub(r"(?<=\w{3})(ing|(?<!s)s)$", "", re.sub(r"(?<=\w{3})ie[sd]$", "y", word))


def _stems(text: str) -> list[str]:
    return [_stem(word) for word in re.findall(r"t-shirt|\w+", text.lower())]


def _index(tables: dict[str, Any]) -> dict[str, tuple[str, int | None]]:
    """Map each stemmed word to the name of its table and the number of its kind."""
    index: dict[str, tuple[str, int | None]] = {}
    for name, table in tables.items():
        index |= {" ".join(_stems(word)): (name, None) for word in table["words"]}
        for number, words in enumerate(table.get("kinds", [])):
            index |= {" ".join(_stems(word)): (name, number) for word in words}
    return index


_TOPICS, _ASPECTS = _index(DATA["topics"]), _index(DATA["aspects"])
_UMBRELLAS = {_stem(word): topics for word, topics in DATA["umbrellas"].items()}
_STOP = set(_stems(DATA["stop"]))
_BETWEEN_PARTS = re.compile(r"[,;:?./]|\b(?:and|or|as well as)\b")


@dataclass(frozen=True)
class Keywords:
    """The topics (`top`), aspects (`colour`) and values (`red`) that a text mentions."""

    topics: frozenset[str]
    wider: frozenset[str]  # topics that a word such as `bag` or `accessories` takes in
    aspects: frozenset[str]  # named, or shown by a value
    values: frozenset[tuple[str, int]]  # kinds of topics and of aspects
    others: frozenset[str]  # words that the vocabulary does not list
    first: str | None  # of the topics


@lru_cache(maxsize=65536)
def keywords(text: str) -> Keywords:
    """Sort a text's words into the topics, aspects and values of `topics.toml`."""
    stems, i = _stems(text), 0
    topics, wider, aspects, values, others = set[str](), set(), set[str](), set(), set()
    first = None
    while i < len(stems):
        pair = " ".join(stems[i : i + 2])
        term = pair if pair in _TOPICS or pair in _ASPECTS else stems[i]
        i += term.count(" ") + 1
        wider.update(_UMBRELLAS.get(term, ()))
        if entry := _TOPICS.get(term) or _ASPECTS.get(term):
            (topics if term in _TOPICS else aspects).add(entry[0])
            first = first or next(iter(topics), None)
            if entry[1] is not None:
                values.add((entry[0], entry[1]))
        elif term not in _STOP and term not in _UMBRELLAS:
            others.add(term)
    return Keywords(
        frozenset(topics),
        frozenset(wider),
        frozenset(aspects),
        frozenset(values),
        frozenset(others),
        first,
    )


def subjects(question: str) -> frozenset[str]:
    """Find the topics that a question asks about: the first of each part that `and` or `or` joins.

    Counting every topic would let nonsense such as `is a bag wearing a skirt?` draw out two facts.
    """
    parts = _BETWEEN_PARTS.split(question.lower())
    return frozenset(filter(None, (keywords(part).first for part in parts)))
