"""Deciding which scanned files stay out because they were forgotten, and which are asked back."""

from collections.abc import Collection
from functools import lru_cache
from itertools import takewhile

from ravel.index.folders import Folders
from ravel.index.forgetting import date_of
from ravel.index.forgotten import (
    BY_AGE,
    Forgotten,
    copy_tombstone,
    folder_tombstone,
    hashed,
    tombstones,
    unread_tombstone,
)
from ravel.index.ingest.scan import lineage
from ravel.index.schema import Entry
from ravel.index.volumes import File

_folder_tombstone = lru_cache(maxsize=4096)(folder_tombstone)


class Admission:
    """Applies an index's tombstones to one scan of `roots`, and keeps them up to date.

    With `restore` True, all that the scan finds comes back, and with False nothing does. With None,
    a root brings back what was forgotten under its own name or a parent's, and a file itself.
    """

    def __init__(
        self, forgotten: Forgotten, folders: Folders, roots: Collection[str], restore: bool | None
    ) -> None:
        self._forgotten, self._folders, self._restore = forgotten, folders, restore
        self._roots = set(roots)
        self._added = {(folder.path, folder.volume) for folder in folders.added}

    def is_closed(self, path: str, mount: str, volume: str) -> bool:
        """Tell whether a path lies in a forgotten folder that this scan does not ask back."""
        above = takewhile(lambda p: (p, volume) not in self._added, reversed(lineage(path)))
        marks = {_folder_tombstone(folder, mount, volume): folder for folder in above}
        if self._bars(path, marks):
            return True
        inside = (mark for mark, f in marks.items() if not self._roots.isdisjoint(lineage(f)))
        self._forgotten.discard(inside if self._restore or path in self._roots else ())
        return False

    def bars_unread(self, file: File) -> bool:
        """Tell whether a file that the index does not hold is known to stay out."""
        return bool(self._forgotten) and (
            self._bars(file.path, [unread_tombstone(file)])
            or self.is_closed(file.path, file.mount, file.volume)
        )

    def bars_stored(self, entry: Entry) -> bool:
        """Tell whether a stored file is one that an interrupted `forget` was about to erase."""
        if not (self._forgotten and self._forgotten.names_of([copy_tombstone(entry)])):
            return False
        return self.bars(entry, is_new=False)

    def bars(self, entry: Entry, *, is_new: bool) -> bool:
        """Tell whether a file that has been read stays out. `is_new` is said of its content."""
        if not self._forgotten:
            return False
        path, marks = entry.file.path, tombstones(entry)
        cutoff = self._forgotten.cutoff_of(path) if is_new else None
        if cutoff and date_of(entry, self._folders) < cutoff:
            self._forgotten.add([unread_tombstone(entry.file)], BY_AGE)
        if self._bars(path, marks):
            self._forgotten.add(marks[:1], min(self._forgotten.names_of(marks)))
            return True
        self._forgotten.discard(marks)
        return False

    def _bars(self, path: str, marks: Collection[str]) -> bool:
        names = self._forgotten.names_of(marks)
        if not names or self._restore is not None:
            return bool(names) and not self._restore
        roots = self._roots.intersection(lineage(path))
        asked = {hashed(folder) for root in roots for folder in lineage(root)}
        return not (names <= asked or path in roots)
