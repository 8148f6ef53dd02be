"""Pictures as evidence: an example, `more like this` and `not this`. It adds to any ranker."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ravel.dialogue import Floats

TOWARDS, AWAY = 1.25, 0.5  # in standard deviations of the ranker's scores, for a cosine of 1


class Likeness:
    """Cosines are taken about the gallery's centre: what all its pictures share says nothing."""

    def __init__(self, vectors: Floats, centre: Floats) -> None:
        self._vectors, self._centre = vectors, centre

    def evidence(
        self, liked: Sequence[tuple[Floats, Floats]], rejected: Sequence[Floats]
    ) -> Floats:
        """[N]. Each liked vector comes with those that were on show beside it, [K, D].

        They fit the words as well as it does, so it is what sets it apart from them that counts.
        Marks repeat each other in part, so their sum grows as the root of their number.
        """
        query = np.zeros_like(self._centre)
        for vector, beside in liked:
            usual = self._unit(beside).mean(axis=0) if len(beside) else 0
            query += TOWARDS / len(liked) ** 0.5 * (self._unit(vector) - usual)
        for vector in rejected:
            query -= AWAY / len(rejected) ** 0.5 * self._unit(vector)
        products = self._vectors @ query - self._centre @ query
        return np.asarray(products / self._lengths, np.float32)

    def _unit(self, vectors: Floats) -> Floats:
        centred = vectors - self._centre
        unit: Floats = centred / np.linalg.norm(centred, axis=-1, keepdims=True).clip(1e-3)
        return unit

    @cached_property
    def _lengths(self) -> Floats:
        squares = 1 - 2 * self._vectors @ self._centre + self._centre @ self._centre
        lengths: Floats = np.sqrt(squares.clip(1e-6))
        return lengths


def with_feedback(scores: Floats, evidence: Floats) -> Floats:
    """Each ranker has its own scale. With no words to go by, the pictures decide alone."""
    spread = np.std(scores, where=np.isfinite(scores)) or 1
    return scores + np.float32(spread) * evidence
