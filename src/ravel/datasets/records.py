"""A data set, whichever layout it was read from."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Memory, derive_seed
from ravel.errors import RavelError
from ravel.files import write_whole

ANNOTATIONS = "Interactive-PEDES_interactive_annos.json"
# Where a data set has no validation split, these identities of train serve as one.
VALIDATION_IDENTITIES = 150
VALIDATION_SHARE = 0.2  # at most


@dataclass(frozen=True)
class Record:
    """One picture of a data set. Each description is a query; with none, it is gallery only."""

    image: Path
    identity: str
    split: str = "test"
    descriptions: tuple[str, ...] = ()
    memories: tuple[str, ...] = ()  # one for each description
    pairs: tuple[tuple[str, str], ...] = ()  # questions and answers, for the cold start
    source: str = ""  # the collection that it came from, in a data set that joins several


@dataclass(frozen=True)
class Query:
    """One search to evaluate: its first description, the witness's memory and the target."""

    key: str  # stable across runs, limits and machines
    identity: str
    description: str
    memory: str
    image: Path
    pairs: tuple[tuple[str, str], ...] = ()
    source: str = ""

    def remembered(self, seed: int) -> Memory:
        """Build the witness's memory of this query's target, with a seed of its own."""
        return Memory(self.memory, self.image, derive_seed(seed, "witness", self.key))


@dataclass(frozen=True)
class Split:
    """A gallery, and the queries that search it."""

    name: str
    records: Sequence[Record]
    queries: Sequence[Query]

    @cached_property
    def identities(self) -> NDArray[np.str_]:
        return np.array([record.identity for record in self.records])


@dataclass(frozen=True)
class Dataset:
    """All the records of a data set, and the file that they were read from."""

    source: Path
    records: Sequence[Record]

    def split(self, name: str, validation_share: float = VALIDATION_SHARE) -> Split:
        """Return the split `train`, `val` or `test`, after checking that its pictures exist."""
        records = self._records(name)
        if name == "val" and not records:
            held_out = self._held_out(validation_share)
            records = [record for record in self._records("train") if record.identity in held_out]
        return self._checked(name, records)

    def training_split(self) -> Split:
        """Return the split `train`, without the identities that are held out as `val`."""
        held_out = set() if self._records("val") else self._held_out(VALIDATION_SHARE)
        kept = [record for record in self._records("train") if record.identity not in held_out]
        return self._checked("train", kept)

    def _records(self, split: str) -> list[Record]:
        return [record for record in self.records if record.split == split]

    def _held_out(self, share: float) -> set[str]:
        identities = sorted({record.identity for record in self._records("train")}, key=derive_seed)
        return set(identities[: min(VALIDATION_IDENTITIES, math.ceil(share * len(identities)))])

    def _checked(self, name: str, records: Sequence[Record]) -> Split:
        queries = [
            Query(f"{number}.{i}", r.identity, description, memory, r.image, r.pairs, r.source)
            for number, r in enumerate(records)
            for i, (description, memory) in enumerate(zip(r.descriptions, r.memories, strict=True))
        ]
        if not queries:
            raise RavelError(f"{self.source} has no {name} record with a description")
        if missing := [record.image for record in records if not record.image.is_file()]:
            more = f" (and {len(missing) - 1:,} more)" if len(missing) > 1 else ""
            raise RavelError(f"{self.source}: the image {missing[0]} is missing{more}")
        return Split(name, records, queries)


def annotation(
    split: str,
    identity: int,
    file_path: str,
    description: str = "",
    memory: str = "",
    pairs: Sequence[tuple[str, str]] = (),
) -> dict[str, object]:
    """Build one record in the Interactive-PEDES format."""
    return {
        "split": split,
        "id": identity,
        "file_path": file_path,
        "initial_description": description,
        "fine-grained_description": memory,
        "questions": [question for question, _ in pairs],
        "answers": [answer for _, answer in pairs],
    }


def prepare_folder(out: Path, maker: str) -> None:
    """Prepare `out` for a data set, refusing a folder with files that `maker` did not write."""
    mark = out / f".ravel-{maker}"
    if out.exists() and not mark.exists() and any(out.iterdir()):
        raise RavelError(f"{out} holds other files: choose a new or empty folder")
    out.mkdir(parents=True, exist_ok=True)
    mark.touch()
    (out / "imgs").mkdir(exist_ok=True)


def write_annotations(out: Path, annotations: Sequence[dict[str, object]]) -> None:
    write_whole(out / ANNOTATIONS, "[\n" + ",\n".join(map(json.dumps, annotations)) + "\n]\n")
