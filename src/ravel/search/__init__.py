"""Searching one's own pictures: the Python API under the commands."""

from ravel.index.catalog import Item
from ravel.search.gallery import Gallery
from ravel.search.results import Result
from ravel.search.search import Search

__all__ = ["Gallery", "Item", "Result", "Search"]
