"""Encoding all of an index again: with another encoder, or to add its regions."""

from dataclasses import replace

from PIL.Image import Image

from ravel.batching import batched
from ravel.errors import RavelError
from ravel.index.encoder_check import check_encoder
from ravel.index.forgetting import clean_up
from ravel.index.ingest.encoding import BATCH, digest_files, encode_files, encode_parts
from ravel.index.schema import Row
from ravel.index.store import Store
from ravel.index.thumbnails import Thumbnails
from ravel.index.volumes import is_offline
from ravel.media.pictures import UnreadablePicture
from ravel.media.views import read_location
from ravel.models.encoders.base import Encoder, array_shapes
from ravel.progress import note, progress


class _OutOfReach(RavelError):
    """An indexed file cannot be read as it was."""

    def __init__(self, path: str, reason: str) -> None:
        self.fault = f"{path}: {reason}"
        super().__init__(
            f"{self.fault}. The index keeps its encoder: plug the drive in, or bring the "
            "index up to date with `ravel index` or `ravel forget`, and try again"
        )


def change_encoder(store: Store, encoder: Encoder) -> None:
    """Encode every item again into a draft table, and then switch the index to it.

    The old vectors serve until every item has a new one, so a kill or a fault loses nothing.
    """
    made, stored = store.manifest(), set(store.entries())
    if made and made.fingerprint == encoder.fingerprint and not store.lacks(array_shapes(encoder)):
        store.record_encoder(encoder.name, encoder.fingerprint)
        return store.drop_other_tables()
    draft = store.draft(encoder.fingerprint, array_shapes(encoder))
    if stale := [entry.file for entry in draft.entries() if entry not in stored or not entry.done]:
        store.expect_purge()
        draft.remove(stale)
    left, thumbnails = store.rows_not_in(draft), Thumbnails(store.folder)
    entries = [*dict.fromkeys(row.entry for row in left)]
    _require_all({e.file.path: "its drive is offline" for e in entries if is_offline(e.file)})
    by_path = {entry.file.path: entry for entry in entries}
    digests, unreadable = digest_files([*by_path], {e.file.path for e in entries if e.video})
    changed = [e.file.path for e in entries if digests.get(e.file.path, e.digest) != e.digest]
    _require_all(unreadable | dict.fromkeys(changed, "it has changed"))

    wholes = {row.entry.file.path: row.entry.digest for row in left if row.part is None}
    known = draft.embeddings_of(set(wholes.values())).keys()
    for batch in encode_files(wholes, encoder, known, draft.embeddings_of):
        _require_all(batch.skipped)
        thumbnails.put_whole({wholes[path]: image for path, image in batch.encoded.items()})
        rows = [Row(by_path[p], batch.embeddings[digest]) for p, digest in batch.digests.items()]
        draft.put(rows, replacing=False)

    parts = [row for row in left if row.part]
    with progress("Encoding frames and people", len(parts)) as advance:
        for step in batched(parts, BATCH):
            found = encode_parts([*map(_images, step)], encoder)
            rows = [replace(row, embedding=new) for row, new in zip(step, found, strict=True)]
            draft.put(rows, replacing=False)
            advance(len(step))
    draft.compact()
    draft.record_encoder(encoder.name, encoder.fingerprint)
    store.drop_other_tables()
    clean_up(store)


def add_regions(store: Store, encoder: Encoder) -> None:
    """Upgrade an index that was made without regions, if all of its files are at hand.

    No item is ranked by its regions until all have them, or those would be favoured.
    """
    if not (len(store) and store.lacks(array_shapes(encoder))):
        return
    check_encoder(store, encoder)
    note("Adding regions to this index, once. It can be searched meanwhile, and a rerun resumes.")
    try:
        change_encoder(store, encoder)
    except _OutOfReach as error:
        note(f"Regions wait for {error.fault}. Plug its drive in, or use `ravel forget`.")


def _images(row: Row) -> list[Image]:
    assert row.part
    try:
        return [read_location(row.entry.file.path, location) for location in row.part.locations]
    except UnreadablePicture as error:
        raise _OutOfReach(row.entry.file.path, error.reason) from None


def _require_all(faults: dict[str, str]) -> None:
    for path, reason in faults.items():
        more = f" (and {len(faults) - 1:,} more)" if len(faults) > 1 else ""
        raise _OutOfReach(path, reason + more)
