"""Erasing files from an index, with all that was derived from them."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from ravel import formats
from ravel.index.folders import Folders
from ravel.index.forgotten import BY_AGE, Forgotten, folder_tombstone, hashed, tombstones
from ravel.index.ingest.detection import drop_journals
from ravel.index.ingest.scan import absolute, is_within, lineage
from ravel.index.lookup import entries_maybe_under, entries_with
from ravel.index.schema import Entry
from ravel.index.storage import drop_old_objects
from ravel.index.store import Store
from ravel.index.thumbnails import Thumbnails
from ravel.index.vector_cache import erase_cached
from ravel.media.dates import stated_times
from ravel.progress import note


@dataclass(frozen=True)
class Erasure:
    """The stored files that lie within `roots` and are older than `before`; None sets no bound.

    `copies` are the other files that have the same content as one of them, and stay. `known` has
    the path of every file and folder under `roots` that the index knows of, whatever its age.
    """

    roots: set[str] | None
    before: datetime | None
    entries: list[Entry]
    copies: list[Entry]
    known: set[str]

    @cached_property
    def paths(self) -> set[str]:
        return {entry.file.path for entry in self.entries}

    @cached_property
    def digests(self) -> set[str]:
        return {entry.digest for entry in self.entries}

    def covers(self, path: str) -> bool:
        """Tell whether a file's or a folder's path is among those to be forgotten."""
        return _is_under(path, self.roots) if self.before is None else path in self.paths

    def knows(self, spellings: Collection[str]) -> bool:
        """Tell whether the index knows of anything at or under a path."""
        return any(_is_under(path, set(spellings)) for path in self.known)


def plan_erasure(store: Store, roots: set[str] | None, before: datetime | None) -> Erasure:
    """Select the files to forget, without changing anything."""
    folders = Folders(store.folder)
    entries = store.entries() if roots is None else entries_maybe_under(store, roots)
    paths = [
        *(e.file.path for e in entries),
        *(f.path for f in folders.added),
        *(p.path for p in folders.problems),
    ]
    known = {path for path in paths if _is_under(path, roots)}
    chosen = [e for e in entries if e.file.path in known and _is_older(e, before, folders)]
    files, alike = {e.file for e in chosen}, entries_with(store, {e.digest for e in chosen})
    copies = [entry for entry in alike if entry.file not in files]
    return Erasure(roots, before, chosen, copies, known)


def erase(store: Store, erasure: Erasure) -> int:
    """Erase the files, keep them out of later scans, and return the number of items.

    The tombstones come first. After a kill, they make the next indexing finish the work.
    """
    count, folders = len(store), Folders(store.folder)
    with cleaning_up(store, erasure.digests, purge=True):
        _set_tombstones(store, erasure, folders)
        if erasure.roots and erasure.before is None:
            folders.forget(erasure.roots)
        else:
            folders.forget(erasure.paths | _old_problems(erasure, folders))
        folders.save()
        erase_cached(erasure.digests)
        store.remove([entry.file for entry in erasure.entries])
        store.announce_erasure()
        store.drop_other_tables()
        drop_journals(store.folder)
    try:
        drop_old_objects(store.folder)
    except PermissionError:
        note("The bucket does not let this user look for old versions of objects, or delete them.")
    return count - len(store)


@contextmanager
def cleaning_up(store: Store, leaving: Collection[str], *, purge: bool = False) -> Iterator[None]:
    """Change the index in the block, and then erase what it held of files that left it.

    `leaving` has their digests. Only after a writer was killed must every thumbnail be looked at.
    With `purge`, replaced rows and old versions go even if no file leaves.
    """
    made = store.manifest()
    is_tidy = not made or (not made.unpurged and made.format == formats.INDEX.version)
    store.expect_purge()
    yield
    if not is_tidy:
        clean_up(store)
    elif leaving or purge:
        staying = {entry.digest for entry in entries_with(store, leaving)}
        Thumbnails(store.folder).remove({*leaving} - staying)
        store.purge()
    else:
        store.expect_purge(expected=False)


def clean_up(store: Store) -> None:
    """Leave no thumbnail or old table file of any item that is not in the index."""
    if (made := store.manifest()) and made.unpurged:
        Thumbnails(store.folder).keep_only(set(store.read(["digest"])["digest"].to_pylist()))
        store.purge()


def date_of(entry: Entry, folders: Folders) -> datetime:
    """Return the latest date that a file or its sidecars state, or else when it was changed."""
    file, dates = entry.file, [entry.taken] if entry.taken else []
    if entry.clock != "user" and file.is_in_place():
        zone = folders.settings_of(file.path).get("zone")
        dates += stated_times(file.path, video=entry.video, zone=zone)
    return max(dates, default=datetime.fromtimestamp(max(file.mtime_ns, 0) / 1e9))


def _is_older(entry: Entry, before: datetime | None, folders: Folders) -> bool:
    if before is None:
        return True
    return not (entry.taken and entry.taken >= before) and date_of(entry, folders) < before


def _set_tombstones(store: Store, erasure: Erasure, folders: Folders) -> None:
    forgotten, copied = Forgotten(store.folder), {entry.digest for entry in erasure.copies}
    roots, places = erasure.roots or set(), set[tuple[str, str, str]]()
    for entry in erasure.entries:
        path = entry.file.path
        spelled = path if is_within(path, roots) else absolute(path)
        root = next((folder for folder in lineage(spelled) if folder in roots), "")
        name = hashed(root) if erasure.before is None else BY_AGE
        forgotten.add(tombstones(entry, content=entry.digest not in copied), name)
        places |= {(root, entry.file.mount, entry.file.volume)} if root != spelled else set()
    if erasure.before:
        inner = {folder.path for folder in folders.added if is_within(folder.path, roots)}
        forgotten.limit_age(erasure.roots and roots | inner, erasure.before)
    else:
        for place in places:
            forgotten.add([folder_tombstone(*place)], hashed(place[0]))
    forgotten.save()


def _old_problems(erasure: Erasure, folders: Folders) -> set[str]:
    """List the skipped files that were last changed before an erasure's date, or are gone."""
    paths = (Path(p.path) for p in folders.problems if _is_under(p.path, erasure.roots))
    before = erasure.before.timestamp() if erasure.before else 0
    return {str(path) for path in paths if not path.exists() or path.stat().st_mtime < before}


def _is_under(path: str, roots: set[str] | None) -> bool:
    return roots is None or is_within(path, roots) or is_within(absolute(path), roots)
