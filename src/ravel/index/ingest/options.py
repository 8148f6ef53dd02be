"""The options of one indexing, and the entry that they give a file."""

import os
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from ravel.dialogue import derive_seed
from ravel.errors import RavelError, error_context
from ravel.index.date_parsing import local_time
from ravel.index.ingest.scan import Scan
from ravel.index.parts import FileSettings
from ravel.index.schema import Entry
from ravel.index.volumes import File
from ravel.media.dates import capture_time, check_zone, sidecars_of
from ravel.models.weights import canonical_name, locate

OWN_CLOCK = "file"  # as a capture time: go back to the one in the file
OWN_ZONE = "local"  # as a zone: go back to this machine's
_RANGE = ("start", "end")  # true of the files that are there now, not of any that come later
_SIDECARS = (".xmp", ".json")


@dataclass(frozen=True)
class IndexOptions:
    """What a user asks of one indexing.

    `settings` has the fields of `FileSettings` that were given. A link that leads out of the
    folders `confined` is not followed. A file that changed in the last `settle` seconds is left
    for later. `Admission` explains `restore`.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    taken: object = None  # a datetime, or OWN_CLOCK
    confined: Sequence[str] | None = None
    ray: bool = False
    restore: bool | None = None
    settle: float = 0

    @classmethod
    def of(cls, given: dict[str, Any], taken: str | date | None, **others: Any) -> Self:
        """Check the options as a user gives them, with None for a setting that is left alone."""
        settings = {name: value for name, value in given.items() if value is not None}
        if detector := settings.get("detector"):
            settings["detector"] = canonical_name(detector)
            locate(settings["detector"])  # before a folder remembers a misspelt one
        if zone := settings.get("zone"):
            settings["zone"] = None if zone.lower() == OWN_ZONE else check_zone(zone)
        with error_context("indexing"):
            checked = FileSettings.model_validate(settings)
        if checked.end is not None and checked.end <= checked.start:
            raise RavelError("indexing: the end must come after the start")
        with error_context("the capture time"):
            moment = taken if taken is None or taken == OWN_CLOCK else local_time(taken)
        return cls(settings, moment, **others)

    @property
    def lasting(self) -> dict[str, Any]:
        """The given settings that a folder remembers."""
        return {key: value for key, value in self.settings.items() if key not in _RANGE}

    def entry(self, earlier: Entry, file: File, folder: dict[str, Any], dating: int) -> Entry:
        """Work out the entry that a file should have, from its `earlier` one.

        `folder` has its folder's settings, and `dating` is from `dating_stamps`.
        """
        is_dated = earlier.clock and (earlier.file, earlier.dating) == (file, dating)
        if is_dated and earlier.done and not (folder or self.settings or self.taken):
            return earlier
        changes = dict(folder)
        if not self.settings.keys().isdisjoint(_RANGE):
            changes |= {"start": self.settings.get("start", 0), "end": self.settings.get("end")}
        settings = _with_changes(earlier.settings, (*changes.items(),), earlier.video)
        entry = replace(earlier, file=file, settings=settings, dating=dating, done=True)
        if isinstance(self.taken, datetime):
            return replace(entry, taken=self.taken, clock="user")
        if (is_dated or entry.clock == "user") and not self.taken:
            return entry
        taken = capture_time(file.path, video=entry.video, zone=folder.get("zone"))
        return replace(entry, taken=taken, clock="file")


def dating_stamps(found: Scan, roots: Collection[str]) -> Callable[[str, str | None], int]:
    """Return a function that hashes what dates a file from outside: its sidecars and a zone."""
    beside = {str(Path(path).parent) for path in found.files if path.lower().endswith(_SIDECARS)}

    def stamp(path: str, zone: str | None) -> int:
        states = []
        if path in roots or (beside and os.path.dirname(path) in beside):  # noqa: PTH120
            exists = os.path.exists if path in roots else found.files.__contains__
            for sidecar in sidecars_of(path, exists):
                with suppress(OSError):
                    status = Path(sidecar).stat()
                    states.append((status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        return derive_seed(zone, states) % 2**63 if zone or states else 0

    return stamp


@lru_cache(maxsize=256)
def _with_changes(
    settings: FileSettings, changes: tuple[tuple[str, Any], ...], video: bool
) -> FileSettings:
    return settings.model_copy(update=dict(changes)).for_file(video=video)
