"""Comparing texts with the regions of items: head, upper body, legs, feet and carried things."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from ravel.caching import cache_method
from ravel.dialogue import Candidates, Floats, Items
from ravel.models.encoders.regions import COLUMNS, PHRASES, REGION_ARRAY
from ravel.models.encoders.text_cache import TextVectors

LOGIT_SCALE = 100.0  # CLIP and SigLIP both train to about this
_RIDGE = 0.01  # a region's phrases are much alike, and their small differences are partly noise


class RegionSpace:
    """Expresses any text as a blend of a region's phrases, through which that region is stored."""

    def __init__(self, texts: TextVectors) -> None:
        self._texts = texts
        self.phrases = cache(lambda region: texts.stock(PHRASES[region], keep=True))
        self.metric = cache(self._inverse_gram)

    def blend(self, region: str, texts: Sequence[str], *, keep: bool = False) -> Floats:
        """Return weights [T, K] whose product with a stored region is its cosine with each text."""
        vectors = self._texts.stock(texts, keep=keep)
        weights: Floats = vectors @ self.phrases(region).T @ self.metric(region)
        return weights

    def _inverse_gram(self, region: str) -> Floats:
        phrases = self.phrases(region).astype(np.float64)
        gram = phrases @ phrases.T + _RIDGE * np.eye(len(phrases))
        return np.asarray(np.linalg.inv(gram), np.float32)


class Pictures:
    """Some items' vectors and arrays, with what is derived from their regions.

    Where an item is not of a person, its whole vector stands for each region.
    """

    def __init__(self, items: Items | Candidates, space: RegionSpace) -> None:
        self.vectors, self.arrays, self.space = items.vectors, items.arrays, space
        self.has_regions = REGION_ARRAY in items.arrays
        self.region, self.mean = cache_method(self._region), cache_method(self._mean)
        self.log_normaliser = cache_method(self._log_normaliser)

    def _mean(self, region: str) -> Floats:
        return np.asarray(self.region(region).mean(axis=0))

    def _log_normaliser(self, region: str) -> Floats:
        return log_sum_exp(LOGIT_SCALE * self.region(region).T)

    def _region(self, name: str) -> Floats:
        """Return each item's cosines with a region's phrases. -> [N, K]."""
        stored = np.array(self.arrays[REGION_ARRAY][:, COLUMNS[name]])
        lacking = ~stored.any(axis=1)
        stored[lacking] = self.vectors[lacking] @ self.space.phrases(name).T
        return stored

    def likeness(self, region: str, example: Floats, centre: Floats) -> Floats:
        """Compute each item's cosine with an example in one region, about the gallery's centre."""
        metric, centred = self.space.metric(region), self.region(region) - centre
        direction = metric @ (example - centre)
        squares = np.einsum("nk,nk->n", centred @ metric, centred) * (
            direction @ (example - centre)
        )
        cosines: Floats = centred @ direction / np.sqrt(squares.clip(1e-12))
        return cosines


def log_sum_exp(logits: Floats) -> Floats:
    """Reduce the first axis."""
    peak = logits.max(axis=0)
    total: Floats = peak + np.log(np.exp(logits - peak).sum(axis=0))
    return total
