"""The approximate index of a large gallery: half the memory, and a fourth of the arithmetic.

A vector is kept as its principal components, which a first ranking runs on, and what they leave
over in 8 bits, from which the best candidates' vectors are rebuilt almost exactly.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Floats
from ravel.files import replacing
from ravel.index.disk_rows import DiskRows

LARGE = 50_000  # items, from which on a gallery is held like this
SAMPLE = 8_192  # vectors from which the components are found
COMPONENTS = 191


@dataclass(frozen=True, eq=False)
class CompactVectors:
    """A large gallery's vectors as principal components and an 8-bit remainder.

    `coarse` [N, K] has each vector's components, and then a 1 that stands for the mean.
    """

    mean: Floats
    basis: Floats
    coarse: Floats
    rest: NDArray[np.int8] | DiskRows
    steps: Floats

    @classmethod
    def empty(cls, sample: Floats, count: int) -> "CompactVectors":
        """Fit the components to a `sample`, and allocate room for `count` vectors."""
        centred = sample - (mean := sample.mean(axis=0))
        components = np.linalg.eigh(centred.T @ centred)[1][:, -COMPONENTS:]
        return cls(
            mean,
            np.ascontiguousarray(components.T, np.float32),
            np.ones((count, components.shape[1] + 1), np.float32),
            np.empty((count, sample.shape[1]), np.int8),
            np.empty((count, 1), np.float32),
        )

    @classmethod
    def load(cls, folder: Path) -> "CompactVectors":
        """Map saved vectors from disk. Of `rest`, only the best candidates' rows are ever read."""
        mean, basis, coarse, steps = (
            np.asarray(np.load(folder / f"{name}.npy", "r"))
            for name in ("mean", "basis", "coarse", "steps")
        )
        return cls(mean, basis, coarse, DiskRows(folder / "rest.npy"), steps)

    def save(self, folder: Path) -> None:
        for name, array in vars(self).items():
            with replacing(folder / f"{name}.npy") as file:
                np.save(file, array)

    def __len__(self) -> int:
        return len(self.coarse)

    def __setitem__(self, rows: slice, vectors: Floats) -> None:
        assert isinstance(self.rest, np.ndarray)
        rest = vectors - self.mean
        self.coarse[rows, : len(self.basis)] = components = rest @ self.basis.T
        rest -= components @ self.basis
        self.steps[rows] = steps = np.abs(rest).max(axis=1, keepdims=True) / 127 + 1e-12
        self.rest[rows] = np.rint(np.divide(rest, steps, out=rest), out=rest)

    def __getitem__(self, rows: NDArray[np.intp] | list[int]) -> Floats:
        vectors = self.expand(self.coarse[rows])
        vectors += self.steps[rows] * self.rest[rows]
        return vectors

    def expand(self, coarse: Floats) -> Floats:
        """Map coarse vectors back to the encoder's space, without their remainder."""
        vectors: Floats = coarse @ np.vstack([self.basis, self.mean])
        return vectors

    def project(self, queries: Floats) -> Floats:
        """Map queries so that their products with `coarse` approximate the exact ones."""
        return np.concatenate([queries @ self.basis.T, queries @ self.mean[:, None]], -1)
