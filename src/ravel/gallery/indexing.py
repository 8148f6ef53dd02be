"""Bringing an index up to date with folders."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ravel.errors import RavelError
from ravel.gallery.encoding import digest_files, encode_files
from ravel.gallery.scan import Scan, absolute, is_mounted, is_within, scan
from ravel.gallery.store import Entry, Store
from ravel.models.encoder import Encoder
from ravel.pictures import SUFFIXES, looks_like_picture
from ravel.progress import note

_COMMITS_TO_COMPACT = 256  # each commit lists all earlier data files


@dataclass
class IndexReport:
    """What one run did. `kept` counts items left in place because their drive seems absent."""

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
    store: Store, encoder: Encoder, roots: Sequence[str], check_encoder: Callable[[], None]
) -> IndexReport:
    """Removals come last, so that after a kill a moved file still finds its vector."""
    report, found, stored = IndexReport(), scan(roots), store.entries()
    changed = []
    for path, file in sorted(found.files.items()):
        old = stored[path].file if path in stored else None
        if old and (old.size, old.mtime_ns) == (file.size, file.mtime_ns):
            report.unchanged += 1
        elif old or looks_like_picture(path):
            changed.append(path)
    report.skip(
        {
            path: reason
            for path, reason in found.unreachable.items()
            if not os.path.islink(path) or path.lower().endswith(tuple(SUFFIXES))  # noqa: PTH114
        }
    )

    digests, unreadable = digest_files(changed)
    report.skip(unreadable)
    known = {entry.digest for entry in stored.values()}
    if not known.issuperset(digests.values()):
        check_encoder()
    # Read now: an edit can overwrite the very row whose vector a moved file needs.
    replaced = {stored[path].digest for path in changed if path in stored}
    held = store.vectors_of(replaced & set(digests.values()))
    batches = encode_files(digests, encoder, known, lambda wanted: store.vectors_of(wanted) | held)
    for number, batch in enumerate(batches, 1):
        report.skip(batch.skipped)
        if not batch.digests:
            continue
        if store.manifest() is None:
            store.record_encoder(encoder.name, encoder.fingerprint)
        entries = [Entry(found.files[path], digest) for path, digest in batch.digests.items()]
        edited = sum(path in stored for path in batch.digests)
        vectors = np.stack([batch.vectors[entry.digest] for entry in entries])
        store.put(entries, vectors, replacing=edited > 0)
        report.updated += edited
        report.added += len(entries) - edited
        report.encoded += len(batch.encoded)
        if number % _COMMITS_TO_COMPACT == 0:
            store.compact()

    arrived = [digests[p] for p in digests if p not in stored and p not in report.skipped]
    gone = _gone(stored, found, roots, set(arrived), report)
    report.moved = len({stored[path].digest for path in gone} & set(arrived))
    report.added -= report.moved
    gone += [path for path in changed if path in stored and path in report.skipped]
    report.removed = len(gone) - report.moved
    store.remove(gone)
    if gone or report.added or report.updated:
        store.compact()
    return report


def change_encoder(store: Store, encoder: Encoder) -> None:
    """The old vectors serve until every item has a new one, so a kill or a fault loses nothing."""
    made, stored = store.manifest(), store.entries()
    if made and made.fingerprint == encoder.fingerprint:
        store.record_encoder(encoder.name, encoder.fingerprint)
        return store.drop_other_tables()
    draft = store.draft(encoder.fingerprint)
    draft.remove([path for path, entry in draft.entries().items() if stored.get(path) != entry])
    done = draft.entries()
    left = [path for path in stored if path not in done]
    digests, unreadable = digest_files(left)
    changed = {
        path: "it has changed" for path, new in digests.items() if new != stored[path].digest
    }
    _require_all(unreadable | changed)
    known = {entry.digest for entry in done.values()}
    for number, batch in enumerate(encode_files(digests, encoder, known, draft.vectors_of), 1):
        _require_all(batch.skipped)
        vectors = np.stack([batch.vectors[digest] for digest in batch.digests.values()])
        draft.put([stored[path] for path in batch.digests], vectors, replacing=False)
        if number % _COMMITS_TO_COMPACT == 0:
            draft.compact()
    draft.compact()
    draft.record_encoder(encoder.name, encoder.fingerprint)
    store.drop_other_tables()


def _require_all(faults: dict[str, str]) -> None:
    for path, reason in faults.items():
        more = f" (and {len(faults) - 1:,} more)" if len(faults) > 1 else ""
        raise RavelError(
            f"{path}: {reason}{more}. The index keeps its encoder: plug the drive in, or bring the "
            "index up to date with `ravel index` or `ravel forget`, and try again"
        )


def _gone(
    stored: dict[str, Entry],
    found: Scan,
    roots: Sequence[str],
    arrived: set[str],
    report: IndexReport,
) -> list[str]:
    """Stored paths that were deleted or moved, and not merely out of reach."""
    # A drive that is not plugged in leaves an empty folder, a dead link or an unused mount point.
    empty = [root for root in roots if not any(is_within(path, [root]) for path in found.files)]
    out_of_reach = [*empty, *found.unreachable]
    mounted, real_paths = cache(is_mounted), cache(lambda: set(map(absolute, found.files)))
    gone = []
    for path, entry in stored.items():
        scanned = is_within(path, roots)
        moved = entry.digest in arrived
        if path in found.files or not (scanned or moved):
            continue
        if os.path.exists(path):  # noqa: PTH110
            if absolute(path) in real_paths():  # found under another name, through a link
                gone.append(path)
        elif not mounted(entry.file.mount) or (is_within(path, out_of_reach) and not moved):
            report.kept += scanned
        else:
            gone.append(path)
    if report.kept:
        note(f"Kept {report.kept:,} items whose drive seems absent. `ravel forget` removes them.")
    return gone
