"""A search as a report that needs no other file, or as a spreadsheet."""

import base64
import csv
import io
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import jinja2

from ravel.errors import RavelError, error_context
from ravel.escaping import as_cell, printable
from ravel.files import write_whole
from ravel.index.catalog import Item

if TYPE_CHECKING:
    from ravel.search.search import Search

_SCENE_SIDE = 640
_COLUMNS = ["rank", "path", "marked", "taken", "time", "start", "end"]
_COLUMNS += ["left", "top", "right", "bottom", "id"]


def clock(seconds: float) -> str:
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}".removeprefix("0:")


def as_csv(search: "Search", count: int) -> str:
    """Items that are folded together share a rank. The mark at the start is for Excel."""
    text, liked = io.StringIO("\ufeff"), {item.id for item in search.liked}
    text.seek(0, io.SEEK_END)
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for rank, result in enumerate(search.results(count, fold=True), 1):
        for one in (result, *result.similar):
            mark = "more like this" if one.id in liked else ""
            times, box = (one.taken, one.time, one.start, one.end), one.box or [None] * 4
            writer.writerow([rank, as_cell(one.path), mark, *times, *box, one.id])
    return text.getvalue()


def as_html(search: "Search", count: int) -> str:
    def embedded(read: Callable[[Item], bytes], item: Item) -> str | None:
        with suppress(RavelError):
            return base64.b64encode(read(item)).decode()
        return None

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ravel.search", ""), autoescape=True, finalize=printable
    )
    return templates.get_template("report.html").render(
        search=search,
        results=search.results(count, fold=True),
        liked={item.id for item in search.liked},
        thumbnail=partial(embedded, search.media.thumbnail),
        scene=partial(embedded, partial(search.media.scene, side=_SCENE_SIDE)),
        clock=clock,
        now=datetime.now(),
    )


FORMATS = {".html": as_html, ".csv": as_csv}


def check_destination(file: Path) -> None:
    if file.suffix.lower() not in FORMATS:
        raise RavelError(f"{file}: the name of an export ends in .html or .csv")
    if file.exists():
        raise RavelError(f"{file} exists already: choose another name")
    if not file.parent.is_dir():
        raise RavelError(f"{file}: there is no folder {file.parent}")


def export(search: "Search", file: Path, count: int) -> None:
    check_destination(file)
    text = FORMATS[file.suffix.lower()](search, count)
    with error_context(file):
        write_whole(file, text)
