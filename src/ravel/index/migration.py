"""Reading and upgrading an index of format 3 that was made with probes.

That format has no named arrays: it appends the probes' log-probabilities to each vector, scaled
down. Readers split them off in memory, and the first indexing rewrites the table. Without probes,
a table of format 3 is the same as one of format 4, and is used as it is.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ravel.index import schema as layout
from ravel.index.encoder_check import check_encoder
from ravel.index.store import BATCH, Store
from ravel.models.encoders.adapted import PROBE_ARRAY
from ravel.models.encoders.base import Encoder, array_shapes
from ravel.models.encoders.embeddings import Embeddings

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
    """Rewrite a table with packed probes in the current format. The caller holds the write lock.

    The old table serves until the manifest names the new one, so a kill loses nothing.
    """
    if not (packed := count_packed(store, encoder)):
        return
    check_encoder(store, encoder)
    store.drop_other_tables()
    draft = store.draft(encoder.fingerprint, [PROBE_ARRAY])
    with store.table() as table:
        if table is not None and table.count_rows():
            draft.overwrite(_unpacked_batches(table, packed))
    draft.record_encoder(encoder.name, encoder.fingerprint)
    store.drop_other_tables()


def _unpacked_batches(table: Any, packed: int) -> Iterator[Any]:
    for rows in map(pa.table, table.search().limit(None).to_batches(BATCH)):
        embeddings = unpack(layout.embeddings_of(rows), packed)
        yield from layout.with_embeddings(rows.drop_columns("vector"), embeddings).to_batches()
