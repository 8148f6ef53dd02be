"""The dialogues in which two runs differ most, or in which one moved most (Figures 7 and 8)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ravel.evaluation.runs import Episode, Run

EACH_WAY = 15


@dataclass(frozen=True)
class Case:
    """`gain` is the fall in log rank: from the first run's end to the second's, or over one run."""

    played: tuple[Episode, ...]
    gain: float


def shared_queries(runs: Sequence[Run]) -> list[tuple[Episode, ...]]:
    by_key = [{played.key: played for played in run.played} for run in runs]
    keys = [key for key in by_key[0] if key in by_key[-1]]
    return [tuple(played[key] for played in by_key) for key in keys]


def extreme_cases(queries: Sequence[tuple[Episode, ...]]) -> list[Case]:
    """The largest gains and the largest losses, in order from the one to the other."""
    cases = [
        Case(played, math.log(played[0].ranks[-1 if played[1:] else 0] / played[-1].ranks[-1]))
        for played in queries
    ]
    cases.sort(key=lambda case: -case.gain)
    return cases[:EACH_WAY] + cases[EACH_WAY:][-EACH_WAY:]
