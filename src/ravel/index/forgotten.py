"""What was forgotten, kept as hashes alone, so that later scans leave it out."""

import hashlib
import os
from collections.abc import Collection, Iterable
from datetime import datetime
from pathlib import Path

from pydantic import BaseModel

from ravel.errors import error_context
from ravel.files import read_json
from ravel.index.ingest.scan import is_within, lineage
from ravel.index.schema import Entry
from ravel.index.storage import write_private_json
from ravel.index.volumes import File

BY_AGE = ""  # the name under which old files are forgotten, and a cutoff holds everywhere


class _Stored(BaseModel):
    tombstones: dict[str, str] = {}  # each with the hash of the path that `forget` was given
    cutoffs: dict[str, datetime | None] = {}  # by a folder's hash; None lifts an outer one


def hashed(*parts: object) -> str:
    return hashlib.sha256(os.fsencode("\0".join(map(str, parts)))).hexdigest()[:24]


def unread_tombstone(file: File) -> str:
    """Hash a file as a scan sees it, so that it can be left out without being read."""
    return hashed("file", file.path, file.size, file.mtime_ns, file.stamp)


def copy_tombstone(entry: Entry) -> str:
    """Hash one copy of a picture."""
    return hashed("copy", entry.file.volume, entry.file.on_drive, entry.digest)


def tombstones(entry: Entry, *, content: bool = True) -> list[str]:
    """Hash a file in each way in which it can come back.

    An edit changes its content, and keeps its path and capture time.
    """
    file = entry.file
    edited = [hashed("dated", file.volume, file.on_drive, entry.taken)] if entry.taken else []
    anywhere = [hashed("content", entry.digest)] if content else []
    return [unread_tombstone(file), copy_tombstone(entry), *edited, *anywhere]


def folder_tombstone(path: str, mount: str, volume: str) -> str:
    """Hash a folder by its place on its drive. One above the mount point is on no drive."""
    return (
        hashed("folder", volume, os.path.relpath(path, mount))
        if is_within(path, [mount])
        else hashed("above", volume, path)
    )


class Forgotten:
    """The tombstones and the age limits of an index. Nothing is written until `save`."""

    def __init__(self, index: Path) -> None:
        self._file = index / "forgotten.json"
        with error_context(self._file):
            stored = _Stored.model_validate(read_json(self._file) if self._file.exists() else {})
        self._tombstones, self._cutoffs = dict(stored.tombstones), dict(stored.cutoffs)
        self._saved = stored

    def __bool__(self) -> bool:
        return bool(self._tombstones or self._cutoffs)

    def names_of(self, marks: Iterable[str]) -> set[str]:
        """Return the hashes of the paths under which these tombstones were set, if any were."""
        return {self._tombstones[mark] for mark in marks if mark in self._tombstones}

    def add(self, marks: Iterable[str], name: str) -> None:
        self._tombstones |= dict.fromkeys(marks, name)

    def discard(self, marks: Iterable[str]) -> None:
        for mark in marks:
            self._tombstones.pop(mark, None)

    def cutoff_of(self, path: str) -> datetime | None:
        """Return the moment before which files at this path are too old to be indexed."""
        names = [*map(hashed, reversed(lineage(path))), BY_AGE] if self._cutoffs else []
        return next((self._cutoffs[name] for name in names if name in self._cutoffs), None)

    def limit_age(self, roots: Collection[str] | None, before: datetime) -> None:
        """Keep older files out from now on: under `roots`, or with None, everywhere."""
        if roots is None:
            for name in {*self._cutoffs, BY_AGE}:
                self._cutoffs[name] = max(self._cutoffs.get(name) or before, before)
        for root in roots or ():
            self._cutoffs[hashed(root)] = max(self.cutoff_of(root) or before, before)

    def lift_age_limit(self, path: str) -> None:
        if self.cutoff_of(path):
            self._cutoffs[hashed(path)] = None

    def save(self) -> None:
        now = _Stored(tombstones=self._tombstones, cutoffs=self._cutoffs)
        if now != self._saved:
            write_private_json(self._file, now.model_dump())
            self._saved = now
