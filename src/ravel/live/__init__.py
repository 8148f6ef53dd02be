"""Searching one's own pictures: the Python API under the commands."""

from ravel.live.catalog import Item
from ravel.live.gallery import Gallery
from ravel.live.search import Result, Search

__all__ = ["Gallery", "Item", "Result", "Search"]
