"""Formatting a diagnosis's numbers as the paper's tables."""

from collections.abc import Mapping
from typing import Any

from ravel.diagnosis.judge import DISCRIMINATIVE, USEFUL
from ravel.diagnosis.reliance import MEASURES
from ravel.dialogue.question_types import TYPES
from ravel.evaluation.tables import Table

UNDEFINED = "undefined"


def number(value: float | None, style: str) -> str:
    return UNDEFINED if value is None else format(value, style)


def correlation(found: Mapping[str, float] | None) -> str:
    return UNDEFINED if found is None else "{value:+.3f} (p = {p:.2g})".format(**found)


def table_5(name: str, reliance: Mapping[str, Any]) -> Table:
    """Tabulate visual reliance by round."""
    rows = [
        [label, str(row["states"])]
        + ["{mean:.4f} [{low:.4f}, {high:.4f}]".format(**row[key]) for key in MEASURES]
        for label, row in reliance["rounds"].items()
    ]
    return Table(name, ["Round", "States", *MEASURES.values()], rows)


def table_6(name: str, value: Mapping[str, Any]) -> Table:
    """Tabulate the judge's verdicts and their correlation with the gain, by round."""
    fields = {"discriminative": DISCRIMINATIVE, "useful": USEFUL}
    tests = {"Spearman": "spearman", "Point-biserial": "point_biserial"}
    header = ["Round", "States", "Improved", *(f"Judged {label}" for label in fields)]
    header += [f"{test}, {label}" for test in tests for label in fields]
    rows = [
        [label, str(row["states"]), number(row["improved"], ".1%")]
        + [number(row[field]["rate"], ".1%") for field in fields.values()]
        + [correlation(row[field][test]) for test in tests.values() for field in fields.values()]
        for label, row in value["rounds"].items()
    ]
    return Table(name, header, rows)


def question_types(name: str, behaviour: Mapping[str, Any]) -> Table:
    """Tabulate each question type's share, and its mean gain in rank and in reciprocal rank."""

    def cell(found: Mapping[str, Any]) -> str:
        gains = f"{number(found['rank_gain'], '+.1f')} · {number(found['reciprocal_gain'], '+.3f')}"
        return number(found["share"], ".0%") + (f" · {gains}" if found["answered"] else "")

    rows = [
        [label, *(cell(row[kind]) for kind in TYPES)] for label, row in behaviour["types"].items()
    ]
    return Table(name, ["Round", *TYPES], rows)
