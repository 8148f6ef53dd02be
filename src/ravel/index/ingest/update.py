"""Bringing an index up to date with folders: scan, plan, encode, commit."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ravel.index import migration
from ravel.index.encoder_check import check_encoder
from ravel.index.folders import AddedFolder, Folders
from ravel.index.forgetting import cleaning_up
from ravel.index.forgotten import Forgotten
from ravel.index.ingest import ray_cluster
from ravel.index.ingest.admission import Admission
from ravel.index.ingest.encoding import encode_files
from ravel.index.ingest.options import IndexOptions
from ravel.index.ingest.part_indexer import PartIndexer
from ravel.index.ingest.plan import UpdatePlan, plan_update
from ravel.index.ingest.remounts import follow_drives
from ravel.index.ingest.report import IndexReport, Reporter
from ravel.index.ingest.scan import Scan, lineage, scan
from ravel.index.ingest.stored_files import StoredFiles
from ravel.index.schema import Entry, Row, file_key
from ravel.index.store import Store
from ravel.index.thumbnails import Thumbnails
from ravel.index.vector_cache import erase_cached
from ravel.index.volumes import Volumes
from ravel.models.encoders.base import Encoder
from ravel.progress import note

_CHANGED = "it changed while it was being read"


def update_index(
    store: Store, encoder: Encoder, roots: Sequence[str], options: IndexOptions
) -> IndexReport:
    """Make the index agree with the files under `roots`. The caller holds the write lock.

    Each encoded batch is committed at once. Removals come last, so that after a kill a moved
    file still finds its vectors.
    """
    migration.upgrade(store, encoder)
    folders, forgotten, named = Folders(store.folder), Forgotten(store.folder), set(roots)
    drives = follow_drives(store, folders)
    stored, volumes = StoredFiles(store, drives, named), drives.volumes
    found = scan(roots, options.confined, volumes)
    folders.set(named, options.lasting)
    admission = Admission(forgotten, folders, roots, options.restore)
    plan = plan_update(found, stored, named, folders, volumes, admission, options)
    if plan.needs_encoder:
        check_encoder(store, encoder)
        if store.manifest() is None:
            store.record_encoder(encoder.name, encoder.fingerprint)
    _note_folders(roots, found, plan, folders, volumes, admission, options)
    for root in roots if options.restore else ():
        forgotten.lift_age_limit(root)
    forgotten.save()
    folders.save()

    reporter = Reporter(folders, repeat=not options.settle)
    report = reporter.report
    reporter.skip(plan.media.unreadable)
    if redated := sum(entry.clock == "user" for entry in plan.changed.values() if options.taken):
        note(f"Dating {redated:,} files, whatever their own clocks say. `--taken file` undoes it.")
    leaving = _leaving(plan, stored)
    if lost := {e.digest for e in leaving}.difference(plan.media.digests.values()):
        erase_cached(lost)
    with cleaning_up(store, {e.digest for e in leaving}):
        store.relabel({stored.present[path].file: plan.changed[path] for path in plan.relabel})
        _store_pictures(store, encoder, plan, stored.present, reporter, volumes, ray=options.ray)
        parts = PartIndexer(store, encoder, reporter)
        parts.run([plan.changed[p] for p in plan.split if p not in report.skipped], stored.all())

        written = {
            file_key(e.file) for path, e in plan.changed.items() if path not in report.skipped
        }
        gone = [entry for entry in leaving if file_key(entry.file) not in written]
        reporter.count(plan, stored, gone)
        reporter.list_problems(plan, named, volumes)
        folders.save()
        store.remove([entry.file for entry in gone])
        store.compact()
    report.items, report.files = len(store), store.count_files()
    return report


def _leaving(plan: UpdatePlan, stored: StoredFiles) -> list[Entry]:
    """List the stored files that are gone, replaced, forgotten or no longer readable."""
    media = plan.media
    spoilt = {path for path in media.unreadable if not _is_as_stored(path, stored)}
    return plan.moves.gone + [
        entry
        for path, entry in stored.present.items()
        if media.digests.get(path, entry.digest) != entry.digest
        or path in media.forgotten
        or path in spoilt
        or plan.changed.get(path, entry).file.volume != entry.file.volume
    ]


def _is_as_stored(path: str, stored: StoredFiles) -> bool:
    """Tell whether a file that cannot be read may be unchanged, as after a fault of its drive."""
    entry = stored.present.get(path)
    return bool(entry and (entry.file.is_in_place() or not Path(path).is_file()))


def _note_folders(
    roots: Collection[str],
    found: Scan,
    plan: UpdatePlan,
    folders: Folders,
    volumes: Volumes,
    admission: Admission,
    options: IndexOptions,
) -> None:
    """Add the scanned folders to the library. An empty one may be the mount point of a drive."""
    absent = set(roots).difference(*map(lineage, found.files)) if plan.moves.kept else set()
    confined = None if options.confined is None else list(options.confined)
    for root in roots:
        mount = volumes.mount_of(root).point
        volume = volumes.name_at(mount)
        if (
            Path(root).is_dir()
            and root not in absent
            and not admission.is_closed(root, mount, volume)
        ):
            inode = Path(root).stat().st_ino
            folders.add(
                AddedFolder(path=root, mount=mount, volume=volume, inode=inode, confined=confined)
            )


def _store_pictures(
    store: Store,
    encoder: Encoder,
    plan: UpdatePlan,
    stored: Mapping[str, Entry],
    reporter: Reporter,
    volumes: Volumes,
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
        # A picture that is edited between its digest and its decoding must not take that digest.
        stale = {
            path for path in batch.encoded if not volumes.is_unchanged(plan.changed[path].file)
        }
        stale |= {path for path, digest in batch.digests.items() if digest not in batch.embeddings}
        reporter.skip(batch.skipped | dict.fromkeys(stale, _CHANGED))
        images = {
            digests[path]: image for path, image in batch.encoded.items() if path not in stale
        }
        thumbnails.put_whole(images)
        entries = (plan.changed[path] for path in batch.digests if path not in stale)
        if rows := [
            Row(replace(entry, done=not entry.settings.people), batch.embeddings[entry.digest])
            for entry in entries
        ]:
            store.put(rows, replacing=any(path in stored for path in batch.digests))
        reporter.report.encoded += len(images)
