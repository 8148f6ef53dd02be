"""Caching an object's method without keeping the object alive."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakMethod


def cache_method[T](method: Callable[..., T], maxsize: int | None = None) -> Callable[..., T]:
    """Cache a bound method, for its object to hold.

    A plain `lru_cache` would make a cycle, and the object's arrays would wait for the collector.
    """
    reference = WeakMethod(method)

    @lru_cache(maxsize)
    def cached(*arguments: Any) -> T:
        bound = reference()
        assert bound is not None
        return bound(*arguments)

    return cached
