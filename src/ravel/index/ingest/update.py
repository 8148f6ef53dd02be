"""Bringing an index up to date with folders."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from ravel.batching import batched
from ravel.index.ingest import ray_cluster
from ravel.index.ingest.encoding import digest_files, encode_files
from ravel.index.ingest.options import FolderSettings, IndexOptions
from ravel.index.ingest.regions import RegionIndexer
from ravel.index.ingest.scan import Scan, absolute, is_mounted, is_within, lineage, scan
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.index.thumbnails import Thumbnails
from ravel.media.pictures import SUFFIXES, looks_like_picture
from ravel.media.video import is_video
from ravel.models.encoders.base import Encoder
from ravel.progress import note

_RELABELLED = 4096  # files to a commit, where no vector changes


@dataclass
class IndexReport:
    """What the index holds now, and to how many files one run did what.

    `kept` counts those left in place because their drive seems absent.
    """

    items: int = 0
    files: int = 0
    added: int = 0
    updated: int = 0
    moved: int = 0
    removed: int = 0
    unchanged: int = 0
    encoded: int = 0
    kept: int = 0
    skipped: dict[str, str] = field(default_factory=dict)  # path -> reason

    def skip(self, reasons: dict[str, str]) -> None:
        for path, reason in reasons.items():
            note(f"Skipped {path}: {reason}")
        self.skipped |= reasons


def update_index(
    store: Store,
    encoder: Encoder,
    roots: Sequence[str],
    check_encoder: Callable[[], None],
    options: IndexOptions,
) -> IndexReport:
    """Removals come last, so that after a kill a moved file still finds its vectors."""
    report, found, stored = IndexReport(), scan(roots, options.confined), store.entries()
    folders = FolderSettings(store.folder)
    folders.set(set(roots), options.lasting)

    @cache
    def before_encoding() -> None:
        check_encoder()
        if store.manifest() is None:
            store.record_encoder(encoder.name, encoder.fingerprint)
        folders.save()

    digests = _digests(found, stored, report)
    twins = {entry.digest: entry for entry in stored.values()}
    wanted = {
        path: options.entry(
            found.files[path], digest, stored.get(path) or twins.get(digest), folders.of(path)
        )
        for path, digest in digests.items()
    }
    changed = {path: entry for path, entry in wanted.items() if entry != stored.get(path)}
    report.unchanged = len(wanted) - len(changed)
    if redated := sum(entry.clock == "user" for entry in changed.values() if options.taken):
        note(f"Dating {redated:,} files, whatever their own clocks say. `--taken file` undoes it.")

    region_indexer = RegionIndexer(store, encoder, before_encoding)
    unplanned = _store_whole(region_indexer, changed, stored, report, options.ray)
    report.skip(region_indexer.run(unplanned, stored))
    report.encoded += region_indexer.encoded

    arrived = [e.digest for p, e in changed.items() if p not in stored and p not in report.skipped]
    gone = _gone(stored, found, set(roots), set(arrived), report)
    report.moved = len({stored[path].digest for path in gone} & set(arrived))
    report.added = len(arrived) - report.moved
    report.updated = sum(path in stored and path not in report.skipped for path in changed)
    gone += [
        path
        for path in report.skipped
        if path in stored and path in found.files and digests.get(path) != stored[path].digest
    ]
    report.removed = len(gone) - report.moved
    store.remove(gone)
    if store.manifest():
        folders.save()
    if gone or report.added or report.updated:
        store.compact()
    held = store.read(["path", "digest"])
    report.items, report.files = len(held), len(held["path"].unique())
    if gone or report.updated:
        Thumbnails(store.folder).keep_only(set(held["digest"].to_pylist()))
    return report


def _digests(found: Scan, stored: dict[str, Entry], report: IndexReport) -> dict[str, str]:
    """Of every picture and video. A file of the same size and age as before is not read."""
    same, unread = {}, []
    for path, file in sorted(found.files.items()):
        old = stored[path].file if path in stored else None
        if old and (old.size, old.mtime_ns) == (file.size, file.mtime_ns):
            same[path] = stored[path].digest
            found.files[path] = old
        elif old or is_video(path) or looks_like_picture(path):
            unread.append(path)
    report.skip(
        {
            path: reason
            for path, reason in found.unreachable.items()
            if not os.path.islink(path) or is_video(path) or path.lower().endswith(tuple(SUFFIXES))  # noqa: PTH114
        }
    )
    digests, unreadable = digest_files(unread)
    report.skip(unreadable)
    return same | digests


def _store_whole(
    region_indexer: RegionIndexer,
    changed: dict[str, Entry],
    stored: dict[str, Entry],
    report: IndexReport,
    ray: bool,
) -> list[Entry]:
    """Store the whole of each new picture. Returns the entries whose parts are still to find."""
    if not changed:
        return []
    store, thumbnails = region_indexer.store, Thumbnails(region_indexer.store.folder)
    old = {p: stored[p] for p, e in changed.items() if p in stored and stored[p].digest == e.digest}
    relabelled = [p for p, entry in old.items() if entry.done and entry.plan == changed[p].plan]
    for paths in batched(relabelled, _RELABELLED):
        rows = store.rows_of(paths)
        store.put([replace(r, entry=changed[r.entry.file.path]) for r in rows], replacing=True)

    digests = {p: e.digest for p, e in changed.items() if not (p in old or is_video(p))}
    known = {entry.digest for path, entry in stored.items() if not is_video(path)}
    if not known.issuperset(digests.values()):
        region_indexer.before_encoding()
    # Read now: an edit can overwrite the very row whose vector a moved file needs.
    replaced = {stored[path].digest for path in digests if path in stored}
    held = store.vectors_of(replaced & set(digests.values()))
    encode = ray_cluster.encode_on_cluster if ray else None
    for batch in encode_files(
        digests, region_indexer.encoder, known, lambda d: store.vectors_of(d) | held, encode
    ):
        report.skip(batch.skipped)
        thumbnails.put_whole({digests[path]: image for path, image in batch.encoded.items()})
        if rows := [
            Row(replace(changed[path], done=not changed[path].plan.people), batch.vectors[digest])
            for path, digest in batch.digests.items()
        ]:
            store.put(rows, replacing=any(path in stored for path in batch.digests))
        report.encoded += len(batch.encoded)

    settled = {*relabelled, *report.skipped, *(p for p in digests if not changed[p].plan.people)}
    return [entry for path, entry in changed.items() if path not in settled]


def _gone(
    stored: dict[str, Entry],
    found: Scan,
    roots: set[str],
    arrived: set[str],
    report: IndexReport,
) -> list[str]:
    """Stored paths that were deleted or moved, and not merely out of reach."""
    if not (missing := {path: e for path, e in stored.items() if path not in found.files}):
        return []
    # A drive that is not plugged in leaves an empty folder, a dead link or an unused mount point.
    out_of_reach = roots.difference(*map(lineage, found.files)) | found.unreachable.keys()
    mounted, real_paths = cache(is_mounted), cache(lambda: set(map(absolute, found.files)))
    gone = []
    for path, entry in missing.items():
        scanned = is_within(path, roots)
        moved = entry.digest in arrived
        if not (scanned or moved):
            continue
        if os.path.exists(path):  # noqa: PTH110
            if absolute(path) in real_paths():  # found under another name, through a link
                gone.append(path)
        elif not mounted(entry.file.mount) or (is_within(path, out_of_reach) and not moved):
            report.kept += scanned
        else:
            gone.append(path)
    if report.kept:
        note(f"Kept {report.kept:,} files whose drive seems absent. `ravel forget` removes them.")
    return gone
