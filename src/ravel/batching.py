"""Splitting a sequence into batches, as Python 3.12's `itertools.batched` does."""

from collections.abc import Sequence


def batched[Item](items: Sequence[Item], size: int) -> list[Sequence[Item]]:
    """Split `items` into slices of `size`. The last may be shorter."""
    return [items[start : start + size] for start in range(0, len(items), size)]
