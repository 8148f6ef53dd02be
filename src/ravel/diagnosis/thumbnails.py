"""Making thumbnails of candidates, small enough to embed many in one report."""

from functools import lru_cache

from ravel.media.pictures import UnreadablePicture, as_jpeg, read_picture

SIDE = 128


@lru_cache(maxsize=8192)
def thumbnail(path: str) -> bytes | None:
    """Return a small JPEG of a picture, or None if it is gone: a report is useful without it."""
    try:
        return as_jpeg(read_picture(path, SIDE), SIDE)
    except UnreadablePicture:
        return None
