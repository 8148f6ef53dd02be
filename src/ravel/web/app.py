"""The application: the page's files, the routes, and one form for every error."""

import secrets
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakKeyDictionary

from cachetools import LRUCache
from fastapi import Depends, FastAPI, Header, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from ravel.dialogue import derive_seed
from ravel.errors import RavelError
from ravel.index import volumes
from ravel.index.catalog import Catalog, NotFound
from ravel.index.library import Library
from ravel.index.storage import IndexBusy
from ravel.search import Gallery
from ravel.web import items, schema, searches
from ravel.web.guard import Guard
from ravel.web.indexing_jobs import Adder, Forbidden
from ravel.web.schema import Json
from ravel.web.tokens import Tokens

MAX_BODY = 48 * 2**20  # holds an example picture of 32 MB, in base 64
_LISTED = 2_000  # folders, and videos, that the filters offer
_STATUS: dict[type, int] = {NotFound: 404, Forbidden: 403, IndexBusy: 409, searches.Stale: 409}
_REMEMBERED = 64  # changes to the library, whose repeats are recognised

_Key = Annotated[
    str | None,
    Header(alias="Idempotency-Key", max_length=200, description="A repeat with it acts once."),
]


class _Repeats:
    """Remembers what the latest requests gave, so that one that is sent again acts once."""

    def __init__(self) -> None:
        self._given, self._lock = LRUCache[tuple[str, str], object](_REMEMBERED), threading.Lock()

    def once(self, key: str | None, asked: BaseModel, act: Callable[[], object]) -> object:
        if not key:
            return act()
        with self._lock:
            if (request := (key, repr(asked))) not in self._given:
                self._given[request] = act()
            return self._given[request]


def create_app(
    gallery: Gallery,
    *,
    roots: Sequence[str] = (),
    tokens: Tokens,
    names: Collection[str] = (),
    roles: Mapping[str, Any] | None = None,
    practice: str | None = None,
) -> FastAPI:
    """Build the application that serves the page and the API for one gallery."""
    # FastAPI's own documentation pages load their scripts from elsewhere.
    app = FastAPI(title="Ravel", version="1", docs_url=None, redoc_url=None)
    app.state.adder = adder = Adder(gallery, roots)
    repeats, catalog_names = _Repeats(), WeakKeyDictionary[Catalog, str]()

    @app.get("/api/status", response_model=schema.Status, tags=["gallery"])
    def status() -> Response:
        """Report what a client must poll to stay current."""
        indexing = adder.status.model_copy(update={"report": None})
        # The catalog in memory, and not the store: a large one is loaded some time after a commit.
        catalog = catalog_names.setdefault(gallery.catalog, secrets.token_hex(8))
        drives = derive_seed([(point, mount.device) for point, mount in volumes.mounts().items()])
        return Json({"version": f"{catalog}-{drives:x}", "indexing": indexing})

    @app.get("/api/gallery", response_model=schema.GalleryView, tags=["gallery"])
    def overview() -> Response:
        catalog = gallery.catalog
        view = {
            "items": len(catalog),
            "folders": _counted(catalog.folders),
            "videos": _counted(catalog.videos),
            "roots": adder.roots,
            "practice": practice,
        }
        return Json(view)

    @app.get("/api/library", response_model=Library, tags=["gallery"])
    def library() -> Response:
        """List the added folders, with the state of their drives, and the problem files."""
        return Json(gallery.library())

    @app.post("/api/forgetting", response_model=schema.Forgotten, tags=["gallery"])
    def forget(asked: schema.NewForgetting, key: _Key = None) -> Response:
        """Erase a folder or a file under the roots from the index, and keep it out."""
        return Json({"items": repeats.once(key, asked, lambda: adder.forget(asked.path))})

    @app.get("/api/folders", response_model=schema.Listing, tags=["gallery"])
    def folders(path: str | None = None) -> Response:
        """List the roots, or the folders in one that lies under them."""
        return Json(adder.listing(path))

    @app.post("/api/indexing", response_model=schema.Indexing, status_code=202, tags=["gallery"])
    def start_indexing(asked: schema.NewIndexing, key: _Key = None) -> Response:
        repeats.once(key, asked, lambda: adder.start(asked))
        return Json(adder.status, 202)

    @app.post("/api/rescan", response_model=schema.Indexing, status_code=202, tags=["gallery"])
    def rescan(asked: schema.NewRescan, key: _Key = None) -> Response:
        """Scan an added folder again, or all of them. Nothing that was forgotten comes back."""
        repeats.once(key, asked, lambda: adder.rescan(asked.path))
        return Json(adder.status, 202)

    @app.get("/api/indexing", response_model=schema.Indexing, tags=["gallery"])
    def indexing() -> Response:
        """Report the progress of the latest indexing that was started here."""
        return Json(adder.status)

    @app.delete("/api/indexing", response_model=schema.Indexing, tags=["gallery"])
    def stop_indexing() -> Response:
        return Json(adder.stop())

    app.include_router(
        searches.routes(gallery, roles or {}), dependencies=[Depends(adder.give_way)]
    )
    app.include_router(items.routes(gallery))
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "static", html=True))
    for kind in (RavelError, OSError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MAX_BODY)
    app.add_middleware(Guard, tokens=tokens, names=names)
    return app


def _counted(counts: Mapping[str, int]) -> list[dict[str, object]]:
    largest = sorted(counts, key=counts.__getitem__, reverse=True)[:_LISTED]
    return [{"path": path, "items": counts[path]} for path in sorted(largest)]


def _explain(_: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        if isinstance(first.get("input"), bytes):
            return Json({"error": "send JSON, with `Content-Type: application/json`"}, 422)
        place = ".".join(map(str, first["loc"][1:] or first["loc"]))
        return Json({"error": f"{place}: {first['msg'].removeprefix('Value error, ')}"}, 422)
    if isinstance(error, HTTPException):
        return Json({"error": error.detail}, error.status_code, error.headers)
    status = _STATUS.get(type(error), 400 if isinstance(error, RavelError) else 500)
    return Json({"error": str(error)}, status)
