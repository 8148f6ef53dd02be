"""Finding a bank's terms in a text, in any language that Ravel reads."""

from functools import lru_cache
from typing import NamedTuple

from ravel.reading.bank import Bank
from ravel.reading.languages import load_language
from ravel.tagging.tokens import Token, tokenize

ARTICLE, CONJUNCTION, PREPOSITION, UNLISTED = "<article>", "<and>", "<preposition>", "<unlisted>"
_LONGEST = 5  # tokens in a term


class Term(NamedTuple):
    """A bank's term, or one of the four classes of other words, and where it is in the text."""

    name: str
    start: int
    end: int


class Lexicon:
    """A bank's words in English and in one other language, arranged for look-up."""

    def __init__(self, bank: Bank, language: str) -> None:
        self.bank, self.language = bank, language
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

        known = {term: term for term in (*self.nouns, *self.modifiers, *self.places, *bank.implies)}
        known |= {word: term for term, same in bank.synonyms.items() for word in same}
        known = {f"{word}s": term for word, term in known.items() if term in self.nouns} | known
        own = load_language(language)
        spellings = dict.fromkeys(own.articles, ARTICLE)
        spellings |= dict.fromkeys(own.conjunctions, CONJUNCTION)
        spellings |= dict.fromkeys(own.prepositions, PREPOSITION)
        spellings = known | spellings if own.words else spellings | known
        spellings |= {
            w: known[term] for term in own.words if term in known for w in own.words[term]
        }
        self._terms = {keys(spelling): term for spelling, term in spellings.items()}
        self.words = {word for spelling in known for word in keys(spelling)}

    def terms(self, text: str) -> list[Term]:
        """Split a text into terms, the longest first. A comma counts as a conjunction."""
        tokens, found, i = _words(text, ","), [], 0
        while i < len(tokens):
            spans = (tuple(t.key for t in tokens[i : i + n]) for n in range(_LONGEST, 0, -1))
            span = next((span for span in spans if span in self._terms), (tokens[i].key,))
            name = self._terms.get(span, CONJUNCTION if span == (",",) else UNLISTED)
            found.append(Term(name, tokens[i].start, tokens[i + len(span) - 1].end))
            i += len(span)
        return found

    def trait_of(self, word: str, thing: str | None) -> str | None:
        """Name the trait that `word` speaks of, preferring those that `thing` has."""
        traits = self.modifiers.get(word, {})
        own = self.bank.things[thing].traits if thing else []
        return next((trait for trait in own if trait in traits), next(iter(traits), None))

    def suits(self, word: str, thing: str) -> bool:
        return self.trait_of(word, thing) in self.bank.things[thing].traits


def keys(text: str) -> tuple[str, ...]:
    """Split a text into its words, without letter case, accents or punctuation."""
    return tuple(token.key for token in _words(text))


def _words(text: str, marks: str = "") -> list[Token]:
    return [token for token in tokenize(text) if token.key.isalnum() or token.key in [*marks]]


@lru_cache(maxsize=256)
def lexicon_of(bank: Bank, language: str = "en") -> Lexicon:
    """Return a bank's lexicon. A language that Ravel cannot read gets the English one."""
    return lexicon_of(bank) if language == "other" else Lexicon(bank, language)
