"""An index in memory, as it was at one moment."""

import os
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from ravel.dialogue import Items
from ravel.errors import RavelError
from ravel.gallery import rows as layout
from ravel.gallery.rows import Entry
from ravel.gallery.store import Store
from ravel.media.video import is_video
from ravel.media.views import WHOLE, Box, Spot, view_name

Mask = NDArray[np.bool_]


class NotFound(RavelError):
    """There is no item or search of this id."""


@dataclass(frozen=True, kw_only=True)
class Item:
    """A picture, a frame of a video, or a person in either. Times are seconds into the video."""

    id: str
    path: str
    taken: datetime | None
    entry: Entry = field(repr=False)
    spots: tuple[Spot, ...] = field(repr=False)
    trail: tuple[Spot, ...] = field(repr=False)

    @property
    def box(self) -> Box | None:
        return self.spots[0].box

    @property
    def time(self) -> float | None:
        return self.spots[0].time

    @property
    def start(self) -> float | None:
        return (self.trail or self.spots)[0].time

    @property
    def end(self) -> float | None:
        return (self.trail or self.spots)[-1].time

    def as_json(self) -> dict[str, Any]:
        told = {name: getattr(self, name) for name in ("path", "id", "box", "time", "start", "end")}
        return told | {"taken": self.taken and self.taken.isoformat()}


class Catalog:
    """`names` are those that `read_view` takes."""

    def __init__(self, store: Store, whole: int = 0) -> None:
        self._table, self.vectors = store.snapshot(whole)
        self.files = [os.fsdecode(path) for path in self._table["path"].to_pylist()]
        names, seconds = list(self.files), np.zeros((len(self.files), 2))
        self.is_person: Mask = np.zeros(len(names), bool)
        parted = np.flatnonzero(self._table["spots"].is_valid().to_numpy())
        for row, part in zip(parted, layout.parts_of(self._table.take(parted)), strict=True):
            assert part
            names[row] = view_name(names[row], part.spots[0])
            self.is_person[row] = part.spots[0].box is not None
            seconds[row] = [(part.trail or part.spots)[i].time or 0 for i in (0, -1)]
        self.names = names
        taken = self._table["taken"].to_numpy().astype("datetime64[s]")
        self.first_seen, self.last_seen = (taken + s.astype("timedelta64[s]") for s in seconds.T)

    def __len__(self) -> int:
        return len(self.files)

    def items(self, rows: NDArray[np.intp] | None = None) -> Items:
        """All of them, or those in these rows, which must be in order."""
        rows = np.arange(len(self)) if rows is None else rows
        if len(rows) == len(self) and isinstance(self.vectors, np.ndarray):
            return Items(self.names, self.vectors)
        return Items([self.names[row] for row in rows.tolist()], self.vectors[rows])

    def find(self, id: str) -> int | None:
        return self._rows.get(id)

    def item(self, id: str) -> Item:
        if (row := self.find(id)) is None:
            raise NotFound("the index has no such item")
        return self.at([row])[0]

    def at(self, rows: NDArray[np.intp] | list[int]) -> list[Item]:
        table = self._table.take(np.asarray(rows, np.intp))
        return [
            Item(
                id=id,
                path=entry.file.path,
                taken=entry.moment(part.spots[0].time if part else None),
                entry=entry,
                spots=part.spots if part else (WHOLE,),
                trail=part.trail if part else (),
            )
            for id, entry, part in zip(
                table["id"].to_pylist(),
                layout.entries_of(table),
                layout.parts_of(table),
                strict=True,
            )
        ]

    def within(self, root: str) -> Mask:
        paths, inside = self._table["path"], os.fsencode(root.rstrip(os.sep) + os.sep)
        found = pc.or_(pc.equal(paths, os.fsencode(root)), pc.starts_with(paths, inside))
        return np.asarray(found.to_numpy(), bool)

    @cached_property
    def is_video(self) -> Mask:
        return np.fromiter(map(is_video, self.files), bool, len(self))

    @cached_property
    def stands_for_people(self) -> Mask:
        """The people that were found, and the files in which none was."""
        peopled = {self.files[row] for row in np.flatnonzero(self.is_person)}
        return np.asarray(self.is_person | [path not in peopled for path in self.files], bool)

    @cached_property
    def folders(self) -> dict[str, int]:
        """The number of items in each folder, less the folders above all of them."""
        counts: Counter[str] = Counter()
        for folder, count in Counter(map(os.path.dirname, self.files)).items():
            counts.update(dict.fromkeys([folder, *map(str, Path(folder).parents)], count))
        return {folder: count for folder, count in sorted(counts.items()) if count < len(self)}

    @cached_property
    def videos(self) -> dict[str, int]:
        return Counter(self.files[row] for row in np.flatnonzero(self.is_video))

    @cached_property
    def _rows(self) -> dict[str, int]:
        return {id: row for row, id in enumerate(self._table["id"].to_pylist())}
