"""Reading a whole index into memory, and keeping a large one's compact form ready on disk."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from ravel.dialogue import Floats
from ravel.index import approximate, storage
from ravel.index import schema as layout
from ravel.index.approximate import CompactVectors
from ravel.index.store import BATCH, Store
from ravel.progress import progress


def load(store: Store, whole: int = 0) -> tuple[Any, Floats | CompactVectors]:
    """Every item: all other columns, and the vectors.

    A small index is put in path order, so that ties do not depend on the order of indexing.
    `whole` is the number of last columns that a large one must keep as they are.
    """
    with store.table() as table:
        if table is not None and table.count_rows() >= approximate.LARGE:
            vectors = _saved(_folder(store, table, whole)) or _compacted(table, whole)
            return layout.read(table, layout.COLUMNS[:-1]).combine_chunks(), vectors
    rows = store.read(layout.COLUMNS).sort_by([("path", "ascending"), ("id", "ascending")])
    return rows.drop_columns("vector").combine_chunks(), layout.vectors_of(rows)


def prepare(store: Store, whole: int = 0) -> None:
    """A writer's last step. No reader saves its own, which could outlive a `forget`."""
    with store.table() as table:
        if table is None or table.count_rows() < approximate.LARGE:
            return store.drop_derived()
        if isinstance(folder := _folder(store, table, whole), Path) and not _saved(folder):
            store.drop_derived()
            storage.make_folder(folder)
            try:
                _compacted(table, whole).save(folder)
            except OSError:  # a full disk is not left full
                store.drop_derived()
                raise


def _folder(store: Store, table: Any, whole: int) -> Path:
    """Of one version of one table, so that what is out of date is never found."""
    return store.derived / f"compact1-{table.name}-{table.version}-{whole}"


def _saved(folder: Path) -> CompactVectors | None:
    with suppress(OSError, ValueError, EOFError):  # it is absent, unfinished or cut off
        return CompactVectors.load(folder) if isinstance(folder, Path) else None
    return None


def _compacted(table: Any, whole: int) -> CompactVectors:
    count, start = table.count_rows(), 0
    offsets = list(range(0, count, max(count // approximate.SAMPLE, 1)))
    sample = layout.vectors_of(table.take_offsets(offsets).select(["vector"]).to_arrow())
    vectors = CompactVectors.empty(sample, count, whole)
    with progress("Preparing the index for search", count) as advance:
        for batch in table.search().select(["vector"]).limit(None).to_batches(BATCH):
            vectors[start : (start := start + len(batch))] = layout.vectors_of(pa.table(batch))
            advance(len(batch))
    return vectors
