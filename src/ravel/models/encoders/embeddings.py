"""What an encoder gives for a picture: a unit vector, and named arrays beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from safetensors.numpy import load, save

from ravel.dialogue import Arrays, Floats, take_rows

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
        names = embeddings[0].arrays
        arrays = {name: np.stack([one.arrays[name] for one in embeddings]) for name in names}
        return cls(np.stack([one.vector for one in embeddings]), arrays)

    def unstack(self) -> list[Embedding]:
        return [Embedding(v, take_rows(self.arrays, row)) for row, v in enumerate(self.vectors)]

    def pooled(self) -> Embedding:
        """Merge several views of one thing into one embedding, with their mean direction.

        Each array is summed and divided by the same length as the vector. That is its mean where
        the views agree, and a little more where they differ.
        """
        length = np.linalg.norm(total := self.vectors.sum(axis=0))
        arrays = {name: array.sum(axis=0) / length for name, array in self.arrays.items()}
        return Embedding(total / length, arrays)
