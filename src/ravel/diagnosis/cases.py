"""Choosing the dialogues with the largest gains and losses in rank (Figures 7 and 8)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from ravel.evaluation.runs import Episode, Run

EACH_WAY = 15


@dataclass(frozen=True)
class Case:
    """One query's episode in each run.

    `gain` is the fall in log rank from the first run's end to the second's, or with one run, from
    its start to its end.
    """

    episodes: tuple[Episode, ...]
    gain: float


def shared_queries(runs: Sequence[Run]) -> list[tuple[Episode, ...]]:
    """Pair up the runs' episodes for each query that all of them have."""
    by_key = [{episode.key: episode for episode in run.episodes} for run in runs]
    keys = [key for key in by_key[0] if key in by_key[-1]]
    return [tuple(episodes[key] for episodes in by_key) for key in keys]


def extreme_cases(queries: Sequence[tuple[Episode, ...]]) -> list[Case]:
    """Pick the queries with the largest gains and the largest losses, sorted by gain."""
    cases = []
    for episodes in queries:
        baseline = episodes[0].ranks[-1 if len(episodes) > 1 else 0]
        cases.append(Case(episodes, math.log(baseline / episodes[-1].ranks[-1])))
    cases.sort(key=lambda case: -case.gain)
    return cases[:EACH_WAY] + cases[EACH_WAY:][-EACH_WAY:]
