"""Find a half-remembered person or thing in pictures, by conversation."""

from typing import TYPE_CHECKING, Any

from ravel.errors import RavelError

if TYPE_CHECKING:
    from ravel.search import Gallery, Item, Result, Search

__all__ = ["Gallery", "Item", "RavelError", "Result", "Search"]


def __getattr__(name: str) -> Any:
    """Import on first use, so that `ravel --help` does not wait for the store."""
    if name not in __all__:
        raise AttributeError(f"module 'ravel' has no attribute {name!r}")
    from ravel import search

    return getattr(search, name)
