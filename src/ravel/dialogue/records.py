"""What the roles pass to each other. All of it is frozen."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Arrays = Mapping[str, Floats]  # by name, what an encoder gives for pictures beside their vectors


@dataclass(frozen=True)
class Turn:
    """One spent round. An invalid question has the gate's reason and no answer."""

    question: str
    answer: str
    invalid: str | None = None


class Retraction(NamedTuple):
    """A fact that a person took back, `after` so many turns.

    It is found by its wording, or `by_meaning` if it was saved in search format 1.
    """

    after: int
    fact: str
    by_meaning: bool = False


@dataclass(frozen=True)
class Dialogue:
    """All that a witness has said. `sought` is set if they chose who or what is sought."""

    description: str
    turns: tuple[Turn, ...] = ()
    retracted: tuple[Retraction, ...] = ()
    sought: str | None = None

    @property
    def questions(self) -> list[str]:
        return [turn.question for turn in self.turns]


@dataclass(frozen=True, eq=False)
class Items:
    """A gallery in memory: for each path, a unit vector [N, D] and any named arrays [N, ...]."""

    paths: Sequence[str]
    vectors: Floats
    arrays: Arrays = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Candidates:
    """The best K items, best first: vectors [K, D], scores [K] and any named arrays [K, ...]."""

    paths: tuple[str, ...]
    vectors: Floats
    scores: Floats
    arrays: Arrays = field(default_factory=dict)


@dataclass(frozen=True)
class Observation:
    """The paper's o_t: all that a questioner may see. `seed` is for its random choices."""

    dialogue: Dialogue
    candidates: Candidates
    seed: int = 0


@dataclass(frozen=True)
class Memory:
    """The paper's M, which only the witness sees: a text, and the target's picture."""

    text: str
    image: Path | None = None
    seed: int = 0


def take_rows(arrays: Arrays, rows: NDArray[np.intp] | list[int] | slice | int) -> Arrays:
    """Select the same items from each named array."""
    return {name: array[rows] for name, array in arrays.items()}


def derive_seed(*parts: object) -> int:
    """A 31-bit seed that depends on `parts` alone, in any process."""
    return int.from_bytes(hashlib.sha256(ascii(parts).encode()).digest()[:4]) >> 1
