"""Comparing runs: the paper's Table 1, and each run's paired difference from the first."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ravel.errors import RavelError
from ravel.evaluation.metrics import Doubles, interval
from ravel.evaluation.runs import Run, read_run

LABELS = {"r1": "R@1", "r5": "R@5", "r10": "R@10", "map": "mAP", "minp": "mINP", "bri": "BRI"}
_TABLE_1 = ("r1", "r5", "r10", "map")


@dataclass(frozen=True)
class Column:
    """A metric at one round, or over all rounds if `round` is None."""

    metric: str
    round: int | None = None

    @property
    def label(self) -> str:
        return LABELS[self.metric] + ("" if self.round is None else f" round {self.round}")

    @property
    def digits(self) -> int:
        return 3 if self.metric == "bri" else 1

    def of(self, run: Run) -> Doubles:
        """Return this column's value for each query of a run."""
        values = run.values[self.metric]
        return values if self.round is None else values[:, self.round]


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval."""

    mean: float
    low: float
    high: float


@dataclass(frozen=True)
class RunSummary:
    """One run's estimate for each column of a comparison.

    `differences` are from the first run, over the `paired` queries that both have.
    """

    name: str
    run: Run
    estimates: list[Estimate]
    paired: int
    differences: list[Estimate]


@dataclass(frozen=True)
class Comparison:
    columns: list[Column]
    rows: list[RunSummary]


def compare_runs(folders: Sequence[Path]) -> Comparison:
    """Compare finished runs of the same data with the first of them."""
    runs = [read_run(folder) for folder in folders]
    first = runs[0]
    for run in runs:
        for setting, name in (("data_digest", "data set or split"), ("rounds", "number of rounds")):
            if run.settings[setting] != first.settings[setting]:
                raise RavelError(f"{run.folder} and {first.folder} differ in their {name}")
    last = first.settings["rounds"]
    shown = sorted({(last + 1) // 2, last})
    columns = [*(Column(metric, t) for t in shown for metric in _TABLE_1), Column("bri")]
    names = [folder.resolve().name for folder in folders]
    if len(set(names)) < len(names):
        names = [str(folder) for folder in folders]
    rows = [_summarise(name, run, first, columns) for name, run in zip(names, runs, strict=True)]
    return Comparison(columns, rows)


def _summarise(name: str, run: Run, first: Run, columns: list[Column]) -> RunSummary:
    identities = [episode.identity for episode in run.episodes]
    places = {episode.key: i for i, episode in enumerate(first.episodes)}
    mine = [i for i, episode in enumerate(run.episodes) if episode.key in places]
    theirs = [places[run.episodes[i].key] for i in mine]
    differences = [
        _estimate(column.of(run)[mine] - column.of(first)[theirs], [identities[i] for i in mine])
        for column in (columns if run is not first else ())
    ]
    estimates = [_estimate(column.of(run), identities) for column in columns]
    return RunSummary(name, run, estimates, len(mine), differences)


def _estimate(values: Doubles, identities: list[str]) -> Estimate:
    return Estimate(float(values.mean()), *map(float, interval(values, identities)))
