"""The ids of a catalog's items, which follow a picture wherever its file goes."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from ravel.index import schema as layout


class ItemIds:
    """Maps between rows and ids. An id is made from content; further copies add `-1`, `-2`."""

    def __init__(self, table: Any) -> None:
        self._contents = layout.content_ids(table).combine_chunks()
        self.copies = lru_cache(maxsize=2**16)(self._rows_with)

    def at(self, rows: NDArray[np.intp]) -> list[str]:
        contents, numbers = self._contents.take(rows).to_pylist(), self._copy_numbers[rows]
        return [f"{id}-{n}" if n else id for id, n in zip(contents, numbers, strict=True)]

    def row(self, id: str) -> int | None:
        """Find an item's row. Where that copy has gone, another stands in for it."""
        rows, number = self.copies(id), id.partition("-")[2]
        return next(
            (row for n, row in enumerate(rows) if str(n) == number), rows[0] if rows else None
        )

    def _rows_with(self, id: str) -> list[int]:
        if not id.isascii():
            return []
        return list(pc.indices_nonzero(pc.equal(self._contents, id.partition("-")[0])).to_pylist())

    @cached_property
    def _copy_numbers(self) -> NDArray[np.intp]:
        """For each row, the number of earlier ones with the same content."""
        codes = self._contents.dictionary_encode().indices.to_numpy()
        order, numbers = np.argsort(codes, kind="stable"), np.empty(len(codes), np.intp)
        numbers[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
        return numbers
