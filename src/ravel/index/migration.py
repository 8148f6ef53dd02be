"""Reading and upgrading an index of format 3.

That format lacks five columns, which readers fill in. It has no named arrays either: it appends any
probes' log-probabilities to each vector, scaled down, and readers split them off in memory. The
first indexing rewrites the table.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ravel.index import schema as layout
from ravel.index.encoder_check import check_encoder
from ravel.index.store import BATCH, Store
from ravel.models.encoders.base import Encoder, array_shapes
from ravel.models.encoders.embeddings import PROBE_ARRAY, Embeddings

_PACKED_FORMAT, _PACKED_SCALE = 3, 2**-12


def count_packed(store: Store, encoder: Encoder) -> int:
    """Count the columns at the end of each stored vector that belong to the encoder's probes."""
    made, shape = store.manifest(), array_shapes(encoder).get(PROBE_ARRAY)
    return shape[0] if shape and made and made.format == _PACKED_FORMAT else 0


def unpack(stored: Embeddings, packed: int) -> Embeddings:
    """Move the last `packed` columns of the vectors to the probes' array, unless that is done."""
    if not packed or PROBE_ARRAY in stored.arrays:  # a writer may have just upgraded the table
        return stored
    logs = stored.vectors[:, -packed:] / np.float32(_PACKED_SCALE)
    return Embeddings(np.ascontiguousarray(stored.vectors[:, :-packed]), {PROBE_ARRAY: logs})


def upgrade(store: Store, encoder: Encoder) -> None:
    """Rewrite a table of format 3 in the current one. The caller holds the write lock.

    The old table serves until the manifest names the new one, so a kill loses nothing.
    """
    if not ((made := store.manifest()) and store.has_format_3_table()):
        return
    if packed := count_packed(store, encoder):
        check_encoder(store, encoder)
    store.drop_other_tables()
    draft = store.draft(made.fingerprint, [PROBE_ARRAY] if packed else [])
    with store.table() as table:
        if table.count_rows():
            draft.overwrite(_upgraded_batches(table, packed))
    store.expect_purge()  # of what format 3 left behind
    draft.record_encoder(made.encoder, made.fingerprint)
    store.drop_other_tables()


def _upgraded_batches(table: Any, packed: int) -> Iterator[Any]:
    for rows in map(pa.table, table.to_batches(batch_size=BATCH)):
        metadata = layout.completed(rows).select(layout.METADATA_COLUMNS)
        embeddings = unpack(layout.embeddings_of(rows), packed)
        yield from layout.with_embeddings(metadata, embeddings).to_batches()
