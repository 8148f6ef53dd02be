"""Rendering a comparison as HTML, and the list of all its output formats."""

import base64
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2

from ravel.evaluation import tables
from ravel.evaluation.comparison import LABELS, Comparison

_PLOTTED = ("r1", "r5", "r10", "map")


def html(comparison: Comparison) -> str:
    """Render a comparison as one self-contained page, with a plot of each metric by round."""
    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    metrics = [row.run.metrics() for row in comparison.rows]
    template: jinja2.Template = jinja2.Template(source, autoescape=True)
    return template.render(
        tables=tables.tables(comparison),
        runs=list(zip(comparison.rows, metrics, strict=True)),
        plot=base64.b64encode(_plot(comparison, metrics)).decode(),
    )


def _plot(comparison: Comparison, metrics: list[dict[str, Any]]) -> bytes:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    with rc_context({"text.parse_math": False, "svg.hashsalt": "ravel"}):
        figure = Figure(figsize=(11, 7.5), layout="constrained")
        for axes, name in zip(figure.subplots(2, 2).flat, _PLOTTED, strict=True):
            lines = []
            for number, run in enumerate(metrics):
                rounds = run["rounds"]
                steps = range(len(rounds))
                (line,) = axes.plot(
                    steps, [r[name] for r in rounds], marker="os^D"[number // 10 % 4]
                )
                low, high = zip(*(r["intervals"][name] for r in rounds), strict=True)
                axes.fill_between(steps, low, high, color=line.get_color(), alpha=0.1, linewidth=0)
                lines.append(line)
            axes.set(title=LABELS[name], xlabel="Round", ylabel="%", xticks=steps)
            axes.spines[["top", "right"]].set_visible(False)
        names = [f" {row.name}" for row in comparison.rows]  # a leading _ would hide the entry
        figure.legend(lines, names, loc="outside lower center", ncols=4, frameon=False)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


FORMATS: dict[str, tuple[str, Callable[[Comparison], str]]] = {
    "markdown": ("table.md", tables.markdown),
    "csv": ("table.csv", tables.spreadsheet),
    "latex": ("table.tex", tables.latex),
    "html": ("report.html", html),
}
