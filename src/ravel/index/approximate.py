"""The approximate index of a large gallery: a shard for each fragment of its table.

A shard has each item's principal components, on which a first ranking runs, and its vector and
named arrays in 16 bits, which are read for the best candidates alone.
"""

import math
import mmap
import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Floats
from ravel.files import replacing
from ravel.models.encoders.embeddings import Embeddings

LARGE = 50_000  # items, from which on a gallery is held like this
SAMPLE = 8_192  # items that stand for the gallery
COMPONENTS = 192
_WORKERS = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))  # one core cannot keep memory busy

Rows = NDArray[np.intp]


def flattened(embeddings: Embeddings) -> list[Floats]:
    """List a batch's vectors and then its named arrays, each as a matrix."""
    arrays = (array for _, array in sorted(embeddings.arrays.items()))
    return [part.reshape(len(part), -1) for part in (embeddings.vectors, *arrays)]


def fit_basis(sample: Embeddings) -> Floats:
    """Find the principal components of vectors and arrays together, each given the same weight.

    Returns [1 + K, width]: the mean, and then the components.
    """
    parts = flattened(sample)
    spreads = [np.full(part.shape[1], np.sqrt(part.var(axis=0).sum()) or 1) for part in parts]
    whole, spread = np.hstack(parts), np.concatenate(spreads).astype(np.float32)
    scaled = (whole - (mean := whole.mean(axis=0))) / spread
    components = np.linalg.eigh(scaled.T @ scaled)[1][:, -COMPONENTS:]
    return np.ascontiguousarray(np.vstack([mean, components.T / spread]), np.float32)


@dataclass(frozen=True, eq=False)
class Shard:
    """Some items' components [N, K] and whole rows [N, width], in memory or `mapped` from disk."""

    components: Floats
    whole: NDArray[np.float16]
    mapped: mmap.mmap | None = None

    @classmethod
    def of(cls, embeddings: Embeddings, basis: Floats) -> "Shard":
        whole = np.hstack(flattened(embeddings))
        return cls(whole @ basis[1:].T - basis[1:] @ basis[0], whole.astype(np.float16))

    @classmethod
    def join(cls, shards: Sequence["Shard"]) -> "Shard":
        return cls(np.vstack([s.components for s in shards]), np.vstack([s.whole for s in shards]))

    @classmethod
    def load(cls, path: Path, count: int, basis: Floats) -> "Shard":
        """Map a shard from disk, or download it. One that is cut off raises `ValueError`."""
        mapped = _map(path) if isinstance(path, Path) else None
        data = path.read_bytes() if mapped is None else mapped
        components = np.frombuffer(data, np.float32, count * len(basis[1:])).reshape(count, -1)
        whole = np.frombuffer(data, np.float16, offset=components.nbytes)
        return cls(components, whole.reshape(count, basis.shape[1]), mapped)

    @staticmethod
    def row_bytes(basis: Floats) -> int:
        return int(4 * len(basis[1:]) + 2 * basis.shape[1])

    def save(self, path: Path) -> None:
        with replacing(path, private=True) as file:
            file.writelines([self.components.data, self.whole.data])

    def take(self, rows: Rows) -> NDArray[np.float16]:
        """Read some whole rows, and let go of their pages: each brings its neighbours in."""
        taken = self.whole[rows]
        if self.mapped is not None and os.name == "posix":
            start = self.components.nbytes // mmap.PAGESIZE * mmap.PAGESIZE
            self.mapped.madvise(mmap.MADV_DONTNEED, start)
        return taken


def _map(path: Path) -> mmap.mmap:
    """Map a file without keeping it open, since a gallery can have thousands of shards."""
    with path.open("rb") as file:
        options = {"trackfd": False} if os.name == "posix" else {}
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ, **options)


class ShardedEmbeddings:
    """A large gallery's embeddings. `shapes` are those of one item's named arrays."""

    def __init__(self, shards: Sequence[Shard], shapes: Mapping[str, tuple[int, ...]]) -> None:
        self._shards, self._shapes = shards, dict(sorted(shapes.items()))
        self._starts = np.cumsum([0, *(len(shard.whole) for shard in shards)])

    def take(self, rows: Rows) -> Embeddings:
        """Return these items' embeddings, almost exactly."""
        sizes = [math.prod(shape) for shape in self._shapes.values()]
        sizes.insert(0, self._shards[0].whole.shape[1] - sum(sizes))
        parts = [np.empty((len(rows), size), np.float32) for size in sizes]

        def fill(located: tuple[Shard, Rows, Rows]) -> None:
            shard, places, own = located
            taken = np.split(shard.take(own), np.cumsum(sizes[:-1]), axis=1)
            for part, values in zip(parts, taken, strict=True):
                part[places] = values

        list(_WORKERS.map(fill, self._locate(rows)))
        shaped = zip(self._shapes.items(), parts[1:], strict=True)
        return Embeddings(parts[0], {n: part.reshape(len(rows), *s) for (n, s), part in shaped})

    def components(self, rows: Rows) -> Floats:
        found = np.empty((len(rows), self._shards[0].components.shape[1]), np.float32)
        for shard, places, own in self._locate(rows):
            found[places] = shard.components[own]
        return found

    def products(self, weights: Floats) -> Floats:
        """Multiply every item's components by `weights`. [K] -> [N]."""
        return np.concatenate(
            [*_WORKERS.map(lambda shard: shard.components @ weights, self._shards)]
        )

    def _locate(self, rows: Rows) -> list[tuple[Shard, Rows, Rows]]:
        """List the shards that hold `rows`, each with their places in `rows` and in the shard."""
        order = np.argsort(rows, kind="stable")
        groups = np.split(order, np.searchsorted(rows[order], self._starts[1:-1]))
        return [
            (shard, places, rows[places] - start)
            for shard, start, places in zip(self._shards, self._starts, groups, strict=False)
            if len(places)
        ]
