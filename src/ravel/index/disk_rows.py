"""Reading some rows of a saved array, without holding the array in memory."""

import io
import threading
import weakref
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


class DiskRows:
    """An `.npy` file, indexed by lists of rows.

    A memory map would do, but each row that is touched brings its neighbours in, and a few
    shortlists then leave the whole file resident.
    """

    def __init__(self, path: Path) -> None:
        mapped = np.load(path, "r")  # which refuses a file that is cut off
        self.shape, self.dtype = mapped.shape, mapped.dtype
        self._start, self._stride = mapped.offset, mapped.strides[0]
        self._file = io.BufferedReader(io.FileIO(path), buffer_size=self._stride)
        self._reading = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __getitem__(self, rows: NDArray[np.intp] | list[int]) -> NDArray[Any]:
        rows = np.asarray(rows, np.intp)
        found = np.empty((len(rows), *self.shape[1:]), self.dtype)
        runs = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
        with self._reading:
            for start, end in zip(runs, [*runs[1:], len(rows)], strict=False):
                self._file.seek(self._start + int(rows[start]) * self._stride)
                self._file.readinto(found[start:end].data)
        return found
