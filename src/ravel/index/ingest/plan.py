"""Deciding what an indexing must do, by comparing the scanned files with the stored ones."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace

from ravel.index.folders import Folders
from ravel.index.ingest.admission import Admission
from ravel.index.ingest.encoding import digest_files
from ravel.index.ingest.moves import Moves, find_moves
from ravel.index.ingest.options import IndexOptions, dating_stamps
from ravel.index.ingest.scan import Scan
from ravel.index.ingest.stored_files import StoredFiles
from ravel.index.schema import Entry
from ravel.index.volumes import Volumes
from ravel.media.kinds import kind_of


@dataclass
class MediaFiles:
    """The pictures and videos of a scan, by path, sorted by what can be done with them."""

    digests: dict[str, str] = field(default_factory=dict)  # of each that can be indexed
    videos: set[str] = field(default_factory=set)
    unreadable: dict[str, str] = field(default_factory=dict)  # the reason for each
    forgotten: set[str] = field(default_factory=set)
    waiting: set[str] = field(default_factory=set)  # still being written


@dataclass(frozen=True)
class UpdatePlan:
    """The work that brings an index up to date with a scan. Files are given by path."""

    media: MediaFiles
    moves: Moves
    changed: dict[str, Entry]  # the entry that each new or changed file is to have
    relabel: list[str]  # changed files whose stored items only need the new entry
    pictures: dict[str, str]  # the digests of pictures whose whole embedding is to be stored
    known: set[str]  # the digests whose whole embedding the index has already
    split: list[str]  # files whose frames or people are to be found

    @property
    def needs_encoder(self) -> bool:
        return bool(self.split) or not self.known.issuperset(self.pictures.values())


def plan_update(
    found: Scan,
    stored: StoredFiles,
    roots: Collection[str],
    folders: Folders,
    volumes: Volumes,
    admission: Admission,
    options: IndexOptions,
) -> UpdatePlan:
    """Work out what to store for each scanned file, without writing or loading a model."""
    media = _read_media(found, stored, admission, options.settle)
    stored.include_sources({*media.digests.values()})
    moves = find_moves(found, media.digests, stored, roots, folders, volumes)
    by_digest = {entry.digest: entry for entry in stored.all()}
    dating, changed = dating_stamps(found, roots), {}
    for path, digest in [*media.digests.items()]:
        old, settings = stored.present.get(path), folders.settings_of(path)
        same = old if old and old.digest == digest else None
        new = Entry(found.files[path], digest, video=path in media.videos)
        entry = options.entry(
            same or moves.origins.get(path) or _like(new, old, by_digest.get(digest)),
            new.file,
            settings,
            dating(path, settings.get("zone")),
        )
        if (
            admission.bars_stored(same)
            if same
            else admission.bars(entry, is_new=digest not in by_digest)
        ):
            media.forgotten.add(path)
            del media.digests[path]
        elif entry != old:
            changed[path] = entry

    olds = {path: stored.present.get(path) for path in changed}
    sames = {path: old for path, old in olds.items() if old and old.digest == changed[path].digest}
    relabel = [p for p, old in sames.items() if old.done and old.settings == changed[p].settings]
    pictures = {p: e.digest for p, e in changed.items() if not (p in sames or e.video)}
    settled = {*relabel, *(path for path in pictures if not changed[path].settings.people)}
    return UpdatePlan(
        media=media,
        moves=moves,
        changed=changed,
        relabel=relabel,
        pictures=pictures,
        known={digest for digest, e in by_digest.items() if not e.video} if changed else set(),
        split=[path for path in changed if path not in settled],
    )


def _like(new: Entry, replaced: Entry | None, copy: Entry | None) -> Entry:
    """Start the entry of a file that is new to the index.

    It takes a copy's capture time if the user set that, and from the file that it replaces, only
    the settings that hold for any footage.
    """
    if replaced:
        new = replace(new, settings=replaced.settings.model_copy(update={"start": 0, "end": None}))
    return replace(new, taken=copy.taken, clock="user") if copy and copy.clock == "user" else new


def _read_media(
    found: Scan, stored: StoredFiles, admission: Admission, settle: float
) -> MediaFiles:
    """Sort the scanned files. One that is exactly as it was stored is not read.

    One with a stored file's size and modification time has only moved, and need not settle.
    """
    media, unread = MediaFiles(), []
    whole = {(e.file.size, e.file.mtime_ns) for e in stored.all()} if settle else set()
    for path in sorted(found.files):
        file, old = found.files[path], stored.present.get(path)
        if old and old.file == file:
            media.digests[path] = old.digest
            media.videos.update([path] * old.video)
        elif settle and (file.size, file.mtime_ns) not in whole and _is_being_written(path, settle):
            media.waiting.add(path)
        elif not old and admission.bars_unread(file):
            media.forgotten.update([path] * bool(kind_of(path)))
        elif (kind := kind_of(path)) in ("picture", "video"):
            unread.append(path)
            media.videos.update([path] * (kind == "video"))
        elif kind or old:
            media.unreadable[path] = "not a picture or a video in a supported format"
    digests, unreadable = digest_files(unread, media.videos)
    media.digests |= digests
    media.unreadable |= unreadable | {
        path: reason
        for path, reason in found.unreachable.items()
        if not os.path.islink(path) or kind_of(path)  # noqa: PTH114
    }
    return media


def _is_being_written(path: str, settle: float) -> bool:
    """Tell whether a file changed in the last `settle` seconds. A copy may keep an old `mtime`."""
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        return any(abs(time.time() - at) < settle for at in (status.st_ctime, status.st_mtime))
    return True
