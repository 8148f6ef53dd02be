"""`Which of these is closest?`: choosing the pictures to show, and weighing the answer.

A person is taken to pick a picture with odds that grow with its likeness to the one sought, or
`none of these` if none is much like it (Luce's choice rule).
"""

from typing import NamedTuple

import numpy as np

from ravel.dialogue import Floats
from ravel.models.encoders.regions import PHRASES, REGION_ARRAY
from ravel.ranking.grounding import GalleryStatistics, softmax, with_noise
from ravel.ranking.regions import Pictures

CHOICES = 6
POOL = 128  # the best candidates, which the choices are to split
SHARPNESS = 5.0  # log-odds of a pick, for each unit of likeness
NONE_LIKENESS = 0.4  # at which a picture is as likely an answer as `none of these`
PASSED_OVER = 4.0  # log-odds against a picture that was shown and not picked
_SAME = 0.95  # the likeness of copies
_WHOLE = 0.4  # the whole picture's share of the likeness of two people
_FLATNESS = 4  # belief in the candidate at rank r falls as 1 / (r + _FLATNESS)


class Pick(NamedTuple):
    """The ids of the pictures that were shown, and of the one that was chosen, if any."""

    shown: tuple[str, ...]
    chosen: str | None


class Likeness:
    """Compares pictures by cosines about the gallery's centre, and people by their regions too."""

    def __init__(self, gallery: GalleryStatistics) -> None:
        self._gallery = gallery

    def between(self, examples: Pictures, items: Pictures) -> Floats:
        """Compute each example's likeness to each item. -> [E, N]."""
        first, second = (unit(one.vectors - self._gallery.centre) for one in (examples, items))
        return self.combine(first @ second.T, examples, items)

    def combine(self, whole: Floats, examples: Pictures, items: Pictures) -> Floats:
        """Mix the regions' cosines into those of the `whole` pictures [E, N], for people."""
        if not (items.has_regions and (people := examples.arrays[REGION_ARRAY].any(axis=1)).any()):
            return whole
        regions = sum(self._whitened(examples, r) @ self._whitened(items, r).T for r in PHRASES)
        mixed = _WHOLE * whole + (1 - _WHOLE) * regions / len(PHRASES)
        return np.where(people[:, None], mixed, whole)

    def _whitened(self, pictures: Pictures, region: str) -> Floats:
        gallery = self._gallery.pictures
        root = np.linalg.cholesky(gallery.space.metric(region).astype(np.float64))
        return unit((pictures.region(region) - gallery.mean(region)) @ root.astype(np.float32))


def unit(vectors: Floats) -> Floats:
    """Scale each row to length 1. One that is all but zero stays small."""
    lengths = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return np.asarray(vectors / lengths.clip(1e-3), np.float32)


def belief_by_rank(count: int) -> Floats:
    """Spread belief over the best candidates by rank, since no ranker's scores are calibrated."""
    belief = np.reciprocal(np.arange(count, dtype=np.float32) + _FLATNESS)
    return np.asarray(belief / belief.sum(), np.float32)


def choose_pictures(likeness: Floats, to_seen: Floats) -> list[int]:
    """Choose candidates so that each likely one resembles some choice, and the choices differ.

    This is greedy facility location. `likeness` [K, K] is in rank order, and `to_seen` [S, K] is
    with the pictures that were shown before, which are not shown again.
    """
    fresh = to_seen.max(axis=0, initial=0) < _SAME
    belief = belief_by_rank(len(likeness)) * fresh
    covered, chosen = np.full(len(likeness), NONE_LIKENESS, np.float32), list[int]()
    while len(chosen) < CHOICES and fresh.any():
        chosen.append(int(np.where(fresh, np.maximum(likeness, covered) @ belief, -1).argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
        fresh &= likeness[chosen[-1]] < _SAME
        fresh[chosen[-1]] = False
    return sorted(chosen)


def log_likelihood(likeness: Floats, chosen: int | None) -> Floats:
    """Compute log P(this answer | the item is the one sought). [shown, N] -> [N]."""
    options = np.vstack([likeness, np.full_like(likeness[0], NONE_LIKENESS)])
    answer = len(likeness) if chosen is None else chosen
    heard = with_noise(softmax(SHARPNESS * options)[answer], 1 / len(options))
    passed_over = (options.max(axis=0) >= _SAME) & (options.argmax(axis=0) != answer)
    return np.asarray(np.log(heard) - PASSED_OVER * passed_over, np.float32)
