"""Reading a whole index into memory, and keeping a large one's compact form ready on disk."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ravel.dialogue import Arrays, Floats
from ravel.files import replacing
from ravel.index import approximate, storage
from ravel.index import schema as layout
from ravel.index.approximate import CompactVectors
from ravel.index.disk_rows import DiskRows
from ravel.index.migration import unpack
from ravel.index.store import BATCH, Store
from ravel.models.encoders.embeddings import Embeddings
from ravel.models.encoders.regions import REGION_ARRAY
from ravel.progress import progress

StoredArrays = Mapping[str, Floats | DiskRows]


def load(store: Store, packed: int = 0) -> tuple[Any, Floats | CompactVectors, StoredArrays]:
    """Read every item: an Arrow table of the metadata, the vectors, and the named arrays.

    A small index is put in path order, so that ties do not depend on the order of indexing.
    `packed` is the result of `migration.count_packed`.
    """
    with store.table() as table:
        if table is not None and table.count_rows() >= approximate.LARGE:
            compact = _load_compact(store, table, packed) or _build_compact(table, packed)
            return layout.read(table, layout.METADATA_COLUMNS).combine_chunks(), *compact
    rows = store.read(layout.METADATA_COLUMNS, embeddings=True)
    rows = rows.sort_by([("path", "ascending"), ("id", "ascending")])
    stored = unpack(layout.embeddings_of(rows), packed)
    return rows.select(layout.METADATA_COLUMNS).combine_chunks(), stored.vectors, stored.arrays


def prepare(store: Store, packed: int = 0) -> None:
    """Save a large index's compact form, as a writer's last step.

    No reader saves its own, since that could outlive a `forget`.
    """
    with store.table() as table:
        if table is None or table.count_rows() < approximate.LARGE:
            return store.drop_derived()
        if isinstance(store.derived, Path) and not _load_compact(store, table, packed):
            store.drop_derived()
            try:
                _save_compact(store, table, *_build_compact(table, packed))
            except OSError:  # a full disk is not left full
                store.drop_derived()
                raise


def _folder(store: Store, table: Any, arrays: Arrays) -> Path:
    """Name the compact form's folder by the table's version, so a stale one is never found."""
    return store.derived / f"compact1-{table.name}-{table.version}-{len(arrays)}"


def _save_compact(store: Store, table: Any, vectors: CompactVectors, arrays: Arrays) -> None:
    storage.make_folder(folder := _folder(store, table, arrays))
    vectors.save(folder)
    for name, array in arrays.items():
        with replacing(folder / f"array_{name}.npy") as file:
            np.save(file, array)


def _load_compact(
    store: Store, table: Any, packed: int
) -> tuple[CompactVectors, StoredArrays] | None:
    if isinstance(store.derived, Path):
        names = _read_offsets(table, [0], packed).arrays
        folder = _folder(store, table, names)
        with suppress(OSError, ValueError, EOFError):  # it is absent, unfinished or cut off
            arrays = {name: _open_array(folder, name) for name in names}
            return CompactVectors.load(folder), arrays
    return None


def _open_array(folder: Path, name: str) -> Floats | DiskRows:
    """Open a saved array. Regions are read for a shortlist alone, and the others whole."""
    path = folder / f"array_{name}.npy"
    return DiskRows(path) if name == REGION_ARRAY else np.asarray(np.load(path, "r"))


def _build_compact(table: Any, packed: int) -> tuple[CompactVectors, Arrays]:
    count, start = table.count_rows(), 0
    sample = _read_offsets(table, [*range(0, count, max(count // approximate.SAMPLE, 1))], packed)
    vectors = CompactVectors.empty(sample.vectors, count)
    arrays: dict[str, Any] = {  # regions are cosines, for which 16 bits will do
        name: np.empty(
            (count, *array.shape[1:]), np.float16 if name == REGION_ARRAY else np.float32
        )
        for name, array in sample.arrays.items()
    }
    columns = layout.embedding_columns(table.schema)
    with progress("Preparing the index for search", count) as advance:
        for batch in table.search().select(columns).limit(None).to_batches(BATCH):
            rows = slice(start, start := start + len(batch))
            stored = unpack(layout.embeddings_of(pa.table(batch)), packed)
            vectors[rows] = stored.vectors
            for name, array in stored.arrays.items():
                arrays[name][rows] = array
            advance(len(batch))
    return vectors, arrays


def _read_offsets(table: Any, offsets: list[int], packed: int) -> Embeddings:
    rows = table.take_offsets(offsets).select(layout.embedding_columns(table.schema)).to_arrow()
    return unpack(layout.embeddings_of(rows), packed)
