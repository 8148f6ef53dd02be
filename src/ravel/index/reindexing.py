"""Encoding all of an index again: with another encoder, or to add its regions."""

from dataclasses import replace

from PIL.Image import Image

from ravel.batching import batched
from ravel.errors import RavelError
from ravel.index.encoder_check import check_encoder
from ravel.index.ingest.encoding import BATCH, digest_files, encode_files, encode_parts
from ravel.index.schema import Row
from ravel.index.store import Store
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
    made, stored = store.manifest(), store.entries()
    if made and made.fingerprint == encoder.fingerprint and not store.lacks(array_shapes(encoder)):
        store.record_encoder(encoder.name, encoder.fingerprint)
        return store.drop_other_tables()
    draft = store.draft(encoder.fingerprint, array_shapes(encoder))
    drafted = draft.entries().items()
    draft.remove([path for path, entry in drafted if stored.get(path) != entry or not entry.done])
    left = store.rows_not_in(draft)
    digests, unreadable = digest_files([*dict.fromkeys(row.entry.file.path for row in left)])
    changed = {
        path: "it has changed" for path, new in digests.items() if new != stored[path].digest
    }
    _require_all(unreadable | changed)

    wholes = {row.entry.file.path: row.entry.digest for row in left if row.part is None}
    known = draft.embeddings_of(set(wholes.values())).keys()
    for batch in encode_files(wholes, encoder, known, draft.embeddings_of):
        _require_all(batch.skipped)
        rows = [
            Row(stored[path], batch.embeddings[digest]) for path, digest in batch.digests.items()
        ]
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
