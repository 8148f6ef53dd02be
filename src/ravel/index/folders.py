"""The folders that were added to an index, their settings, and the files in them that failed."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from ravel.errors import error_context
from ravel.files import read_json
from ravel.index.ingest.scan import is_within, lineage, rebased
from ravel.index.parts import FileSettings
from ravel.index.storage import write_private_json

LIBRARY = "library.json"


class AddedFolder(BaseModel):
    """A folder that was indexed. No link is followed out of the folders `confined`."""

    path: str
    mount: str
    volume: str
    inode: int
    confined: list[str] | None = None


class Problem(BaseModel):
    """A file that was skipped, or with its `digest`, one of which only a part could be read."""

    path: str
    reason: str
    volume: str
    digest: str | None = None


class _Library(BaseModel):
    added: list[AddedFolder] = []
    problems: list[Problem] = []


class Folders:
    """Reads and changes what an index knows of folders. Nothing is written until `save`.

    A folder's own settings override its parents'.
    """

    def __init__(self, index: Path) -> None:
        self._files = index / "folders.json", index / LIBRARY
        self._saved = [read_json(file) if file.exists() else {} for file in self._files]
        self._settings = dict(self._saved[0])
        with error_context(self._files[0]):
            for settings in self._settings.values():
                FileSettings.model_validate(settings)
        with error_context(self._files[1]):
            library = _Library.model_validate(self._saved[1])
        self.added, self.problems = library.added, library.problems

    def settings_of(self, path: str) -> dict[str, Any]:
        roots = filter(self._settings.__contains__, lineage(path)) if self._settings else ()
        return {key: value for root in roots for key, value in self._settings[root].items()}

    def set(self, roots: Collection[str], settings: dict[str, Any]) -> None:
        for folder in (*self._settings, *roots) if settings else ():
            if is_within(folder, roots):
                self._settings[folder] = self._settings.get(folder, {}) | settings

    def find(self, path: str, volume: str) -> AddedFolder | None:
        return next((f for f in self.added if (f.path, f.volume) == (path, volume)), None)

    def add(self, folder: AddedFolder) -> None:
        """Note a folder. It stays as free to follow links as it ever was."""
        if earlier := self.find(folder.path, folder.volume):
            folder = folder.model_copy(update={"confined": earlier.confined and folder.confined})
        self.added = [*(f for f in self.added if f is not earlier), folder]
        self.added.sort(key=lambda f: (f.path, f.volume))

    def move(self, old: str, new: str, volume: str, drive: Mapping[str, str]) -> None:
        """Follow a folder of `volume` to a new path, on the `drive` given by mount and volume."""
        for path in [path for path in self._settings if is_within(path, [old])]:
            shared = any(f.volume != volume and is_within(f.path, [path]) for f in self.added)
            settings = self._settings[path] if shared else self._settings.pop(path)
            there = rebased(path, old, new)
            self._settings[there] = settings | self._settings.get(there, {})
        moved = [f for f in self.added if f.volume == volume and is_within(f.path, [old])]
        self.added = [folder for folder in self.added if folder not in moved]
        for folder in moved:
            self.add(folder.model_copy(update={"path": rebased(folder.path, old, new), **drive}))
        for problem in self.problems:
            if problem.volume == volume and is_within(problem.path, [old]):
                problem.path, problem.volume = rebased(problem.path, old, new), drive["volume"]

    def forget(self, roots: Collection[str]) -> None:
        self._settings = {f: s for f, s in self._settings.items() if not is_within(f, roots)}
        self.added = [folder for folder in self.added if not is_within(folder.path, roots)]
        self.problems = [problem for problem in self.problems if not is_within(problem.path, roots)]

    def save(self) -> None:
        library = _Library(added=self.added, problems=self.problems)
        contents = [dict(self._settings), library.model_dump(exclude_defaults=True)]
        # The library first: it tells that the folder is an index.
        for file, content, saved in [*zip(self._files, contents, self._saved, strict=True)][::-1]:
            if content != saved:
                write_private_json(file, content)
        self._saved = contents
