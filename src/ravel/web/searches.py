"""The routes of searches. Each request reads its search from the index, and writes it back."""

import base64
import hashlib
import tempfile
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any
from weakref import WeakValueDictionary

from fastapi import APIRouter, Depends, Header, Query, Request, Response

from ravel.errors import RavelError
from ravel.index.catalog import Item, NotFound
from ravel.media.pictures import UnreadablePicture
from ravel.reading.pointing import pointed_at
from ravel.search import Gallery, Search, exports
from ravel.search.filters import Filters
from ravel.search.replies import MAX_TEXT, folded
from ravel.search.saved import MAX_SAVED, SavedSearch, new_id
from ravel.web import schema
from ravel.web.schema import Json

MAX_RESULTS = 600
MAX_CHOSEN = 200  # items in one export
_REMEMBERED = 32  # requests of one search, whose repeats are recognised

_Count = Annotated[int, Query(ge=1, le=MAX_RESULTS, description="How many results to give.")]
_Fold = Annotated[bool, Query(description="Whether copies and bursts are one result.")]
_Chosen = Annotated[
    list[str] | None,
    Query(alias="id", max_length=MAX_CHOSEN, description="Export only these items."),
]


async def _request_digest(
    request: Request,
    idempotency_key: Annotated[
        str | None, Header(max_length=200, description="Any text. A repeat with it acts once.")
    ] = None,
) -> str | None:
    """Identify a request by its key, route and body, in the form of a search's id."""
    if not idempotency_key:
        return None
    route = ascii((idempotency_key, request.method, request.url.path)).encode()
    return hashlib.sha256(route + await request.body()).hexdigest()[:24]


_Once = Annotated[str | None, Depends(_request_digest)]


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

    def changed(
        id: str, change: Callable[[Search], None], once: str | None, revision: int | None = None
    ) -> Search:
        with lock_of(id):
            search = gallery.resume(id, **roles)
            if once in search.record.requests:
                return search
            if revision not in (None, search.record.revision):
                raise Stale("this search has moved on, perhaps in another tab")
            change(search)
            if once:
                requests = (*search.record.requests, once)[-_REMEMBERED:]
                search.record = search.record.model_copy(update={"requests": requests})
            search.save()
        return search

    def started(asked: schema.NewSearch, id: str) -> Search:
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
        name = asked.example_name if example else None
        search.record = search.record.model_copy(update={"id": id, "example_name": name})
        search.save()
        return search

    @router.post("", response_model=schema.SearchView, status_code=201)
    def start(
        asked: schema.NewSearch, once: _Once, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """Start a search from words, from a picture, or from both."""
        with lock_of(id := once or new_id()):
            search = None
            with suppress(NotFound):
                search = gallery.resume(id, **roles)
            return _view(search or started(asked, id), count, fold, 201)

    @router.get("", response_model=list[SavedSearch])
    def latest(
        count: Annotated[int, Query(ge=1, le=MAX_RESULTS)] = 50,
        offset: Annotated[int, Query(ge=0, le=MAX_SAVED)] = 0,
        text: Annotated[str, Query(max_length=200, description="Words that each must have.")] = "",
    ) -> Response:
        """List the saved searches, those that were changed last first."""
        return Json(gallery.searches(count, offset=offset, text=text))

    @router.get("/{id}", response_model=schema.SearchView)
    def read(id: str, count: _Count = 24, fold: _Fold = True) -> Response:
        return _view(gallery.resume(id, **roles), count, fold)

    @router.delete("/{id}", status_code=204)
    def delete(id: str) -> None:
        """Delete a search. For ten minutes, `restore` brings it back."""
        with lock_of(id):
            gallery.saved.set_aside(id)

    @router.post("/{id}/restore", status_code=204)
    def restore(id: str) -> None:
        with lock_of(id):
            gallery.saved.restore(id)

    @router.post("/{id}/answers", response_model=schema.SearchView)
    def answer(
        id: str, told: schema.Answer, once: _Once, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """Answer the question, or add a detail where there is none.

        A number in the text counts among `shown`, or else the results that `count` and `fold` give.
        """

        def tell(search: Search) -> None:
            shown: Sequence[Item] = (results := search.results(count, fold=fold))
            if told.shown is not None and pointed_at(search.question or "", told.text[:MAX_TEXT]):
                now = {result.id: result for result in results}
                shown = [now.get(item) or gallery.item(item) for item in told.shown]
            search.answer(told.text, shown=shown)

        return _view(changed(id, tell, once, told.revision), count, fold)

    @router.post("/{id}/choices", response_model=schema.SearchView)
    def choose(
        id: str, told: schema.Choice, once: _Once, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """Answer a question about pictures with one of its `choices`, or with null for none."""
        return _view(changed(id, lambda s: s.choose(told.item), once, told.revision), count, fold)

    @router.put("/{id}/sought", response_model=schema.SearchView)
    def seek(
        id: str, told: schema.Sought, once: _Once, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """Say who or what is sought."""
        return _view(changed(id, lambda s: s.seek(told.sought), once, told.revision), count, fold)

    @router.put("/{id}/found", response_model=schema.SearchView)
    def found(
        id: str, told: schema.Found, once: _Once, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """End the search with an item."""
        return _view(changed(id, lambda s: s.found(told.item), once, told.revision), count, fold)

    @router.post("/{id}/edits", response_model=schema.SearchView)
    def edit(
        id: str, told: schema.Edit, once: _Once, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        """Remove or replace a fact that was understood."""
        search = changed(id, lambda s: s.edit(told.fact, told.text), once, told.revision)
        return _view(search, count, fold)

    @router.post("/{id}/undo", response_model=schema.SearchView)
    def undo(
        id: str,
        once: _Once,
        told: schema.Change | None = None,
        count: _Count = 24,
        fold: _Fold = True,
    ) -> Response:
        """Take back the latest answer, edit or mark."""
        return _view(changed(id, Search.undo, once, told.revision if told else None), count, fold)

    @router.put("/{id}/marks/{item}", response_model=schema.SearchView)
    def mark(
        id: str,
        item: str,
        told: schema.NewMark,
        once: _Once,
        count: _Count = 24,
        fold: _Fold = True,
    ) -> Response:
        """Mark an item: `like` is "more like this", `reject` is "not this", and null unmarks.

        What `count` and `fold` fold into a rejected result goes with it.
        """

        def act(search: Search) -> None:
            if told.mark == "like":
                search.like(item, told.part)
            elif told.mark:
                search.reject(folded(item, search.results(count, fold=fold)))
            else:
                search.unmark(item)

        return _view(changed(id, act, once), count, fold)

    @router.get("/{id}/around", response_model=schema.SurroundingsView)
    def around(
        id: str, item: str | None = None, count: Annotated[int, Query(ge=1, le=50)] = 3
    ) -> Response:
        """List what was taken just before and after an item, by default the one that was found."""
        sides = vars(gallery.resume(id, **roles).around(item, count))
        return Json({side: [one.as_json() for one in items] for side, items in sides.items()})

    @router.get("/{id}/why/{item}", response_model=schema.ExplanationView)
    def why(id: str, item: str) -> Response:
        """Say which of the facts that were understood an item fits, and which it does not."""
        return Json(gallery.resume(id, **roles).why(item))

    @router.put("/{id}/filters", response_model=schema.SearchView)
    def narrow(
        id: str, filters: Filters, once: _Once, count: _Count = 24, fold: _Fold = True
    ) -> Response:
        return _view(changed(id, lambda search: search.use_filters(filters), once), count, fold)

    @router.delete("/{id}/filters/time", response_model=schema.SearchView)
    def drop_time(id: str, once: _Once, count: _Count = 24, fold: _Fold = True) -> Response:
        """Remove the time limit, and keep the other filters."""
        return _view(changed(id, Search.drop_time, once), count, fold)

    @router.get("/{id}/example", response_class=Response)
    def example(id: str) -> Response:
        """Return the picture that the search began with, as a JPEG."""
        if (picture := gallery.saved.read(id).example) is None:
            raise NotFound("this search has no example")
        return Response(base64.b64decode(picture), media_type="image/jpeg")

    @router.get("/{id}/report.html", response_class=Response)
    def report(id: str, count: _Count = 24, ids: _Chosen = None) -> Response:
        text = exports.as_html(gallery.resume(id, **roles).summary(count, items=ids), gallery.media)
        return Response(text, headers=download(f"ravel-{id[:6]}.html"), media_type="text/html")

    @router.get("/{id}/results.csv", response_class=Response)
    def spreadsheet(id: str, count: _Count = 24, ids: _Chosen = None) -> Response:
        text = exports.as_csv(gallery.resume(id, **roles).summary(count, items=ids))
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
        "turns": [{"question": t.question, "answer": t.answer} for t in search.turns],
        "can_undo": bool(record.steps),
        **{name: getattr(search, name) for name in told},
        "sought": search.sought,
        "found": search.match and search.match.as_json(),
        "nothing_fits": search.nothing_fits,
        "question_kind": search.question_kind,
        "choices": [item.as_json() for item in search.choices],
        "filters": record.filters,
        "liked": [item.id for item in search.liked],
        "rejected": [item.id for item in search.rejected],
        "results": [result.as_json() for result in search.results(count, fold=fold)],
    }
    return Json(view, status)
