"""The routes of searches. Each request reads its search from the index, and writes it back."""

import base64
import tempfile
import threading
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, Query, Response

from ravel.errors import RavelError
from ravel.index.catalog import NotFound
from ravel.media.pictures import UnreadablePicture
from ravel.reading.pointing import pointed_at
from ravel.search import Gallery, Search, exports
from ravel.search.filters import Filters
from ravel.search.saved import SavedSearch
from ravel.search.search import MAX_TEXT
from ravel.web import schema
from ravel.web.schema import Json

MAX_RESULTS = 600

_Count = Annotated[int, Query(ge=1, le=MAX_RESULTS, description="How many results to give.")]
_Fold = Annotated[bool, Query(description="Whether copies and bursts are one result.")]


class Stale(RavelError):
    """The search has changed since the client saw it."""


def routes(gallery: Gallery, roles: Mapping[str, Any]) -> APIRouter:
    """Build the routes of searches. `roles` are the keywords that choose questioner and ranker."""
    router = APIRouter(prefix="/api/searches", tags=["searches"])
    locks: WeakValueDictionary[str, threading.Lock] = WeakValueDictionary()
    making = threading.Lock()

    def lock_of(id: str) -> threading.Lock:
        with making:
            return locks.setdefault(id, threading.Lock())

    def changed(id: str, change: Callable[[Search], None], revision: int | None = None) -> Search:
        with lock_of(id):
            search = gallery.resume(id, **roles)
            if revision not in (None, search.record.revision):
                raise Stale("this search has moved on, perhaps in another tab")
            change(search)
            search.save()
        return search

    @router.post("", response_model=schema.SearchView, status_code=201)
    def start(asked: schema.NewSearch, count: _Count = 24, fold: _Fold = True) -> Response:
        """Start a search from words, from a picture, or from both."""
        with tempfile.TemporaryDirectory() as folder:
            example = None if asked.example is None else Path(folder, "example")
            if example:
                example.write_bytes(asked.example or b"")
            try:
                search = gallery.search(
                    asked.description,
                    like=example,
                    sought=asked.sought,
                    filters=asked.filters,
                    **roles,
                )
            except UnreadablePicture as error:
                raise RavelError(f"the example cannot be read: {error.reason}") from None
        search.save()
        return _view(search, count, fold, 201)

    @router.get("", response_model=list[SavedSearch])
    def latest() -> Response:
        """List the 50 searches that were changed last."""
        return Json(gallery.searches())

    @router.get("/{id}", response_model=schema.SearchView)
    def read(id: str, count: _Count = 24, fold: _Fold = True) -> Response:
        return _view(gallery.resume(id, **roles), count, fold)

    @router.delete("/{id}", status_code=204)
    def delete(id: str) -> None:
        with lock_of(id):
            gallery.discard(id)

    @router.post("/{id}/answers", response_model=schema.SearchView)
    def answer(id: str, told: schema.Answer, count: _Count = 24, fold: _Fold = True) -> Response:
        """Answer the question, or add a detail where there is none.

        A number in the text counts among the results that `count` and `fold` give.
        """

        def tell(search: Search) -> None:
            pointed = pointed_at(search.question or "", told.text[:MAX_TEXT])
            search.answer(told.text, shown=search.results(count, fold=fold) if pointed else None)

        return _view(changed(id, tell, told.revision), count, fold)

    @router.put("/{id}/sought", response_model=schema.SearchView)
    def seek(id: str, told: schema.Sought, count: _Count = 24, fold: _Fold = True) -> Response:
        """Say who or what is sought."""
        return _view(changed(id, lambda s: s.seek(told.sought), told.revision), count, fold)

    @router.put("/{id}/found", response_model=schema.SearchView)
    def found(id: str, told: schema.Found, count: _Count = 24, fold: _Fold = True) -> Response:
        """End the search with an item."""
        return _view(changed(id, lambda s: s.found(told.item), told.revision), count, fold)

    @router.post("/{id}/edits", response_model=schema.SearchView)
    def edit(id: str, told: schema.Edit, count: _Count = 24, fold: _Fold = True) -> Response:
        """Remove or replace a fact that was understood."""
        search = changed(id, lambda s: s.edit(told.fact, told.text), told.revision)
        return _view(search, count, fold)

    @router.post("/{id}/undo", response_model=schema.SearchView)
    def undo(
        id: str, told: schema.Change | None = None, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """Take back the latest answer, edit or mark."""
        return _view(changed(id, Search.undo, told.revision if told else None), count, fold)

    @router.put("/{id}/marks/{item}", response_model=schema.SearchView)
    def mark(
        id: str, item: str, told: schema.NewMark, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """Mark an item: `like` is "more like this", `reject` is "not this", and null unmarks."""

        def act(search: Search) -> None:
            like = partial(search.like, part=told.part)
            (like if told.mark == "like" else search.reject if told.mark else search.unmark)(item)

        return _view(changed(id, act), count, fold)

    @router.get("/{id}/why/{item}", response_model=schema.ExplanationView)
    def why(id: str, item: str) -> Response:
        """Say which of the facts that were understood an item fits, and which it does not."""
        return Json(gallery.resume(id, **roles).why(item))

    @router.put("/{id}/filters", response_model=schema.SearchView)
    def narrow(id: str, filters: Filters, count: _Count = 24, fold: _Fold = True) -> Response:
        return _view(changed(id, lambda search: search.use_filters(filters)), count, fold)

    @router.get("/{id}/example", response_class=Response)
    def example(id: str) -> Response:
        """Return the picture that the search began with, as a JPEG."""
        if (picture := gallery.resume(id, **roles).record.example) is None:
            raise NotFound("this search has no example")
        return Response(base64.b64decode(picture), media_type="image/jpeg")

    @router.get("/{id}/report.html", response_class=Response)
    def report(id: str, count: _Count = 24) -> Response:
        text = exports.as_html(gallery.resume(id, **roles).summary(count), gallery.media)
        return Response(text, headers=download(f"ravel-{id[:6]}.html"), media_type="text/html")

    @router.get("/{id}/results.csv", response_class=Response)
    def spreadsheet(id: str, count: _Count = 24) -> Response:
        text = exports.as_csv(gallery.resume(id, **roles).summary(count))
        return Response(text, headers=download(f"ravel-{id[:6]}.csv"), media_type="text/csv")

    return router


def download(name: str) -> dict[str, str]:
    """Return the header that offers a download. `name` is Ravel's own, never a user's text."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}


def _view(search: Search, count: int, fold: bool, status: int = 200) -> Response:
    record = search.record
    told = ("round", "question", "suggestions", "understood", "left_out", "hints", "candidates")
    view = {
        "id": record.id,
        "revision": record.revision,
        "description": record.description,
        "has_example": record.example is not None,
        "turns": [{"question": t.question, "answer": t.answer} for t in search.dialogue.turns],
        "can_undo": bool(record.steps),
        **{name: getattr(search, name) for name in told},
        "sought": search.sought,
        "found": search.match and search.match.as_json(),
        "filters": record.filters,
        "liked": [item.id for item in search.liked],
        "rejected": [item.id for item in search.rejected],
        "results": [result.as_json() for result in search.results(count, fold=fold)],
    }
    return Json(view, status)
