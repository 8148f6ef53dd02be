"""Exporting a search as a self-contained HTML report, or as CSV."""

import base64
import csv
import io
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path

import jinja2

from ravel.errors import RavelError, error_context
from ravel.escaping import as_cell, printable
from ravel.files import write_whole
from ravel.index.catalog import Item
from ravel.media.damage import clock
from ravel.search.media import Media
from ravel.search.results import SearchSummary

_SCENE_SIDE = 640
_COLUMNS = ["rank", "path", "marked", "taken", "time", "start", "end"]
_COLUMNS += ["left", "top", "right", "bottom", "id"]


def as_csv(search: SearchSummary) -> str:
    """Write the results as CSV, with a byte order mark for Excel. Folded items share a rank."""
    text = io.StringIO("\ufeff")
    text.seek(0, io.SEEK_END)
    writer = csv.writer(text)
    writer.writerow(_COLUMNS)
    for rank, result in zip(search.ranks, search.results, strict=True):
        for one in (result, *result.similar):
            mark = "more like this" if one.id in search.liked else ""
            mark = "found" if one.id == search.found else mark
            times, box = (one.taken, one.time, one.start, one.end), one.box or [None] * 4
            writer.writerow([rank, as_cell(one.path), mark, *times, *box, one.id])
    return text.getvalue()


def as_html(search: SearchSummary, media: Media) -> str:
    """Render a report with its pictures embedded."""

    def embedded(read: Callable[[Item], bytes], item: Item) -> str | None:
        with suppress(RavelError):
            return base64.b64encode(read(item)).decode()
        return None

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ravel.search", ""), autoescape=True, finalize=printable
    )
    return templates.get_template("report.html").render(
        search=search,
        thumbnail=partial(embedded, media.thumbnail),
        scene=partial(embedded, partial(media.scene, side=_SCENE_SIDE)),
        clock=clock,
        now=datetime.now(),
    )


def check_destination(file: Path) -> None:
    """Raise unless `file` is a new `.html` or `.csv` file in a folder that exists."""
    if file.suffix.lower() not in (".html", ".csv"):
        raise RavelError(f"{file}: the name of an export ends in .html or .csv")
    if file.exists():
        raise RavelError(f"{file} exists already: choose another name")
    if not file.parent.is_dir():
        raise RavelError(f"{file}: there is no folder {file.parent}")


def export(search: SearchSummary, media: Media, file: Path) -> None:
    """Write a search to a new file, in the format of its suffix."""
    check_destination(file)
    text = as_csv(search) if file.suffix.lower() == ".csv" else as_html(search, media)
    with error_context(file):
        write_whole(file, text)
