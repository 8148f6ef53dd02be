"""What an encoder gives for a picture: a unit vector, and named arrays beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from ravel.dialogue import Arrays, Floats, take_rows

PROBE_ARRAY = "probes"  # an adapted encoder's log-probabilities
_VECTOR = ""  # the vector's key in serialised form, which no array's name can equal


@dataclass(frozen=True, eq=False)
class Embedding:
    """One picture's unit vector [D] and its named float32 arrays."""

    vector: Floats
    arrays: Arrays = field(default_factory=dict)

    def to_bytes(self) -> bytes:
        named = {_VECTOR: self.vector, **self.arrays}
        return save({name: np.ascontiguousarray(array) for name, array in named.items()})

    @classmethod
    def from_bytes(cls, data: bytes) -> "Embedding":
        arrays = load(data)
        return cls(arrays.pop(_VECTOR), arrays)


@dataclass(frozen=True, eq=False)
class Embeddings:
    """A batch of pictures' unit vectors [N, D] and their named float32 arrays [N, ...]."""

    vectors: Floats
    arrays: Arrays = field(default_factory=dict)

    @classmethod
    def stack(cls, embeddings: Sequence[Embedding]) -> "Embeddings":
        """Stack pictures' embeddings, with the arrays that all of them have."""
        names = [n for n in embeddings[0].arrays if all(n in one.arrays for one in embeddings)]
        arrays = {name: np.stack([one.arrays[name] for one in embeddings]) for name in names}
        return cls(np.stack([one.vector for one in embeddings]), arrays)

    @classmethod
    def join(cls, batches: Sequence["Embeddings"]) -> "Embeddings":
        return cls.stack([one for batch in batches for one in batch.unstack()])

    def take(self, rows: NDArray[np.intp]) -> "Embeddings":
        return Embeddings(self.vectors[rows], take_rows(self.arrays, rows))

    def unstack(self) -> list[Embedding]:
        return [Embedding(v, take_rows(self.arrays, row)) for row, v in enumerate(self.vectors)]

    def pooled(self) -> Embedding:
        """Merge several views of one thing into one embedding, with their mean direction.

        Each array is its mean over the views that have it, and is lengthened as the vector is,
        so that it stays in the vector's space. The probes' log-probabilities lie in none.
        """
        length = np.linalg.norm(mean := self.vectors.mean(axis=0))
        arrays = {
            name: array.sum(axis=0)
            / max(int(is_filled(array).sum()), 1)
            / (1 if name == PROBE_ARRAY else length)
            for name, array in self.arrays.items()
        }
        return Embedding(mean / length, arrays)


def is_filled(array: Floats) -> NDArray[np.bool_]:
    """Tell which pictures have a named array: one that does not has zeros. [N, ...] -> [N]."""
    return np.asarray(array.any(axis=tuple(range(1, array.ndim))))
