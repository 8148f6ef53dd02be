"""Splitting a photo's captions into phrases by their small words, for the extractive witness."""

import re
import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

_DATA = tomllib.loads((Path(__file__).parent / "scenes.toml").read_text(encoding="utf-8"))
WORDS = {name: frozenset(words.split()) for name, words in _DATA["words"].items()}
ASPECTS = {
    name: (frozenset(table["asked"].split()), frozenset(table["told"].split()))
    for name, table in _DATA["aspects"].items()
}
_TOKEN = re.compile(
    r"\b(?:next to|close to|in front of|on top of|out of|full of|filled with)\b|[a-z'-]+|\d+|,"
)
_LINKS = WORDS["at"] | WORDS["beside"] | WORDS["with"] | WORDS["other_links"]
_QUALITIES = frozenset().union(*(told for _, told in ASPECTS.values()))


@dataclass(frozen=True)
class Phrase:
    """A noun phrase, with the verb and the preposition that lead to it: `lying on a red sofa`."""

    verb: str
    link: str
    noun: tuple[str, ...]

    def __str__(self) -> str:
        return " ".join(filter(None, (self.verb, self.link, *self.noun))).replace("_", " ")

    @property
    def stems(self) -> frozenset[str]:
        return content_stems(" ".join((self.verb, *self.noun)))


def tokens(text: str) -> list[str]:
    """Split a text into words. A preposition of several words is one, joined by underscores."""
    return [token.replace(" ", "_") for token in _TOKEN.findall(text.lower())]


def stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?<!s)e?s$|(?<=\w{3})e$|'s$", "", word)


def content_stems(text: str) -> frozenset[str]:
    small = WORDS["stop"] | _LINKS | WORDS["breaks"] | WORDS["articles"]
    return frozenset(stem(word) for word in tokens(text) if word not in small)


@lru_cache(maxsize=4096)
def phrases_of(caption: str) -> tuple[Phrase, ...]:
    """Split a caption before each verb and preposition, and at each comma and conjunction."""
    phrases: list[Phrase] = []
    verb, link, noun = "", "", list[str]()
    words = [*tokens(caption), ","]
    for i, word in enumerate(words):
        if word in ("and", ",") and noun and {noun[-1], *words[i + 1 : i + 2]} <= _QUALITIES:
            noun.append("and")  # `a black and white cat`
            if i + 1 < len(words):
                continue
            noun.pop()
        is_verb = _is_verb(word) and not (noun and noun[-1] in WORDS["articles"] | _QUALITIES)
        if not (is_verb or word in _LINKS or word in WORDS["breaks"]):
            noun.append(word)
            continue
        if noun or (verb and word not in _LINKS):
            phrases.append(Phrase(verb, link, tuple(noun)))
            verb, link, noun = "", "", []
        if is_verb:
            verb, link = word, ""
        elif word in _LINKS:
            verb, link = " ".join(filter(None, (verb, verb and link))), word
    return tuple(phrase for phrase in phrases if phrase.stems)


def main_noun(captions: Sequence[str]) -> str:
    """Find the noun, other than a person, that the most captions share. Ties go to the earliest."""
    counts, places = Counter[str](), Counter[str]()
    spellings: dict[str, Counter[str]] = {}
    for caption in captions:
        seen = set()
        for place, phrase in enumerate(phrases_of(caption)):
            for noun in _heads(phrase.noun):
                key = " ".join(map(stem, noun.split()))
                spellings.setdefault(key, Counter())[noun] += 1
                if key not in seen:
                    seen.add(key)
                    counts[key] += 1
                    places[key] += place
    best = min(counts, key=lambda key: (-counts[key], places[key], -len(key)), default=None)
    return spellings[best].most_common(1)[0][0] if best else ""


def _heads(noun: tuple[str, ...]) -> list[str]:
    """List a noun phrase's last word, alone and with the noun before it: `fire hydrant`."""
    plain = [
        word if content_stems(word) and word not in _QUALITIES | WORDS["people"] else ""
        for word in noun[-2:]
    ]
    if not plain or not plain[-1]:
        return []
    return [plain[-1], " ".join(plain)] if len(plain) == 2 and plain[0] else plain[-1:]


def _is_verb(word: str) -> bool:
    return word in WORDS["verbs"] or (
        word.endswith("ing") and len(word) > 5 and word not in WORDS["not_verbs"]
    )
