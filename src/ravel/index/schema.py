"""The layout of the index's table: a row for each item, which repeats what is known of its file."""

import hashlib
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ravel.batching import batched
from ravel.dialogue import Floats
from ravel.index.ingest.scan import File
from ravel.index.parts import Part, Plan
from ravel.media.views import Location

ID_LENGTH = 32  # of a file's id; a part's id starts with its file's

_FILE_FIELDS = [
    ("path", pa.binary()),  # a file name need not be valid UTF-8
    ("size", pa.int64()),
    ("mtime_ns", pa.int64()),
    ("mount", pa.binary()),
    ("digest", pa.string()),
    ("taken", pa.timestamp("s")),
    ("clock", pa.string()),
    ("plan", pa.string()),
    ("done", pa.bool_()),
]
_PART_FIELDS = [("spots", pa.list_(pa.float64())), ("trail", pa.list_(pa.float64()))]
SCHEMA = pa.schema(
    [("id", pa.string()), *_FILE_FIELDS, *_PART_FIELDS, ("vector", pa.list_(pa.float32()))]
)
COLUMNS: list[str] = SCHEMA.names
FILE_COLUMNS = [name for name, _ in _FILE_FIELDS]
_WHOLE_ONLY = Plan()


@dataclass(frozen=True, slots=True)
class Entry:
    """`clock` says where `taken` is from; in an index of format 1 or 2, nobody has looked yet."""

    file: File
    digest: str
    taken: datetime | None = None
    clock: Literal["file", "user"] | None = None
    plan: Plan = _WHOLE_ONLY
    done: bool = True

    def moment(self, seconds: float | None) -> datetime | None:
        """The time of day so far into the file."""
        return self.taken and self.taken + timedelta(seconds=int(seconds or 0))


@dataclass(frozen=True, eq=False)
class Row:
    """With no `part`, it is a whole picture."""

    entry: Entry
    vector: Floats
    part: Part | None = None


def file_id(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:ID_LENGTH]


def as_table(rows: Sequence[Row]) -> Any:
    records = [
        {
            "id": file_id(entry.file.path) + (file_id(repr(part.spots))[:16] if part else ""),
            "path": os.fsencode(entry.file.path),
            "size": entry.file.size,
            "mtime_ns": entry.file.mtime_ns,
            "mount": os.fsencode(entry.file.mount),
            "digest": entry.digest,
            "taken": entry.taken,
            "clock": entry.clock,
            "plan": entry.plan.model_dump_json(exclude_defaults=True),
            "done": entry.done,
            "spots": part and _flat(part.spots),
            "trail": part and _flat(part.trail),
        }
        for entry, part in ((row.entry, row.part) for row in rows)
    ]
    vectors = np.stack([row.vector for row in rows])
    column = pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    return pa.Table.from_pylist(records, SCHEMA.remove(len(SCHEMA) - 1)).append_column(
        "vector", column
    )


def read(table: Any, columns: Sequence[str], where: str | None = None) -> Any:
    """From a LanceDB table. A column that the index's format lacks is null."""
    query = table.search().select([c for c in columns if c in table.schema.names]).limit(None)
    rows = (query.where(where) if where else query).to_arrow()
    for field in (SCHEMA.field(name) for name in columns if name not in rows.column_names):
        rows = rows.append_column(field, pa.nulls(len(rows), field.type))
    return rows


def entries_of(table: Any) -> list[Entry]:
    columns = (table[name].to_pylist() for name in FILE_COLUMNS)
    return [
        Entry(
            File(os.fsdecode(path), size, mtime_ns, os.fsdecode(mount)),
            digest,
            taken,
            clock,
            _plan(plan),
            done is not False,
        )
        for path, size, mtime_ns, mount, digest, taken, clock, plan, done in zip(
            *columns, strict=True
        )
    ]


def parts_of(table: Any) -> list[Part | None]:
    return [
        Part(spots_of(spots), spots_of(trail)) if spots else None
        for spots, trail in zip(table["spots"].to_pylist(), table["trail"].to_pylist(), strict=True)
    ]


def outlines_of(table: Any) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Whether each item has a box, and its first and last time or NaN, with no `Part` made."""

    def numbers(name: str, at: int) -> NDArray[np.float64]:
        lists = table[name].combine_chunks()
        offsets, found = lists.offsets.to_numpy(), np.full(len(lists), np.nan)
        filled = np.flatnonzero(lists.value_lengths().fill_null(0).to_numpy())
        found[filled] = lists.values.take(offsets[filled + (at < 0)] + at).to_numpy()
        return found

    first = np.fmin(numbers("trail", 0), numbers("spots", 0))
    last = np.fmax(numbers("trail", -5), numbers("spots", -5))
    return ~np.isnan(numbers("spots", 1)), np.stack([first, last])


def vectors_of(table: Any) -> Floats:
    if not len(table):
        return np.empty((0, 0), np.float32)
    flat = table["vector"].combine_chunks().flatten().to_numpy()
    return np.asarray(flat, np.float32).reshape(len(table), -1)


def rows_of(table: Any) -> list[Row]:
    return list(map(Row, entries_of(table), vectors_of(table), parts_of(table)))


@lru_cache(maxsize=256)
def _plan(text: str | None) -> Plan:
    return Plan.model_validate_json(text or "{}")


def _flat(spots: Sequence[Location]) -> list[float]:
    """Five numbers for each spot, with NaN for a time or a box that it lacks."""
    return [
        number
        for time, box in spots
        for number in (math.nan if time is None else time, *(box or [math.nan] * 4))
    ]


def spots_of(flat: list[float]) -> tuple[Location, ...]:
    return tuple(
        Location(None if math.isnan(time) else time, None if math.isnan(a) else (a, b, c, d))
        for time, a, b, c, d in batched(flat, 5)
    )
