"""The approximate index of a large gallery: half the memory, and a fourth of the arithmetic.

A vector is kept as its principal components, which a first ranking runs on, and what they leave
over in 8 bits, from which the best candidates' vectors are rebuilt almost exactly.
"""

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Floats

LARGE = 50_000  # items, from which on a gallery is held like this
SAMPLE = 8_192  # vectors from which the components are found
COMPONENTS = 191


class CompactVectors:
    """`coarse` [N, K] has the components, a 1 for the mean, and the last `whole` columns."""

    def __init__(self, sample: Floats, count: int, whole: int) -> None:
        self._mean, self._whole = sample.mean(axis=0), whole
        centred = sample - self._mean
        components = np.linalg.eigh(centred.T @ centred)[1][:, -COMPONENTS:]
        self._basis: Floats = np.ascontiguousarray(components.T, np.float32)
        self.coarse = np.ones((count, len(self._basis) + 1 + whole), np.float32)
        self._rest = np.empty((count, sample.shape[1]), np.int8)
        self._steps = np.empty((count, 1), np.float32)

    def __len__(self) -> int:
        return len(self.coarse)

    def __setitem__(self, rows: slice, vectors: Floats) -> None:
        rest = vectors - self._mean
        self.coarse[rows, : len(self._basis)] = components = rest @ self._basis.T
        rest -= components @ self._basis
        self._steps[rows] = steps = np.abs(rest).max(axis=1, keepdims=True) / 127 + 1e-12
        self._rest[rows] = np.rint(np.divide(rest, steps, out=rest), out=rest)
        if self._whole:
            self.coarse[rows, -self._whole :] = vectors[:, -self._whole :]

    def __getitem__(self, rows: NDArray[np.intp] | list[int]) -> Floats:
        coarse = self.coarse[rows]
        vectors = self.expand(coarse) + self._steps[rows] * self._rest[rows]
        if self._whole:
            vectors[:, -self._whole :] = coarse[:, -self._whole :]
        return vectors

    def expand(self, coarse: Floats) -> Floats:
        vectors: Floats = coarse[..., : len(self._basis)] @ self._basis + self._mean
        return vectors

    def project(self, queries: Floats) -> Floats:
        """Queries whose products with `coarse` are about those with the vectors."""
        unused = np.zeros((*queries.shape[:-1], self._whole), np.float32)
        return np.concatenate([queries @ self._basis.T, queries @ self._mean[:, None], unused], -1)
