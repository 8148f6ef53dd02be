"""The vocabulary: kinds of thing and their nouns, and the topics that can be asked of each kind."""

import tomllib
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ravel.files import read_text
from ravel.tagging.tokens import tokenize

UNKNOWN, OBJECT, BELONGING, PERSON = "unknown", "object", "belonging", "person"
NOUN_PROMPT = "a photo of {}"
_Words = Annotated[
    list[str], BeforeValidator(lambda text: [" ".join(part.split()) for part in text.split(",")])
]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Option(NamedTuple):
    """An answer that a question can offer, and the caption by which pictures are scored for it."""

    text: str
    prompt: str


class Kind(_Table):
    parent: str | None = None
    names: _Words = []  # nouns that leave the sort open: `dog`
    sorts: _Words = []  # nouns that are offered when the sort is asked: `poodle`
    others: _Words = []  # nouns that are understood, and never offered

    @property
    def nouns(self) -> list[str]:
        return [*self.names, *self.sorts, *self.others]


class OptionList(_Table):
    prompt: str = NOUN_PROMPT
    options: _Words


class Topic(_Table):
    text: str
    of: list[str] = []  # the kinds sought for which it is asked, and those below them
    exactly: list[str] = []  # the same, without those below
    not_of: list[str] = []
    beside: list[str] = []  # it asks about another thing that was told of, of these kinds
    unless: list[str] = []  # it is not asked once a thing of these kinds was told of
    lists: list[str] = []  # with none, the options are the sorts of what is sought
    link: str = ""  # joins an answer to a caption
    settles: str | None = None  # the bank's slot that it asks about too
    plural: bool = False  # it is asked only of a noun in the plural
    several: bool = False  # several options can be true at once
    scene: bool = True  # it is about the photo, and not the thing itself
    shows: tuple[str, str] | None = None  # it needs pictures that fit one list and not the other
    least: float = 0.25  # the share of the leading candidates that must do so
    recall: float = Field(gt=0, le=1)


class ReplyWords(_Table):
    denials: _Words
    noes: _Words
    yeses: _Words
    hedges: _Words
    corrections: _Words
    every: _Words
    picking: _Words
    filler: _Words


class Vocabulary(_Table):
    uncountable: _Words
    irregular_plurals: _Words
    carriers: _Words
    likenesses: dict[str, _Words]
    kinds: dict[str, Kind]
    lists: dict[str, OptionList]
    topics: dict[str, Topic]
    replies: ReplyWords

    def lineage(self, kind: str) -> list[str]:
        """List a kind and all that are above it."""
        parent = self.kinds[kind].parent
        return [kind, *(self.lineage(parent) if parent else ())]

    def options(self, *lists: str) -> list[Option]:
        """List the options of these lists, once each."""
        tables = [self.lists[name] for name in lists]
        prompts = {text: table.prompt.format(text) for table in tables for text in table.options}
        return [Option(*pair) for pair in prompts.items()]

    def sorts(self, kind: str) -> list[Option]:
        """List the sorts of a kind: its own, and the first name or the sorts of each below it."""
        found = [*map(self.noun_option, self.kinds[kind].sorts)]
        for name, below in self.kinds.items():
            if below.parent == kind:
                found += [self.noun_option(below.names[0])] if below.names else self.sorts(name)
        return found

    def noun_option(self, noun: str) -> Option:
        bare = noun in self.uncountable or self.is_plural(noun)
        text = noun if bare else f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
        return Option(text, NOUN_PROMPT.format(text))

    def prompts(self) -> list[str]:
        """List every text that the vocabulary can ask an encoder for."""
        nouns = [self.noun_option(noun) for kind in self.kinds.values() for noun in kind.nouns]
        options = [option for name in self.lists for option in self.options(name)]
        return sorted({option.prompt for option in (*nouns, *options)})

    def is_plural(self, noun: str) -> bool:
        if noun in self.uncountable:
            return False
        regular = noun.endswith("s") and not noun.endswith(("ss", "us", "is"))
        return regular or noun.split()[-1] in self._singulars

    def stems(self, text: str) -> tuple[str, ...]:
        """Split a text into words that are alike in the singular and the plural."""
        words = (token.key for token in tokenize(text) if token.key.isalnum())
        return tuple(_stem(self._singulars.get(word, word)) for word in words)

    def kinds_named(self, noun: str) -> list[str]:
        """List the kinds that a noun can mean. `Glasses` is listed, and so is no `glass`."""
        return self._by_noun.get(noun) or self._by_stems.get(self.stems(noun), [])

    @cached_property
    def _singulars(self) -> dict[str, str]:
        return dict(pair.split() for pair in self.irregular_plurals)

    @cached_property
    def _by_noun(self) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name, kind in self.kinds.items():
            for noun in kind.nouns:
                found.setdefault(noun, []).append(name)
        return found

    @cached_property
    def _by_stems(self) -> dict[tuple[str, ...], list[str]]:
        return {self.stems(noun): kinds for noun, kinds in reversed(self._by_noun.items())}

    @model_validator(mode="after")
    def _check(self) -> Self:
        named = {kind.parent for kind in self.kinds.values() if kind.parent} | {*self.likenesses}
        for topic in self.topics.values():
            named |= {*topic.of, *topic.exactly, *topic.not_of, *topic.beside, *topic.unless}
            if unknown := set(topic.lists) - self.lists.keys():
                raise ValueError(f"there is no list {min(unknown)!r}")
        if unknown := named - self.kinds.keys():
            raise ValueError(f"there is no kind {min(unknown)!r}")
        return self


def _stem(word: str) -> str:
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us")):
        word = word[:-1]
    if len(word) > 3 and word[-1] in "ey":  # `puppies` and `puppy`, `boxes` and `box`
        word = word[:-1] + "i" * (word[-1] == "y")
    return word


@cache
def load_vocabulary() -> Vocabulary:
    files = sorted(Path(__file__).parent.glob("*.toml"))
    tables = (tomllib.loads(read_text(file)) for file in files)
    return Vocabulary(**{key: value for table in tables for key, value in table.items()})
