"""Candidates' pictures, small enough to put many in one file."""

from functools import lru_cache

from ravel.media.pictures import UnreadablePicture, as_jpeg, read_picture

SIDE = 128


@lru_cache(maxsize=8192)
def small_picture(path: str) -> bytes | None:
    """None where the data set is no longer at hand: a run's texts and ranks still say much."""
    try:
        return as_jpeg(read_picture(path, SIDE), SIDE)
    except UnreadablePicture:
        return None
