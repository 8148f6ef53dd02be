"""The estimators of appendix A. Each gives None where it is undefined, as for constant labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats


class Correlation(NamedTuple):
    value: float
    p: float


def spearman(labels: Sequence[float], gains: Sequence[float]) -> Correlation | None:
    """Eq. 10: compute the correlation of ranks, with tied values at their average rank."""
    if not _vary(labels, gains):
        return None
    return Correlation(*map(float, stats.spearmanr(labels, gains)))


def point_biserial(labels: Sequence[float], improved: Sequence[bool]) -> Correlation | None:
    """Eq. 11: correlate the labels with whether the rank improved.

    It uses the population's standard deviation, which the equation's n^2 presumes.
    """
    if not _vary(labels, improved):
        return None
    return Correlation(*map(float, stats.pointbiserialr(improved, np.asarray(labels, float))))


def cohens_kappa(first: Sequence[bool], second: Sequence[bool]) -> float | None:
    """Eq. 12: measure two raters' agreement beyond chance.

    It is None if either always says the same, since it would be 0 whatever the other said.
    """
    if not _vary(first, second):
        return None
    a, b = np.mean(first), np.mean(second)
    observed, chance = np.mean(np.equal(first, second)), a * b + (1 - a) * (1 - b)
    return float((observed - chance) / (1 - chance))


def mean(values: Sequence[float]) -> float | None:
    """Return the mean, or None if there are no values."""
    return float(np.mean(values)) if len(values) else None


def _vary(*series: Sequence[float]) -> bool:
    return all(len(values) > 2 and len(set(values)) > 1 for values in series)
