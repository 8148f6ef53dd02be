"""A bank's words, arranged for look-up."""

import re
import unicodedata
from functools import lru_cache

from ravel.reading.bank import Bank

_CONTRACTIONS = [
    (re.compile(pattern), plain)
    for pattern, plain in [
        (r"\b(can'?t|cannot)\b", "can not"),
        (r"\b(do|does|did|is|was|were|are|has|had|have|could|would)n'?t\b", r"\1 not"),
        (r"\b(he|she|it|that|there|what)'s\b", r"\1 is"),
        (r"'(m|re|ve|d|ll)\b", ""),
        (r"\bw/o\b", "without"),
        (r"\bw/", "with "),
        (r"[&+]", " and "),
        (r"\b(anything|any colou?r) (but|except)\b", "not"),
        (r"\b(not carrying anything|carrying nothing)(?= *($|[.,;]))", "carrying no bag"),
        (r"\bon top of\b", "on"),
        (r"\b(next|close) to\b|\bbeside\b|\bin front of\b", "near"),
        (r"\b(long|short)[- ]sleeve(?=,? [a-z])", r"\1 sleeved"),
    ]
]
_LONGEST = 4  # words in a term


def normalise(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).lower().replace("\u2019", "'")
    for pattern, plain in _CONTRACTIONS:
        text = pattern.sub(plain, text)
    return text


def words(text: str) -> list[str]:
    """Split at spaces and Latin punctuation only: other scripts keep their marks."""
    pieces = re.split(r"[\s!-&(-/:-@\[-`{-~\u2010-\u2015\u201c\u201d]+", text)
    return [word for piece in pieces if (word := piece.strip("'"))]


class Lexicon:
    def __init__(self, bank: Bank) -> None:
        self.bank = bank
        self.nouns: dict[str, tuple[str, str | None]] = {}  # noun -> its thing and kind
        self.places: dict[str, str] = {}
        for name, thing in bank.things.items():
            self.nouns |= dict.fromkeys([name, *thing.names], (name, None))
            self.places |= dict.fromkeys(thing.places, name)
            for kind, nouns in thing.kinds.items():
                self.nouns |= dict.fromkeys([kind, *nouns], (name, kind))
        self.modifiers: dict[str, dict[str, str | None]] = {}  # word -> trait -> value
        for name, trait in bank.traits.items():
            for word in trait.vague:
                self.modifiers.setdefault(word, {})[name] = None
            for value, alike in trait.values.items():
                for word in (value, *alike):
                    self.modifiers.setdefault(word, {})[name] = value

        known = [*self.nouns, *self.modifiers, *self.places, *bank.implies]
        spellings = {term: term for term in known}
        spellings |= {word: term for term, same in bank.synonyms.items() for word in same}
        plurals = {f"{word}s": term for word, term in spellings.items() if term in self.nouns}
        self._terms = {
            tuple(words(normalise(k))): term for k, term in (plurals | spellings).items()
        }

    def terms(self, text: str) -> list[str]:
        """The words of normalised `text`, each known phrase as one term in its first spelling."""
        found, pieces, i = [], words(text), 0
        while i < len(pieces):
            spans = (tuple(pieces[i : i + n]) for n in range(_LONGEST, 0, -1))
            span = next((span for span in spans if span in self._terms), (pieces[i],))
            found.append(self._terms.get(span, pieces[i]))
            i += len(span)
        return found

    def trait_of(self, word: str, thing: str | None) -> str | None:
        """The trait that `word` speaks of, preferring those that `thing` has."""
        traits = self.modifiers.get(word, {})
        own = self.bank.things[thing].traits if thing else []
        return next((trait for trait in own if trait in traits), next(iter(traits), None))

    def suits(self, word: str, thing: str) -> bool:
        return self.trait_of(word, thing) in self.bank.things[thing].traits


@lru_cache(maxsize=64)
def lexicon_of(bank: Bank) -> Lexicon:
    return Lexicon(bank)
