"""The options of one indexing, and the settings that each folder remembers from earlier ones."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

from ravel.errors import RavelError, error_context
from ravel.files import read_json, write_json
from ravel.index.ingest.scan import File, is_within, lineage
from ravel.index.parts import FileSettings
from ravel.index.schema import Entry
from ravel.media.dates import capture_time
from ravel.media.video import is_video

OWN_CLOCK = "file"  # as a capture time: go back to the one in the file
_RANGE = ("start", "end")  # true of the files that are there now, not of any that come later


class FolderSettings:
    """The `FileSettings` that each folder remembers. A folder's own override its parents'."""

    def __init__(self, index: Path) -> None:
        self._path = index / "folders.json"
        self._saved = read_json(self._path) if self._path.exists() else {}
        self._settings = dict(self._saved)
        with error_context(self._path):
            for settings in self._settings.values():
                FileSettings.model_validate(settings)

    def of(self, path: str) -> dict[str, Any]:
        roots = filter(self._settings.__contains__, lineage(path)) if self._settings else ()
        return {key: value for root in roots for key, value in self._settings[root].items()}

    def set(self, roots: Collection[str], settings: dict[str, Any]) -> None:
        for folder in (*self._settings, *roots) if settings else ():
            if is_within(folder, roots):
                self._settings[folder] = self._settings.get(folder, {}) | settings

    def forget(self, roots: Collection[str]) -> None:
        self._settings = {f: s for f, s in self._settings.items() if not is_within(f, roots)}

    def save(self) -> None:
        if self._settings != self._saved:
            write_json(self._path, self._settings)
            self._saved = dict(self._settings)


@dataclass(frozen=True)
class IndexOptions:
    """What a user asks of one indexing.

    `settings` has the fields of `FileSettings` that were given. A link that leads out of the
    folders `confined` is not followed.
    """

    settings: dict[str, Any] = field(default_factory=dict)
    taken: object = None  # a datetime, or OWN_CLOCK
    confined: Sequence[str] | None = None
    ray: bool = False

    def __post_init__(self) -> None:
        with error_context("indexing"):
            settings = FileSettings.model_validate(self.settings)
        if settings.end is not None and settings.end <= settings.start:
            raise RavelError("indexing: the end must come after the start")

    @property
    def lasting(self) -> dict[str, Any]:
        """The given settings that a folder remembers."""
        return {key: value for key, value in self.settings.items() if key not in _RANGE}

    def entry(self, file: File, digest: str, like: Entry | None, folder: dict[str, Any]) -> Entry:
        """Work out the entry that a file should have.

        `like` is its own earlier entry, or that of a file with the same content.
        """
        settled = like and like.clock and like.done and like.file == file
        if like and settled and not (folder or self.settings or self.taken):
            return like
        entry = replace(like, file=file, digest=digest, done=True) if like else Entry(file, digest)
        changes = dict(folder)
        if like and like.digest != digest and is_video(file.path):  # other footage, same name
            entry, changes = replace(entry, clock=None), changes | {"start": 0, "end": None}
        if not self.settings.keys().isdisjoint(_RANGE):
            changes |= {"start": self.settings.get("start", 0), "end": self.settings.get("end")}
        entry = replace(
            entry, settings=_with_changes(entry.settings, (*changes.items(),), is_video(file.path))
        )
        if isinstance(self.taken, datetime):
            return replace(entry, taken=self.taken, clock="user")
        known = entry.clock == "user" or (entry.clock and like and like.digest == digest)
        if known and not self.taken:
            return entry
        return replace(entry, taken=_taken(file.path), clock="file")


@lru_cache(maxsize=256)
def _with_changes(
    settings: FileSettings, changes: tuple[tuple[str, Any], ...], video: bool
) -> FileSettings:
    return settings.model_copy(update=dict(changes)).for_file(video=video)


def _taken(path: str) -> datetime | None:
    return capture_time(path, video=is_video(path))
