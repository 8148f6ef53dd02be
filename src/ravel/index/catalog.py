"""An index in memory, as it was at one moment."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from ravel.dialogue import Floats, Items
from ravel.errors import RavelError
from ravel.index import schema as layout
from ravel.index.item_ids import ItemIds
from ravel.index.loading import load
from ravel.index.schema import Entry
from ravel.index.store import Store
from ravel.index.volumes import is_offline
from ravel.media.views import WHOLE, Box, Location, view_name
from ravel.models.encoders.embeddings import Embeddings

Mask = NDArray[np.bool_]


class NotFound(RavelError):
    """There is no item or search of this id."""


@dataclass(frozen=True, kw_only=True)
class Item:
    """A picture, a frame of a video, or a person in either. Times are seconds into the video.

    `locations` are where it is seen best, the very best first. `track` has a person's every
    detection in a video.
    """

    id: str
    path: str
    taken: datetime | None
    entry: Entry = field(repr=False)
    locations: tuple[Location, ...] = field(repr=False)
    track: tuple[Location, ...] = field(repr=False)

    @property
    def box(self) -> Box | None:
        return self.locations[0].box

    @property
    def time(self) -> float | None:
        return self.locations[0].time

    @property
    def start(self) -> float | None:
        return (self.track or self.locations)[0].time

    @property
    def end(self) -> float | None:
        return (self.track or self.locations)[-1].time

    @property
    def offline(self) -> bool:
        """Whether the item's drive is unplugged. Its thumbnail is still there."""
        return is_offline(self.entry.file)

    def as_json(self) -> dict[str, Any]:
        names = ("path", "id", "box", "time", "start", "end", "offline")
        told = {name: getattr(self, name) for name in names}
        return told | {"taken": self.taken and self.taken.isoformat()}


class Catalog:
    """Every item of an index in memory: its metadata and its `embeddings`.

    The metadata stays in Arrow, so a million items make no Python object until one is asked for.
    `packed` is the result of `migration.count_packed`.
    """

    def __init__(self, store: Store, packed: int = 0) -> None:
        self._table, self.embeddings = load(store, packed)
        self.is_person, seconds = layout.outlines_of(self._table)
        self.is_video: Mask = ~np.isnan(seconds[0])
        taken = self._table["taken"].to_numpy().astype("datetime64[s]")
        self.first_time, self.last_time = taken + np.nan_to_num(seconds).astype("timedelta64[s]")
        self._ids = ItemIds(self._table)
        self.find = self._ids.row

    def __len__(self) -> int:
        return len(self._table)

    def items(self, rows: NDArray[np.intp] | None = None) -> Items:
        """Return all items for ranking, or those in these `rows`, which must be ascending."""
        rows = np.arange(len(self)) if rows is None else rows
        table, held = self._table.select(["path", layout.LOCATIONS]), self.embeddings
        whole = len(rows) == len(self)
        taken = held if whole and isinstance(held, Embeddings) else held.take(rows)
        return Items(_Names(table if whole else table.take(rows)), taken.vectors, taken.arrays)

    def vectors(self, rows: NDArray[np.intp] | list[int]) -> Floats:
        return self.embeddings.take(np.asarray(rows, np.intp)).vectors

    def find_all(self, ids: Iterable[str]) -> list[int]:
        """Return the rows of those of these items that are still in the index."""
        return [row for row in map(self.find, ids) if row is not None]

    def copies(self, ids: Iterable[str]) -> list[int]:
        """Return the rows of these items, and of every copy of them."""
        return [row for id in ids for row in self._ids.copies(id)]

    def item(self, id: str) -> Item:
        if (row := self.find(id)) is None:
            raise NotFound("the index has no such item")
        return self.at([row])[0]

    def at(self, rows: NDArray[np.intp] | list[int]) -> list[Item]:
        """Return the items in these rows."""
        table = self._table.take(rows := np.asarray(rows, np.intp))
        return [
            Item(
                id=id,
                path=entry.file.path,
                taken=entry.moment(part.locations[0].time if part else None),
                entry=entry,
                locations=part.locations if part else (WHOLE,),
                track=part.track if part else (),
            )
            for id, entry, part in zip(
                self._ids.at(rows),
                layout.entries_of(table),
                layout.parts_of(table),
                strict=True,
            )
        ]

    def within(self, root: str) -> Mask:
        """Return whether each item's file is `root` or lies under it."""
        paths, inside = self._table["path"], os.fsencode(root.rstrip(os.sep) + os.sep)
        found = pc.or_(pc.equal(paths, os.fsencode(root)), pc.starts_with(paths, inside))
        return np.asarray(found.to_numpy(), bool)

    def on_volume(self, volume: str) -> Mask:
        return np.asarray(pc.equal(self._table["volume"], volume).to_numpy(), bool)

    @cached_property
    def person_candidates(self) -> Mask:
        """The mask of items that a search for a person covers.

        These are the people that were detected, and the files in which none was.
        """
        files = pc.utf8_slice_codeunits(self._table["id"], 0, layout.ID_LENGTH)
        peopled = pc.is_in(files, files.filter(self.is_person).unique())
        return np.asarray(self.is_person | ~peopled.to_numpy(), bool)

    @cached_property
    def folders(self) -> dict[str, int]:
        """The number of items in each folder, less the folders above all of them."""
        own = pc.replace_substring_regex(
            self._table["path"], f"[^{re.escape(os.sep)}]*$", "", max_replacements=1
        )
        counts: Counter[str] = Counter()
        for folder, count in _counted(own).items():
            counts.update(dict.fromkeys(map(str, [Path(folder), *Path(folder).parents]), count))
        return {folder: count for folder, count in sorted(counts.items()) if count < len(self)}

    @cached_property
    def videos(self) -> dict[str, int]:
        return _counted(self._table["path"].filter(self.is_video))


class _Names(Sequence[str]):
    """The items' names as `read_view` takes them, each made when it is needed."""

    def __init__(self, table: Any) -> None:
        self._paths, self._locations = table["path"], table[layout.LOCATIONS]

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, row: Any) -> Any:
        if isinstance(row, slice):
            return [self[one] for one in range(len(self))[row]]
        locations = layout.locations_of(self._locations[row].as_py() or [])
        return view_name(
            os.fsdecode(self._paths[row].as_py()), locations[0] if locations else WHOLE
        )


def _counted(paths: Any) -> dict[str, int]:
    return {os.fsdecode(one["values"]): one["counts"] for one in pc.value_counts(paths).to_pylist()}
