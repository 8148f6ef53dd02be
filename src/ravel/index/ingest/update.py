"""Bringing an index up to date with folders: scan, plan, encode, commit."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ravel.batching import batched
from ravel.index import migration
from ravel.index.encoder_check import check_encoder
from ravel.index.ingest import ray_cluster
from ravel.index.ingest.encoding import encode_files
from ravel.index.ingest.options import FolderSettings, IndexOptions
from ravel.index.ingest.part_indexer import PartIndexer
from ravel.index.ingest.plan import UpdatePlan, find_removed, plan_update
from ravel.index.ingest.scan import Scan, scan
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.index.thumbnails import Thumbnails
from ravel.models.encoders.base import Encoder
from ravel.progress import note

_RELABEL_BATCH = 4096  # files to a commit, where no vector changes


@dataclass
class IndexReport:
    """The size of the index after an indexing, and counts of the files by what happened to them.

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
    store: Store, encoder: Encoder, roots: Sequence[str], options: IndexOptions
) -> IndexReport:
    """Make the index agree with the files under `roots`. The caller holds the write lock.

    Each encoded batch is committed at once. Removals come last, so that after a kill a moved
    file still finds its vectors.
    """
    found, stored = scan(roots, options.confined), store.entries()
    folders = FolderSettings(store.folder)
    folders.set(set(roots), options.lasting)
    plan = plan_update(found, stored, folders, options)

    report = IndexReport(unchanged=len(plan.digests) - len(plan.changed))
    report.skip(plan.unreadable)
    if redated := sum(entry.clock == "user" for entry in plan.changed.values() if options.taken):
        note(f"Dating {redated:,} files, whatever their own clocks say. `--taken file` undoes it.")
    if plan.changed:
        migration.upgrade(store, encoder)
    if plan.needs_encoder:
        check_encoder(store, encoder)
        if store.manifest() is None:
            store.record_encoder(encoder.name, encoder.fingerprint)
    if store.manifest():
        folders.save()

    _relabel(store, plan)
    _store_pictures(store, encoder, plan, stored, report, ray=options.ray)
    parts = PartIndexer(store, encoder)
    entries = [plan.changed[path] for path in plan.split if path not in report.skipped]
    report.skip(parts.run(entries, stored))
    report.encoded += parts.encoded
    _remove_and_count(store, plan, found, stored, set(roots), report)
    return report


def _relabel(store: Store, plan: UpdatePlan) -> None:
    for paths in batched(plan.relabel, _RELABEL_BATCH):
        rows = store.rows_of(paths)
        store.put([replace(r, entry=plan.changed[r.entry.file.path]) for r in rows], replacing=True)


def _store_pictures(
    store: Store,
    encoder: Encoder,
    plan: UpdatePlan,
    stored: dict[str, Entry],
    report: IndexReport,
    *,
    ray: bool,
) -> None:
    """Encode and commit the whole of each new picture, a batch at a time."""
    digests, thumbnails = plan.pictures, Thumbnails(store.folder)
    # Read now: an edit can overwrite the very row whose vector a moved file needs.
    replaced = {stored[path].digest for path in digests if path in stored}
    held = store.embeddings_of(replaced & set(digests.values()))
    encode = ray_cluster.encode_on_cluster if ray else None
    for batch in encode_files(
        digests, encoder, plan.known, lambda wanted: store.embeddings_of(wanted) | held, encode
    ):
        report.skip(batch.skipped)
        thumbnails.put_whole({digests[path]: image for path, image in batch.encoded.items()})
        entries = (plan.changed[path] for path in batch.digests)
        if rows := [
            Row(replace(entry, done=not entry.settings.people), batch.embeddings[entry.digest])
            for entry in entries
        ]:
            store.put(rows, replacing=any(path in stored for path in batch.digests))
        report.encoded += len(batch.encoded)


def _remove_and_count(
    store: Store,
    plan: UpdatePlan,
    found: Scan,
    stored: dict[str, Entry],
    roots: set[str],
    report: IndexReport,
) -> None:
    """Remove the files that are gone or have become unreadable, and complete the report."""
    written = {path: entry for path, entry in plan.changed.items() if path not in report.skipped}
    arrived = [entry.digest for path, entry in written.items() if path not in stored]
    gone, report.kept = find_removed(found, stored, roots, set(arrived))
    if report.kept:
        note(f"Kept {report.kept:,} files whose drive seems absent. `ravel forget` removes them.")
    report.moved = len({stored[path].digest for path in gone} & set(arrived))
    report.added = len(arrived) - report.moved
    report.updated = len(written) - len(arrived)
    gone += [
        path
        for path in report.skipped
        if path in stored and path in found.files and plan.digests.get(path) != stored[path].digest
    ]
    report.removed = len(gone) - report.moved
    store.remove(gone)
    if gone or report.added or report.updated:
        store.compact()
    held = store.read(["path", "digest"])
    report.items, report.files = len(held), len(held["path"].unique())
    if gone or report.updated:
        Thumbnails(store.folder).keep_only(set(held["digest"].to_pylist()))
