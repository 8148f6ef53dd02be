"""Reading a whole index into memory, and keeping a large one's shards ready beside its table."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors import numpy as tensors

from ravel.dialogue import Floats
from ravel.files import replacing
from ravel.index import approximate, fragments, storage
from ravel.index import schema as layout
from ravel.index.approximate import Shard, ShardedEmbeddings
from ravel.index.migration import unpack
from ravel.index.store import BASIS, BATCH, Store
from ravel.models.encoders.embeddings import Embeddings
from ravel.progress import progress

_PROGRESS = "Preparing the index for search"


def load(store: Store, packed: int = 0) -> tuple[Any, Embeddings | ShardedEmbeddings]:
    """Read every item: an Arrow table of the metadata, and the embeddings.

    A small index is put in path order, so that ties do not depend on the order of indexing.
    `packed` is the result of `migration.count_packed`.
    """
    with store.table() as table:
        if table is not None and table.count_rows() >= approximate.LARGE:
            shards = _Shards(store, table, packed).open()
            return layout.read(table, layout.METADATA_COLUMNS).combine_chunks(), shards
    rows = store.read(layout.METADATA_COLUMNS, embeddings=True)
    rows = rows.sort_by([("path", "ascending"), ("id", "ascending")])
    embeddings = unpack(layout.embeddings_of(rows), packed)
    return rows.select(layout.METADATA_COLUMNS).combine_chunks(), embeddings


def prepare(store: Store, packed: int = 0) -> None:
    """Save the shards that a large index lacks, as a writer's last step.

    No reader saves its own, since that could outlive a `forget`.
    """
    with store.table() as table:
        if table is None or table.count_rows() < approximate.LARGE:
            return store.drop_derived()
        try:
            _Shards(store, table, packed).save()
        except OSError:  # a full disk is not left full
            store.drop_derived()
            raise


class _Shards:
    """The shards of one version of a table, and the basis that they share.

    Each is named by its fragment and by the basis, so a stale one is never found.
    """

    def __init__(self, store: Store, table: Any, packed: int) -> None:
        self._store, self._table, self._packed = store, table, packed
        self._fragments = table.get_fragments()
        self._columns = layout.embedding_columns(table.schema)
        self._shapes = {name: a.shape[1:] for name, a in self._sample(1).arrays.items()}
        self._basis_path = store.derived / f"{BASIS}-{store.name}-{len(self._shapes)}"
        self._saved = self._saved_basis()
        self._basis = (
            approximate.fit_basis(self._sample(approximate.SAMPLE))
            if self._saved is None
            else self._saved
        )
        self._digest = hashlib.sha256(self._basis[0].tobytes()).hexdigest()[:16]

    def open(self) -> ShardedEmbeddings:
        """Open the saved shards, and build the others in memory."""
        with ThreadPoolExecutor(1 if isinstance(self._basis_path, Path) else 8) as pool:
            saved = [*pool.map(self._load, self._fragments)]
        with progress(_PROGRESS, saved.count(None)) as advance:
            for number, fragment in enumerate(self._fragments):
                if saved[number] is None:
                    saved[number] = self._build(fragment)
                    advance(1)
        return ShardedEmbeddings([*filter(None, saved)], self._shapes)

    def save(self) -> None:
        """Write the shards that are missing or cut off, and delete all else."""
        paths = {self._path(fragment): fragment for fragment in self._fragments}
        kept = {self._basis_path.name, *(path.name for path in paths)}
        self._store.drop_derived(keep=kept.__contains__)
        storage.make_folder(self._store.derived)
        if self._saved is None:
            count = np.array([self._table.count_rows()])
            with replacing(self._basis_path, private=True) as file:
                file.write(tensors.save({"basis": self._basis, "count": count}))
        sizes, row = storage.sizes_in(self._store.derived), Shard.row_bytes(self._basis)
        missing = [
            path for path, f in paths.items() if sizes.get(path.name) != row * f.count_rows()
        ]
        with progress(_PROGRESS, len(missing)) as advance:
            for path in missing:
                self._build(paths[path]).save(path)
                advance(1)

    def _saved_basis(self) -> Floats | None:
        """Read the basis, unless the gallery has doubled or halved since it was fitted."""
        with suppress(OSError, SafetensorError):
            saved = tensors.load(self._basis_path.read_bytes())
            if 0.5 < self._table.count_rows() / saved["count"][0] < 2:
                return saved["basis"]
        return None

    def _path(self, fragment: Any) -> Path:
        return self._store.derived / f"{fragments.key_of(fragment)}.{self._digest}"

    def _load(self, fragment: Any) -> Shard | None:
        with suppress(OSError, ValueError):
            return Shard.load(self._path(fragment), fragment.count_rows(), self._basis)
        return None

    def _build(self, fragment: Any) -> Shard:
        batches = fragment.to_batches(columns=self._columns, batch_size=BATCH)
        return Shard.join([Shard.of(self._embeddings(b), self._basis) for b in batches if len(b)])

    def _sample(self, size: int) -> Embeddings:
        count = self._table.count_rows()
        offsets = [*range(0, count, max(count // size, 1))]
        return self._embeddings(self._table.take(offsets, self._columns))

    def _embeddings(self, rows: Any) -> Embeddings:
        return unpack(layout.embeddings_of(pa.table(rows)), self._packed)
