"""Formatting results as Markdown, CSV and LaTeX, with runs' names escaped in each."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from typing import Any

from ravel.escaping import as_cell, printable
from ravel.evaluation.comparison import LABELS, Comparison

_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]


def tables(comparison: Comparison) -> list[Table]:
    """Build the table of means and, for several runs, those of their differences and settings."""
    columns, (first, *others) = comparison.columns, comparison.rows
    header = ["Run", "Queries", *(column.label for column in columns)]
    means = [
        [row.name, str(len(row.run.episodes))]
        + [f"{e.mean:.{c.digits}f}" for c, e in zip(columns, row.estimates, strict=True)]
        for row in comparison.rows
    ]
    differences = [
        [row.name, str(row.paired)]
        + [
            "{0:+.{3}f} [{1:+.{3}f}, {2:+.{3}f}]".format(*astuple(e), c.digits)
            for c, e in zip(columns, row.differences, strict=True)
        ]
        for row in others
    ]
    title = f"Difference from {first.name} on the same queries, with paired 95% intervals"
    result = Table("Retrieval in percent; for BRI, lower is better", header, means)
    paired = [Table(title, header, differences)] if others else []
    return [result, *paired, *_settings(comparison)]


def _settings(comparison: Comparison) -> list[Table]:
    """Build the table of the settings in which the runs differ, if they do."""
    choices = [row.run.choices for row in comparison.rows]
    rows = [
        [name, *("" if each.get(name) is None else str(each[name]) for each in choices)]
        for name in dict.fromkeys(name for each in choices for name in each)
    ]
    header = ["Setting", *(row.name for row in comparison.rows)]
    differing = [row for row in rows if len({*row[1:]}) > 1]
    return [Table("Settings that differ", header, differing)] if differing else []


def markdown(comparison: Comparison) -> str:
    return "\n".join(map(as_markdown, tables(comparison)))


def latex(comparison: Comparison) -> str:
    """Format a comparison as LaTeX, which needs the booktabs and graphicx packages."""

    def escape(text: str) -> str:
        return re.sub(r"[\\~^&%$#_{}]", lambda m: _LATEX.get(m[0], f"\\{m[0]}"), printable(text))

    def line(cells: Sequence[str]) -> str:
        return "{}" + " & ".join(map(escape, cells)) + r" \\"  # or a leading [ is an argument

    lines = []
    for table in tables(comparison):
        lines += [r"\begin{table}", r"\centering", rf"\caption{{{escape(table.title)}}}"]
        lines += [
            r"\resizebox{\linewidth}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * len(table.header[1:])}}}",
        ]
        lines += [r"\toprule", line(table.header), r"\midrule", *map(line, table.rows)]
        lines += [r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""]
    return "\n".join(lines)


def spreadsheet(comparison: Comparison) -> str:
    """Format a comparison as CSV, with a row for each run and a cell for each number."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    parts = ("", " low", " high", " difference", " difference low", " difference high")
    labels = [column.label + part for part in parts for column in comparison.columns]
    writer.writerow(["Run", "Queries", *labels])
    for row in comparison.rows:
        groups = [*zip(*map(astuple, row.estimates), strict=True)]
        groups += zip(*map(astuple, row.differences), strict=True)
        numbers = [f"{number:.4f}" for group in groups for number in group]
        name = as_cell(row.name)
        writer.writerow(
            [name, len(row.run.episodes), *numbers, *[""] * (len(labels) - len(numbers))]
        )
    return text.getvalue()


def summary(metrics: dict[str, Any]) -> str:
    """Format one run's metrics as a Markdown table, round by round."""
    names = [name for name in LABELS if name != "bri"]
    rows = [
        [str(t)] + ["{:.1f} [{:.1f}, {:.1f}]".format(r[n], *r["intervals"][n]) for n in names]
        for t, r in enumerate(metrics["rounds"])
    ]
    title = f"{metrics['queries']:,} queries, in percent with 95% intervals"
    return (
        as_markdown(Table(title, ["Round", *(LABELS[name] for name in names)], rows))
        + "\nBRI {:.3f} [{:.3f}, {:.3f}]. ".format(metrics["bri"], *metrics["bri_interval"])
        + "Invalid questions {invalid_rate:.1f}%, don't-know answers {dont_know_rate:.1f}%. "
        "{seconds:.0f} s, {requests:.0f} model requests, ${dollars:.2f}.".format(**metrics)
    )


def as_markdown(table: Table) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\|*`<]|\](?=\()|(?<![^\W_])_", r"\\\g<0>", printable(text))

    rows = [[escape(cell) for cell in row] for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    lines = ("| " + " | ".join(map(str.ljust, row, widths)) + " |\n" for row in rows)
    return f"{escape(table.title)}\n\n{''.join(lines)}"
