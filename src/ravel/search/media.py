"""Showing items: thumbnails, the scenes that they are from, clips, and copies of the originals."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

from ravel.errors import RavelError, error_context
from ravel.files import replacing
from ravel.index.catalog import Item, NotFound
from ravel.index.ingest.encoding import digest_files
from ravel.index.thumbnails import SIDE, Thumbnails
from ravel.index.volumes import Volumes
from ravel.media.pictures import as_jpeg
from ravel.media.video import Video
from ravel.media.views import DETAIL_SIDE, read_location, read_scene

CLIP_SECONDS = 16.0
_LONGEST_STEM = 230  # bytes, of the 255 that a name can have
_LEAD = 2.0  # seconds of a clip before its item appears, and after it is gone


class Media:
    """Produces the thumbnails, scenes and clips of an index's items."""

    def __init__(self, index: Path) -> None:
        self.thumbnails = Thumbnails(index)

    def thumbnail(self, item: Item, number: int = 0) -> bytes:
        """Return a JPEG of one of the item's locations. It needs no original file."""
        if not 0 <= number < len(item.locations):
            raise NotFound("the item has no such picture")
        digest, location = item.entry.digest, item.locations[number]
        if (path := self.thumbnails.path(digest, location)).exists():
            return path.read_bytes()
        # Not kept: the item may have been forgotten since its search was opened.
        return as_jpeg(read_location(str(original(item)), location), SIDE)

    def scene(self, item: Item, side: int = 2 * DETAIL_SIDE) -> bytes:
        """Return a JPEG of the whole photo, or of the whole frame at the item's best moment."""
        return as_jpeg(read_scene(str(original(item)), item.time, side // 2), side)

    def clip(self, item: Item) -> bytes:
        """Return a silent WebM of the seconds around the item's best moment."""
        with Video(str(original(item))) as video:
            return video.clip(*clip_range(item))


def clip_range(item: Item) -> tuple[float, float]:
    """Return the start and end of an item's clip: its track, or the part around its best moment."""
    if item.time is None or item.start is None or item.end is None:
        raise NotFound("the item is not from a video")
    start = max(item.start - _LEAD, item.time - CLIP_SECONDS / 2, 0)
    return start, min(item.end + _LEAD, start + CLIP_SECONDS)


def original(item: Item) -> Path:
    """Return the path of an item's file, and raise if that has gone or changed since indexing."""
    path, file = Path(item.path), item.entry.file
    if item.offline:
        raise NotFound(f"{path} is on a drive that is not plugged in")
    if not path.is_file():
        raise NotFound(f"{path} is gone, or its drive is not plugged in")
    if not (Volumes().is_unchanged(file) or _has_content(path, item)):
        raise NotFound(f"{path} has changed since it was indexed: index its folder again")
    return path


def _has_content(path: Path, item: Item) -> bool:
    status = path.stat()
    same_size = status.st_size == item.entry.file.size
    return same_size and _digest(str(path), status.st_ino, status.st_ctime_ns) == item.entry.digest


@lru_cache(maxsize=1024)
def _digest(path: str, *_state: int) -> str | None:
    return digest_files([path], [path])[0].get(path)


def copy_originals(items: Iterable[Item], folder: Path) -> list[Path]:
    """Copy the items' files into a folder, and return the copies.

    Nothing is overwritten: a different file of the same name gets a number, and an equal one stays.
    """
    sources, copies = list(dict.fromkeys(map(original, items))), []
    if folder.exists() and not folder.is_dir():
        raise RavelError(f"{folder} is not a folder")
    with error_context(folder):
        folder.mkdir(parents=True, exist_ok=True)
        for source in sources:
            places = (folder / name for name in names_for(source))
            copy = next(p for p in places if not p.exists() or filecmp.cmp(p, source, False))
            if not copy.exists():
                with source.open("rb") as file, replacing(copy) as written:
                    shutil.copyfileobj(file, written)
                shutil.copystat(source, copy)
            copies.append(copy)
    return copies


def names_for(path: Path) -> Iterable[str]:
    """Yield a file's name, and then numbered variants of it without end."""
    stem = os.fsencode(path.stem)[:_LONGEST_STEM].decode(errors="ignore")
    numbered = (f"{stem} ({number}){path.suffix}" for number in itertools.count(2))
    return itertools.chain([path.name], numbered)
