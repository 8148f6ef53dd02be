"""Writing a diagnosis as one self-contained HTML page, with its figures also saved as PDF."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from matplotlib import rc_context
from matplotlib.figure import Figure

from ravel.diagnosis import figures, tables
from ravel.diagnosis.cases import Case
from ravel.diagnosis.thumbnails import thumbnail
from ravel.files import replacing, write_whole


def write_report(
    out: Path, folder: Path, numbers: Mapping[str, Any], cases: Sequence[Case]
) -> Path:
    """Write the page into `out` and the figures into `folder`, and return the page's path."""
    runs = numbers["runs"]
    reliances, values = (
        {n: r[part] for n, r in runs.items() if r[part]} for part in ("reliance", "value")
    )
    groups = {
        group: {name: run["behaviour"][group] for name, run in runs.items()}
        for group in next(iter(runs.values()))["behaviour"]
    }
    for stale in folder.glob("figure-*.pdf"):
        stale.unlink()

    def saved(name: str, figure: Figure) -> str:
        with replacing(folder / f"figure-{name}.pdf") as file:
            figure.savefig(file, format="pdf")
        figure.savefig(png := io.BytesIO(), format="png", dpi=150)
        return base64.b64encode(png.getvalue()).decode()

    paths = (
        path
        for case in cases
        for episode in case.episodes
        for shown in ([episode.image], *episode.candidates)
        for path in shown
    )
    pictures = {path: number for number, path in enumerate(dict.fromkeys(paths))}
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("ravel.diagnosis", ""), autoescape=True
    )
    with rc_context(figures.STYLE):
        page = templates.get_template("report.html").render(
            **numbers,
            reliances=reliances,
            values=values,
            groups=groups,
            cases=cases,
            pictures=pictures,
            jpeg=lambda path: base64.b64encode(thumbnail(path) or b"").decode(),
            saved=saved,
            figures=figures,
            tables=tables,
        )
    write_whole(out / "diagnosis.html", page.encode(errors="replace").decode())
    return out / "diagnosis.html"
