"""Question banks: the things that can be told of, their traits, and the questions to ask."""

import tomllib
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from ravel import formats
from ravel.dialogue import why_invalid
from ravel.dialogue.conduct_rules import apply_rules
from ravel.errors import RavelError, error_context
from ravel.files import read_text
from ravel.reading.vocabulary import load_vocabulary

BUILT_IN = Path(__file__).parent / "banks"
MAX_BANK_BYTES = 2**20
KIND, PRESENCE = "kind", "presence"
Region = Literal["head", "upper", "legs", "feet", "carried"]


class Slot(NamedTuple):
    """One thing that an answer can settle: whether a thing is there, its kind, or a trait."""

    thing: str
    trait: str = PRESENCE


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Trait(_Table):
    values: dict[str, list[str]] = Field(min_length=2)  # value -> words that count as it
    vague: list[str] = []  # words that speak of the trait and pick no value


class Thing(_Table):
    link: str = "with"  # joins it to a caption
    chance: float | None = Field(None, gt=0, lt=1)  # None: it is always there
    kinds: dict[str, list[str]] = {}
    traits: list[str] = []
    names: list[str] = []
    places: list[str] = []  # words by which a question points at it
    group: str | None = None
    region: Annotated[Region, BeforeValidator(lambda name: str(name).strip().lower())] | None = None
    layers: bool = False  # two kinds can be there at once
    covers: dict[str, list[str]] = {}  # a kind or a noun, and the things whose place it takes
    includes: dict[str, list[str]] = {}  # a kind, and others that witnesses also call by its name
    uncountable: bool = False
    typical: float = Field(0, ge=0, le=1)  # how often a description mentions it


class BankQuestion(_Table):
    text: Annotated[str, AfterValidator(lambda text: " ".join(text.split()))]
    reveals: list[str] = Field(min_length=1, max_length=8)
    needs: list[str] = []
    of: list[str] = []  # the vocabulary's kinds of thing, for which alone it makes sense
    recall: float = Field(0.5, gt=0, le=1)

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        return tuple(Slot(*name.split(".", 1)) for name in self.reveals)


class Bank(_Table):
    format: int = formats.BANK.version
    name: str
    subject: str
    subjects: list[str] = Field(min_length=1)
    default: str
    topics: bool = False  # the vocabulary's questions are asked too
    cues: list[str] = []
    looks_like: list[str] = []
    pronouns: dict[str, str] = {}
    references: int = Field(0, ge=0, le=4096)
    synonyms: dict[str, list[str]] = {}
    implies: dict[str, str] = {}
    commonness: dict[str, float] = {}
    traits: dict[str, Trait] = {}
    things: dict[str, Thing]
    questions: list[BankQuestion] = Field(min_length=1, max_length=1000)

    def __hash__(self) -> int:
        return id(self)

    def __eq__(self, other: object) -> bool:
        return self is other

    def values(self, slot: Slot) -> list[str]:
        """The answers that a slot can have; empty if there is no such slot."""
        thing = self.things.get(slot.thing)
        if thing is None:
            return []
        if slot.trait == PRESENCE:
            return ["yes", "no"] if thing.chance else []
        if slot.trait == KIND:
            return list(thing.kinds)
        return list(self.traits[slot.trait].values) if slot.trait in thing.traits else []

    def members(self, group: str | None) -> list[str]:
        return [name for name, thing in self.things.items() if group and thing.group == group]

    @model_validator(mode="after")
    def _check(self) -> Self:
        groups = [thing.group for thing in self.things.values() if thing.group]
        groups += [n for t in self.things.values() for names in t.covers.values() for n in names]
        if unknown := {self.subject, self.default, *groups} - set(self.things):
            raise ValueError(f"there is no thing {min(unknown)!r}")
        if unknown := {t for thing in self.things.values() for t in thing.traits} - set(
            self.traits
        ):
            raise ValueError(f"there is no trait {min(unknown)!r}")
        for thing in self.things.values():
            if unknown := {*thing.includes, *chain(*thing.includes.values())} - {*thing.kinds}:
                raise ValueError(f"there is no kind {min(unknown)!r} to include")
        nouns = {noun for name, thing in self.things.items() for noun in (name, *thing.kinds)}
        for question in self.questions:
            if reason := why_invalid(question.text):
                raise ValueError(f"the gate refuses {question.text!r}: {reason}")
            if unknown := set(question.needs) - nouns:
                raise ValueError(f"{question.text!r} needs {min(unknown)!r}: no such thing or kind")
            if unknown := {kind for kind in question.of if kind not in load_vocabulary().kinds}:
                raise ValueError(f"{question.text!r} is of {min(unknown)!r}: no such kind of thing")
            told = [question.text]
            for name, slot in zip(question.reveals, question.slots, strict=True):
                if len(self.values(slot)) < 2:
                    raise ValueError(
                        f"{question.text!r} reveals {name!r}, which is not a thing with a chance, "
                        "a thing's kind or one of its traits"
                    )
                told += [f"{value} {slot.thing}" for value in self.values(slot)]
            if topics := apply_rules(". ".join(told))[1]:
                raise ValueError(f"{question.text!r} is about {topics[0]}, which Ravel never asks")
        return self


def load_banks(files: Sequence[str | Path] = ()) -> list[Bank]:
    """The built-in banks, then `files`. A file extends the bank of its `name`, or starts one."""
    common = _read(BUILT_IN / "common.toml")
    tables: dict[str, dict[str, Any]] = {}
    banks: dict[str, Bank] = {}
    for path in (BUILT_IN / "objects.toml", BUILT_IN / "people.toml", *map(Path, files)):
        table = _read(path)
        if not isinstance(name := table.get("name"), str):
            raise RavelError(f'{path}: a bank starts with its name, such as name = "people"')
        name = name.strip().lower()
        tables[name] = _merged(tables.get(name, common), table | {"name": name})
        with error_context(path):
            banks[name] = Bank.model_validate(tables[name])
    return list(banks.values())


def _read(path: Path) -> dict[str, Any]:
    with error_context(path):
        if path.stat().st_size > MAX_BANK_BYTES:
            raise ValueError(f"a bank is at most {MAX_BANK_BYTES >> 20} MB")
        content = tomllib.loads(read_text(path))
    formats.BANK.check(content.get("format", formats.BANK.version), path)
    return content


def _merged(base: Any, more: Any) -> Any:
    if isinstance(base, dict) and isinstance(more, dict):
        return base | {key: _merged(base.get(key), value) for key, value in more.items()}
    if isinstance(base, list) and isinstance(more, list):
        return base + [entry for entry in more if entry not in base]
    return more
