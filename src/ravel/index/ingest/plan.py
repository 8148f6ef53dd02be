"""Deciding what an indexing must do, by comparing the scanned files with the stored ones."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from ravel.index.ingest.encoding import digest_files
from ravel.index.ingest.options import FolderSettings, IndexOptions
from ravel.index.ingest.scan import Scan, absolute, is_mounted, is_within, lineage
from ravel.index.schema import Entry
from ravel.media.pictures import SUFFIXES, looks_like_picture
from ravel.media.video import is_video


@dataclass(frozen=True)
class UpdatePlan:
    """The work that brings an index up to date with a scan. Files are given by path."""

    digests: dict[str, str]  # of each picture and video that could be read
    unreadable: dict[str, str]  # the reason for each other one
    changed: dict[str, Entry]  # the entry that each new or changed file is to have
    relabel: list[str]  # changed files whose stored items only need the new entry
    pictures: dict[str, str]  # the digests of pictures whose whole embedding is to be stored
    known: set[str]  # the digests whose whole embedding the index has already
    split: list[str]  # files whose frames or people are to be found

    @property
    def needs_encoder(self) -> bool:
        return bool(self.split) or not self.known.issuperset(self.pictures.values())


def plan_update(
    found: Scan, stored: dict[str, Entry], folders: FolderSettings, options: IndexOptions
) -> UpdatePlan:
    """Work out what to store for each scanned file, without writing or loading a model."""
    digests, unreadable = _digests(found, stored)
    by_digest = {entry.digest: entry for entry in stored.values()}
    changed = {}
    for path, digest in digests.items():
        old = stored.get(path)
        file = old.file if old and _is_untouched(old, found) else found.files[path]
        entry = options.entry(file, digest, old or by_digest.get(digest), folders.of(path))
        if entry != old:
            changed[path] = entry

    same = {p: stored[p] for p in changed if p in stored and stored[p].digest == digests[p]}
    relabel = [p for p, old in same.items() if old.done and old.settings == changed[p].settings]
    pictures = {p: digests[p] for p in changed if not (p in same or is_video(p))}
    settled = {*relabel, *(path for path in pictures if not changed[path].settings.people)}
    return UpdatePlan(
        digests=digests,
        unreadable=unreadable,
        changed=changed,
        relabel=relabel,
        pictures=pictures,
        known={e.digest for path, e in stored.items() if not is_video(path)} if changed else set(),
        split=[path for path in changed if path not in settled],
    )


def find_removed(
    found: Scan, stored: dict[str, Entry], roots: set[str], arrived: Collection[str]
) -> tuple[list[str], int]:
    """List the stored files that were deleted or moved, and count those merely out of reach.

    `arrived` has the digests of the files that were stored under a new path.
    """
    if not (missing := {path: e for path, e in stored.items() if path not in found.files}):
        return [], 0
    # A drive that is not plugged in leaves an empty folder, a dead link or an unused mount point.
    out_of_reach = roots.difference(*map(lineage, found.files)) | found.unreachable.keys()
    mounted, real_paths = cache(is_mounted), cache(lambda: set(map(absolute, found.files)))
    gone, kept = [], 0
    for path, entry in missing.items():
        scanned = is_within(path, roots)
        moved = entry.digest in arrived
        if not (scanned or moved):
            continue
        if os.path.exists(path):  # noqa: PTH110
            if absolute(path) in real_paths():  # found under another name, through a link
                gone.append(path)
        elif not mounted(entry.file.mount) or (is_within(path, out_of_reach) and not moved):
            kept += scanned
        else:
            gone.append(path)
    return gone, kept


def _is_untouched(entry: Entry, found: Scan) -> bool:
    file = found.files[entry.file.path]
    return (entry.file.size, entry.file.mtime_ns) == (file.size, file.mtime_ns)


def _digests(found: Scan, stored: dict[str, Entry]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the digest of each picture and video, and the reason for each that has none.

    A file with the same size and modification time as before is not read.
    """
    same, unread = {}, []
    for path in sorted(found.files):
        if path in stored and _is_untouched(stored[path], found):
            same[path] = stored[path].digest
        elif path in stored or is_video(path) or looks_like_picture(path):
            unread.append(path)
    unreachable = {
        path: reason
        for path, reason in found.unreachable.items()
        if not os.path.islink(path) or is_video(path) or path.lower().endswith(tuple(SUFFIXES))  # noqa: PTH114
    }
    digests, unreadable = digest_files(unread)
    return same | digests, unreachable | unreadable
