"""Splitting a sequence into batches, as Python 3.12's `itertools.batched` does."""

from collections.abc import Sequence
from typing import TypeVar

_Item = TypeVar("_Item")


def batched(items: Sequence[_Item], size: int) -> list[Sequence[_Item]]:
    """Split `items` into slices of `size`. The last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]
