"""Small pictures of the items, kept in the index under their files' digests."""

from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import repeat
from pathlib import Path

from PIL.Image import Image

from ravel.files import replacing
from ravel.index.schema import file_id
from ravel.index.storage import make_folder
from ravel.media.pictures import as_jpeg
from ravel.media.views import WHOLE, Location

SIDE = 384


class Thumbnails:
    """The folder of an index's thumbnails, named by file digest and location."""

    def __init__(self, index: Path) -> None:
        self._folder = index / "thumbnails"

    def put(self, digest: str, location: Location, image: Image) -> None:
        path = self.path(digest, location)
        make_folder(self._folder)
        make_folder(path.parent)
        with replacing(path, private=True) as file:
            file.write(as_jpeg(image, SIDE))

    def put_whole(self, images: Mapping[str, Image]) -> None:
        """Write whole pictures' thumbnails by digest, in parallel: each write waits on I/O."""
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self.put, images, repeat(WHOLE), images.values()))

    def keep_only(self, digests: Collection[str]) -> None:
        for path in self._folder.glob("*/*"):
            if path.name.partition("-")[0] not in digests:
                path.unlink(missing_ok=True)

    def remove(self, digests: Collection[str]) -> None:
        """Delete all thumbnails of these files, and look only in the folders that can hold them."""
        for prefix in {digest[:2] for digest in digests}:
            for path in (self._folder / prefix).glob("*"):
                if path.name.partition("-")[0] in digests:
                    path.unlink(missing_ok=True)

    def path(self, digest: str, location: Location) -> Path:
        return self._folder / digest[:2] / f"{digest}-{file_id(str(location))[:16]}.jpg"
