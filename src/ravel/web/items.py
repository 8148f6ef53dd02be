"""The routes of items. A file is found by its item's id, and never by a path from the client."""

import io
import threading
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse, StreamingResponse

from ravel.escaping import printable
from ravel.search import Gallery
from ravel.search.media import clip_range, names_for, original
from ravel.web import schema
from ravel.web.schema import Json
from ravel.web.searches import MAX_RESULTS, download

MAX_ORIGINALS = 200
_DECODERS = 4  # pictures and clips decoded at once, each of which can take a gigabyte


def routes(gallery: Gallery) -> APIRouter:
    router, decoding = APIRouter(prefix="/api", tags=["items"]), threading.Semaphore(_DECODERS)

    @router.get("/items", response_model=list[schema.ItemView])
    def remaining(ids: Annotated[list[str], Query(alias="id", max_length=MAX_RESULTS)]) -> Response:
        """List those of these items that are still in the index."""
        catalog = gallery.catalog
        return Json([item.as_json() for item in catalog.at(catalog.find_all(ids))])

    @router.get("/items/{id}", response_model=schema.ItemDetail)
    def read(id: str) -> Response:
        item = gallery.item(id)
        start = None if item.time is None else clip_range(item)[0]
        return Json(
            item.as_json() | {"spots": item.locations, "trail": item.track, "clip_start": start}
        )

    @router.get("/items/{id}/thumbnail", response_class=Response)
    def thumbnail(id: str, number: int = 0) -> Response:
        """Return a small JPEG of one of the item's `spots`."""
        with decoding:
            jpeg = gallery.media.thumbnail(gallery.item(id), number)
        return Response(jpeg, media_type="image/jpeg")

    @router.get("/items/{id}/scene", response_class=Response)
    def scene(id: str) -> Response:
        """Return a JPEG of the whole photo, or of the whole frame at the item's best moment."""
        with decoding:
            return Response(gallery.media.scene(gallery.item(id)), media_type="image/jpeg")

    @router.get("/items/{id}/clip", response_class=Response)
    def clip(id: str) -> Response:
        """Return a silent WebM of the seconds around the item's best moment."""
        with decoding:
            return Response(gallery.media.clip(gallery.item(id)), media_type="video/webm")

    @router.get("/items/{id}/original", response_class=Response)
    def whole_file(id: str) -> Response:
        path = original(gallery.item(id))
        return FileResponse(path, media_type="application/octet-stream", filename=_name(path).name)

    @router.get("/originals.zip", response_class=Response)
    def archive(ids: Annotated[list[str], Query(alias="id", max_length=MAX_ORIGINALS)]) -> Response:
        """Return a zip file of these items' original files."""
        paths = list(dict.fromkeys(original(gallery.item(id)) for id in ids))
        headers = download("ravel-originals.zip")
        return StreamingResponse(_zipped(paths), headers=headers, media_type="application/zip")

    return router


class _Outbox(io.RawIOBase):
    """A stream that holds what a zip file has written until it is sent."""

    def __init__(self) -> None:
        self.waiting = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.waiting += data
        return len(data)

    def take(self) -> bytes:
        taken, self.waiting = bytes(self.waiting), bytearray()
        return taken


def _zipped(paths: list[Path]) -> Iterator[bytes]:
    outbox, used = _Outbox(), set[str]()
    with zipfile.ZipFile(outbox, "w") as archive:
        for path in paths:
            name = next(name for name in names_for(_name(path)) if name.casefold() not in used)
            used.add(name.casefold())
            entry = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
            with path.open("rb") as source, archive.open(entry, "w") as member:
                while chunk := source.read(2**20):
                    member.write(chunk)
                    yield outbox.take()
    yield outbox.take()


def _name(path: Path) -> Path:
    """Return a file's name in a form that no system takes for a path."""
    return Path(printable(path.name).replace("\\", "_"))
