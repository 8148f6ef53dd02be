"""Erasing files from an index, with all that was derived from them."""

from dataclasses import dataclass
from datetime import datetime

from ravel.index.ingest.options import FolderSettings
from ravel.index.ingest.part_indexer import drop_journals
from ravel.index.ingest.scan import absolute, is_within
from ravel.index.schema import Entry
from ravel.index.store import Store
from ravel.index.thumbnails import Thumbnails
from ravel.index.vector_cache import erase_cached


@dataclass(frozen=True)
class Erasure:
    """The stored files that lie within `roots` and are older than `before`; None sets no bound."""

    roots: set[str] | None
    before: datetime | None
    digests: dict[str, str]  # by path

    def covers(self, path: str) -> bool:
        """Tell whether a file's or a folder's path is among those to be forgotten."""
        return _is_under(path, self.roots) if self.before is None else path in self.digests


def plan_erasure(store: Store, roots: set[str] | None, before: datetime | None) -> Erasure:
    """Select the files to forget, without changing anything."""
    digests = {
        path: entry.digest
        for path, entry in store.entries().items()
        if _is_under(path, roots) and (before is None or _date_of(entry) < before)
    }
    return Erasure(roots, before, digests)


def erase(store: Store, erasure: Erasure) -> int:
    """Erase the files' rows, cached vectors and thumbnails, and return the number of items."""
    count = len(store)
    erase_cached(set(erasure.digests.values()))  # first: after a kill, the rows say what is left
    store.remove(erasure.digests)
    store.purge()
    Thumbnails(store.folder).keep_only(set(store.read(["digest"])["digest"].to_pylist()))
    drop_journals(store.folder)
    if erasure.roots and erasure.before is None:
        folders = FolderSettings(store.folder)
        folders.forget(erasure.roots)
        folders.save()
    return count - len(store)


def _is_under(path: str, roots: set[str] | None) -> bool:
    return roots is None or is_within(path, roots) or is_within(absolute(path), roots)


def _date_of(entry: Entry) -> datetime:
    return entry.taken or datetime.fromtimestamp(entry.file.mtime_ns / 1e9)
