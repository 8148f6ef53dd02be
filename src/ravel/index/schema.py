"""The columns of the index's table, and the conversions between its rows and Python records.

There is a row for each item, which repeats what is known of its file. The column `id` is a row's
key, and is made from its file's place. An item's public id is made from its file's content.
"""

import hashlib
import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from ravel.batching import batched
from ravel.dialogue import Floats
from ravel.index.fragments import ROWS
from ravel.index.parts import FileSettings, Part
from ravel.index.volumes import SYSTEM, File
from ravel.media.views import Location
from ravel.models.encoders.embeddings import Embedding, Embeddings, is_filled

ID_LENGTH = 32  # of a file's id; a part's id starts with its file's
LOCATIONS, TRACK = "spots", "trail"  # the stored names of a part's two columns
_ARRAY = "array_"  # starts the name of each named array's column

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
    ("volume", pa.string()),
    ("stamp", pa.int64()),
    ("link", pa.bool_()),
    ("video", pa.bool_()),
    ("dating", pa.int64()),
]
_PART_FIELDS = [(LOCATIONS, pa.list_(pa.float64())), (TRACK, pa.list_(pa.float64()))]
SCHEMA = pa.schema(
    [("id", pa.string()), *_FILE_FIELDS, *_PART_FIELDS, ("vector", pa.list_(pa.float32()))]
)
METADATA_COLUMNS: list[str] = SCHEMA.names[:-1]
FILE_COLUMNS = [name for name, _ in _FILE_FIELDS]
_WHOLE_ONLY = FileSettings()
# Format 3 lacks these columns, and `video`: it took the files with these names for videos.
_NOT_IN_FORMAT_3 = {"volume": SYSTEM, "stamp": 0, "link": True, "dating": 0}
_VIDEOS_IN_FORMAT_3 = r"\.(mp4|m4v|mov|3gp|mkv|webm|avi|mts|m2ts)$"


@dataclass(frozen=True, slots=True)
class Entry:
    """What the index knows of one file.

    `clock` says whether the capture time `taken` is the file's own or the user's. `done` is false
    until all of the file's parts are stored. `dating` changes with the sidecars and the zone.
    """

    file: File
    digest: str
    taken: datetime | None = None
    clock: Literal["file", "user"] | None = None
    settings: FileSettings = _WHOLE_ONLY
    done: bool = True
    video: bool = False
    dating: int = 0

    def moment(self, seconds: float | None) -> datetime | None:
        """Return the capture time of the point that lies `seconds` into the file."""
        return self.taken and self.taken + timedelta(seconds=int(seconds or 0))


@dataclass(frozen=True, eq=False)
class Row:
    """One item as it is stored. With no `part`, it is a whole picture."""

    entry: Entry
    embedding: Embedding
    part: Part | None = None


def file_id(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:ID_LENGTH]


def file_key(file: File) -> str:
    """Return the start of the keys of a file's rows."""
    return file_id(file.volume + file.path)


def content_ids(table: Any) -> Any:
    """Compute each row's id by content: its file's digest, and then its part's id."""
    parts = pc.utf8_slice_codeunits(table["id"], ID_LENGTH)
    return pc.binary_join_element_wise(table["digest"], parts, "")


def _part_id(part: Part) -> str:
    """Hash a part's locations. Saved searches hold these ids, so the hashed text must not vary."""
    spelled = [f"Spot(time={time!r}, box={box!r})" for time, box in part.locations]
    return file_id(f"({', '.join(spelled)}{',' if len(spelled) == 1 else ''})")[:16]


def as_table(rows: Sequence[Row]) -> Any:
    """Convert rows to an Arrow table in the stored layout."""
    records = [
        {
            "id": file_key(entry.file) + (_part_id(part) if part else ""),
            "path": os.fsencode(entry.file.path),
            "size": entry.file.size,
            "mtime_ns": entry.file.mtime_ns,
            "mount": os.fsencode(entry.file.mount),
            "digest": entry.digest,
            "taken": entry.taken,
            "clock": entry.clock,
            "plan": entry.settings.model_dump_json(exclude_defaults=True),
            "done": entry.done,
            "volume": entry.file.volume,
            "stamp": entry.file.stamp,
            "link": entry.file.link,
            "video": entry.video,
            "dating": entry.dating,
            LOCATIONS: part and _flat(part.locations),
            TRACK: part and _flat(part.track),
        }
        for entry, part in ((row.entry, row.part) for row in rows)
    ]
    metadata = pa.Table.from_pylist(records, SCHEMA.remove(len(SCHEMA) - 1))
    return with_embeddings(metadata, Embeddings.stack([row.embedding for row in rows]))


def with_embeddings(table: Any, embeddings: Embeddings) -> Any:
    """Append the vector column to an Arrow table, and a flattened column for each named array.

    An array of zeros is stored as an empty list.
    """
    vectors = embeddings.vectors
    table = table.append_column(
        "vector", pa.FixedSizeListArray.from_arrays(vectors.ravel(), vectors.shape[1])
    )
    for name, array in sorted(embeddings.arrays.items()):
        filled, shape = is_filled(array), array.shape[1:]
        offsets = np.r_[0, filled.cumsum() * math.prod(shape)]
        values = pa.ListArray.from_arrays(offsets, array[filled].ravel())
        field = pa.field(_ARRAY + name, values.type, metadata={"shape": json.dumps(shape)})
        table = table.append_column(field, values)
    return table


def array_names(schema: Any) -> set[str]:
    return {name.removeprefix(_ARRAY) for name in schema.names if name.startswith(_ARRAY)}


def embedding_columns(schema: Any) -> list[str]:
    """List the columns of a table that hold its vectors and its named arrays."""
    return ["vector", *(name for name in schema.names if name.startswith(_ARRAY))]


def read(table: Any, columns: Sequence[str], where: str | Sequence[int] | None = None) -> Any:
    """Read these columns of a Lance table into Arrow, for an SQL filter or for some offsets."""
    held = set(table.schema.names)
    wanted = [*columns] if held.issuperset(columns) else sorted(held & {*columns, "path"})
    if where is None or isinstance(where, str):
        rows = table.to_table(wanted, where, batch_size=ROWS)
    else:
        rows = table.take(where, wanted)
    return rows if held.issuperset(columns) else completed(rows).select([*columns])


def completed(table: Any) -> Any:
    """Add to rows of format 3, with their paths, the columns that they lack."""
    videos = pc.match_substring_regex(table["path"], _VIDEOS_IN_FORMAT_3, ignore_case=True)
    defaults = {name: pa.repeat(value, len(table)) for name, value in _NOT_IN_FORMAT_3.items()}
    for name, column in (defaults | {"video": videos}).items():
        if name not in table.column_names:
            table = table.append_column(name, column)
    return table


def entries_of(table: Any) -> list[Entry]:
    return [*map(_entry, *(table[name].to_pylist() for name in FILE_COLUMNS))]


def distinct_entries(table: Any) -> list[Entry]:
    """Return one entry for each file. If its rows disagree, the unfinished one counts."""
    entries = sorted(entries_of(table), key=lambda entry: not entry.done)
    return [*{(entry.file.volume, entry.file.path): entry for entry in entries}.values()]


def _entry(*row: Any) -> Entry:
    path, size, mtime_ns, mount, digest, taken, clock, plan, done, volume, stamp, link, *rest = row
    file = File(os.fsdecode(path), size, mtime_ns, os.fsdecode(mount), volume, stamp, link)
    return Entry(file, digest, taken, clock, _parse_settings(plan), done, *rest)


def parts_of(table: Any) -> list[Part | None]:
    return [
        Part(locations_of(locations), locations_of(track)) if locations else None
        for locations, track in zip(
            table[LOCATIONS].to_pylist(), table[TRACK].to_pylist(), strict=True
        )
    ]


def outlines_of(table: Any) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    """Return whether each item has a box [N], and its first and last time or NaN [2, N].

    It reads the Arrow columns directly, and makes no Python object for an item.
    """

    def numbers(name: str, at: int) -> NDArray[np.float64]:
        lists = table[name].combine_chunks()
        offsets, found = lists.offsets.to_numpy(), np.full(len(lists), np.nan)
        filled = np.flatnonzero(lists.value_lengths().fill_null(0).to_numpy())
        found[filled] = lists.values.take(offsets[filled + (at < 0)] + at).to_numpy()
        return found

    first = np.fmin(numbers(TRACK, 0), numbers(LOCATIONS, 0))
    last = np.fmax(numbers(TRACK, -5), numbers(LOCATIONS, -5))
    return ~np.isnan(numbers(LOCATIONS, 1)), np.stack([first, last])


def vectors_of(table: Any) -> Floats:
    if not len(table):
        return np.empty((0, 0), np.float32)
    flat = table["vector"].combine_chunks().flatten().to_numpy()
    return np.asarray(flat, np.float32).reshape(len(table), -1)


def embeddings_of(table: Any) -> Embeddings:
    """Convert an Arrow table's vector column and the columns of its named arrays to numpy."""
    arrays = {}
    for field in table.schema:
        if field.name.startswith(_ARRAY):
            lists, shape = table[field.name].combine_chunks(), json.loads(field.metadata[b"shape"])
            array = np.zeros((len(table), *shape), np.float32)
            filled = lists.value_lengths().fill_null(0).to_numpy() > 0
            array[filled] = lists.flatten().to_numpy().reshape(-1, *shape)
            arrays[field.name.removeprefix(_ARRAY)] = array
    return Embeddings(vectors_of(table), arrays)


def rows_of(table: Any) -> list[Row]:
    return list(map(Row, entries_of(table), embeddings_of(table).unstack(), parts_of(table)))


@lru_cache(maxsize=256)
def _parse_settings(text: str) -> FileSettings:
    return FileSettings.model_validate_json(text)


def _flat(locations: Sequence[Location]) -> list[float]:
    """Flatten locations to five numbers each, with NaN for a missing time or box."""
    return [
        number
        for time, box in locations
        for number in (math.nan if time is None else time, *(box or [math.nan] * 4))
    ]


def locations_of(flat: list[float]) -> tuple[Location, ...]:
    return tuple(
        Location(None if math.isnan(time) else time, None if math.isnan(a) else (a, b, c, d))
        for time, a, b, c, d in batched(flat, 5)
    )
