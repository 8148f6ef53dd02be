"""Ranking by marked pictures: an example, `more like this` and `not this`.

The marks give a direction in the encoder's space, and each item's cosine with it is added to any
ranker's score. Cosines are taken about the gallery's centre, since what all of its pictures share
tells none of them apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ravel.dialogue import Floats
from ravel.index.catalog import Catalog
from ravel.ranking.grounding import GalleryStatistics
from ravel.ranking.regions import Pictures

TOWARDS, AWAY = 1.25, 0.5  # in standard deviations of the ranker's scores, for a cosine of 1


@dataclass(frozen=True)
class Marks:
    """The pictures that a person has marked in one search.

    `example` is a float32 vector's bytes. Items are given by id, each liked one together with
    those that it was preferred to. `liked_in` pairs an item with the regions that were liked.
    """

    example: bytes | None = None
    liked: tuple[tuple[str, tuple[str, ...]], ...] = ()
    rejected: tuple[str, ...] = ()
    liked_in: tuple[tuple[str, tuple[str, ...]], ...] = ()

    def __bool__(self) -> bool:
        return bool(self.example or self.liked or self.rejected or self.liked_in)


class MarkScorer:
    """Adds the evidence of marks to the scores of a fixed set of items.

    `products` returns the dot products of those items' vectors with a query, [D] -> [N].
    """

    def __init__(
        self,
        catalog: Catalog,
        gallery: GalleryStatistics,
        pictures: Pictures,
        products: Callable[[Floats], Floats],
    ) -> None:
        self._catalog, self._centre, self._products = catalog, gallery.centre, products
        self._gallery, self._pictures = gallery.pictures, pictures
        self._similarities = lru_cache(maxsize=16)(self._compute_similarities)

    def rescore(self, scores: Floats, marks: Marks, gallery_scores: Floats) -> Floats:
        """Return `scores` plus the marks' term, in standard deviations of `gallery_scores`.

        Each ranker has its own scale. Where all items score alike, the marks decide alone.
        """
        if not marks:
            return scores
        weight = float(np.std(gallery_scores, where=np.isfinite(gallery_scores))) or 1
        return scores + weight * self._similarities(marks)

    def _compute_similarities(self, marks: Marks) -> Floats:
        """Project each item's unit direction from the centre onto the marks' direction. -> [N]."""
        in_regions = marks.liked_in if self._pictures.has_regions else ()
        wholes = [*marks.liked, *((id, ()) for id, _ in marks.liked_in if not in_regions)]
        liked = [
            (vector, self._vectors_of(beside))
            for id, beside in wholes
            for vector in self._vectors_of([id])
        ]
        if marks.example:
            liked.append((np.frombuffer(marks.example, np.float32), self._vectors_of([])))
        query = direction(liked, list(self._vectors_of(marks.rejected)), self._centre)
        along = self._products(query) - self._centre @ query
        similarities = along / self._distances_from_centre
        for id, regions in in_regions:
            for row in self._catalog.find_all([id]):
                example = Pictures(self._catalog.items(np.array([row])), self._gallery.space)
                for region in regions:
                    centre = self._gallery.mean(region)
                    likeness = self._pictures.likeness(region, example.region(region)[0], centre)
                    similarities += TOWARDS / len(regions) ** 0.5 * likeness
        return np.asarray(similarities, np.float32)

    @cached_property
    def _distances_from_centre(self) -> Floats:
        squares = 1 - 2 * self._products(self._centre) + self._centre @ self._centre
        distances: Floats = np.sqrt(squares.clip(1e-6))
        return distances

    def _vectors_of(self, ids: Sequence[str]) -> Floats:
        return self._catalog.vectors[self._catalog.find_all(ids)]


def direction(
    liked: Sequence[tuple[Floats, Floats]], rejected: Sequence[Floats], centre: Floats
) -> Floats:
    """Combine liked and rejected vectors into one query direction. -> [D].

    Each liked vector comes with those that were shown beside it. They fit the words as well as it
    does, so what counts is how it differs from them. Marks repeat each other in part, so their
    sum grows as the square root of their number.
    """

    def unit(vectors: Floats) -> Floats:
        lengths = np.linalg.norm(vectors - centre, axis=-1, keepdims=True)
        return np.asarray((vectors - centre) / lengths.clip(1e-3), np.float32)

    query = np.zeros_like(centre)
    for vector, beside in liked:
        usual = unit(beside).mean(axis=0) if len(beside) else 0
        query += TOWARDS / len(liked) ** 0.5 * (unit(vector) - usual)
    for vector in rejected:
        query -= AWAY / len(rejected) ** 0.5 * unit(vector)
    return query
