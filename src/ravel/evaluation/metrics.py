"""The paper's metrics (section 5.1), with intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ravel.dialogue import Floats

RESAMPLES = 2000

Doubles = NDArray[np.float64]


@dataclass(frozen=True)
class RankMetrics:
    """One ranking's best rank of the target, average precision and inverse negative penalty."""

    rank: int
    ap: float
    inp: float


def rank_metrics(scores: Floats, positive: NDArray[np.bool_]) -> RankMetrics:
    """Measure where `scores` rank the `positive` items, which are the target's pictures.

    A tie goes against the target: each of its pictures follows all others of equal score.
    """
    found = np.sort(scores[positive])[::-1]
    ahead = (scores[~positive] >= found[:, None]).sum(axis=1)
    hits = np.arange(1, len(found) + 1)
    places = ahead + hits
    return RankMetrics(
        int(places[0]), float((hits / places).mean()), float(len(found) / places[-1])
    )


def best_log_rank_integral(ranks: ArrayLike) -> Doubles:
    """Compute each query's BRI (Lee et al., 2024). [queries, rounds + 1] -> [queries].

    Lower is better.
    """
    best = np.log(np.minimum.accumulate(np.asarray(ranks, np.float64), axis=-1))
    integral: Doubles = ((best[..., :-1] + best[..., 1:]) / 2).mean(axis=-1)
    return integral


def per_query(ranks: ArrayLike, ap: ArrayLike, inp: ArrayLike) -> dict[str, Doubles]:
    """Compute each metric in percent for each query and round. -> [queries, rounds + 1].

    `hits10` is ChatIR's Hits@10: whether the target has been in the top ten in any round so far.
    """
    rank = np.asarray(ranks)
    return {
        **{f"r{k}": 100.0 * (rank <= k) for k in (1, 5, 10)},
        "map": 100.0 * np.asarray(ap),
        "minp": 100.0 * np.asarray(inp),
        "hits10": 100.0 * (np.minimum.accumulate(rank, axis=-1) <= 10),
    }


def interval(values: Doubles, identities: Sequence[str]) -> Doubles:
    """Compute the 95% bootstrap interval of the mean. [queries, ...] -> [2, ...].

    Identities are resampled, not queries: the queries of one person rise and fall together. For a
    paired interval, pass the differences.
    """
    _, cluster, sizes = np.unique(identities, return_inverse=True, return_counts=True)
    sums = np.zeros((len(sizes), values[0].size))
    np.add.at(sums, cluster, values.reshape(len(values), -1))
    rng, means = np.random.default_rng(0), []
    for _ in range(RESAMPLES // 100):
        drawn = rng.multinomial(len(sizes), np.full(len(sizes), 1 / len(sizes)), 100)
        means.append(drawn @ sums / (drawn @ sizes)[:, None])
    return np.percentile(np.concatenate(means), [2.5, 97.5], axis=0).reshape(2, *values.shape[1:])
