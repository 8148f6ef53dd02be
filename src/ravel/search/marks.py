"""Ranking by marked pictures: an example, `more like this`, `not this` and picks.

The marks give a direction in the encoder's space, and each item's cosine with it is added to any
ranker's score. Cosines are taken about the gallery's centre, since what all of its pictures share
tells none of them apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ravel.caching import cache_method
from ravel.dialogue import Floats
from ravel.index.catalog import Catalog
from ravel.ranking.grounding import GalleryStatistics
from ravel.ranking.regions import Pictures
from ravel.search.picture_questions import Likeness, Pick, log_likelihood, unit
from ravel.search.saved import SearchRecord

TOWARDS, AWAY = 1.25, 0.5  # in standard deviations of the ranker's scores, for a cosine of 1
PICKS = 0.25  # in the same units, for each unit of the log-likelihood of a pick


@dataclass(frozen=True)
class Marks:
    """The pictures that a person has marked in one search.

    `example` is a float32 vector's bytes. Items are given by id, each liked one together with
    those that it was preferred to. `liked_in` pairs an item with the regions that were liked.
    `copies` are those of `rejected` that were only folded into another, and are no more evidence.
    """

    example: bytes | None = None
    liked: tuple[tuple[str, tuple[str, ...]], ...] = ()
    rejected: tuple[str, ...] = ()
    liked_in: tuple[tuple[str, tuple[str, ...]], ...] = ()
    copies: frozenset[str] = frozenset()
    picks: tuple[Pick, ...] = ()

    @classmethod
    def of(cls, record: SearchRecord, example: bytes | None) -> "Marks":
        """Gather the marks that a search's steps have left."""
        likes, rejects = record.marks("like").values(), record.marks("reject")
        return cls(
            example,
            tuple((step.about, step.beside) for step in likes if not step.regions),
            tuple(rejects),
            tuple((step.about, step.regions) for step in likes if step.regions),
            frozenset(id for id, step in rejects.items() if id != step.about),
            tuple(Pick(s.choices, s.about or None) for s in record.steps if s.kind == "choose"),
        )

    def __bool__(self) -> bool:
        return bool(self.example or self.liked or self.rejected or self.liked_in or self.picks)


class MarkScorer:
    """Adds the evidence of marks to the scores of a fixed set of items."""

    def __init__(self, catalog: Catalog, gallery: GalleryStatistics, pictures: Pictures) -> None:
        self._catalog, self._centre, self._products = catalog, gallery.centre, pictures.vectors.dot
        self._gallery, self._pictures = gallery.pictures, pictures
        self._likeness = Likeness(gallery)
        self._similarities = cache_method(self._compute_similarities, 16)
        self._pick_evidence = cache_method(self._compute_pick_evidence, 16)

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
        rejected = self._vectors_of([id for id in marks.rejected if id not in marks.copies])
        query = direction(liked, list(rejected), self._centre)
        along = self._products(query) - self._centre @ query
        similarities = along / self._distances_from_centre
        for id, regions in in_regions:
            for row in self._catalog.find_all([id]):
                example = Pictures(self._catalog.items(np.array([row])), self._gallery.space)
                for region in regions:
                    centre = self._gallery.mean(region)
                    likeness = self._pictures.likeness(region, example.region(region)[0], centre)
                    similarities += TOWARDS / len(regions) ** 0.5 * likeness
        for pick in marks.picks:
            similarities += PICKS * self._pick_evidence(pick)
        return np.asarray(similarities, np.float32)

    def _compute_pick_evidence(self, pick: Pick) -> Floats | float:
        """Compute the log-likelihood of a pick, given that each item is the one sought. -> [N]."""
        shown = [id for id in pick.shown if self._catalog.find(id) is not None]
        if not shown or pick.chosen not in (None, *shown):
            return 0.0
        rows, places = np.unique(self._catalog.find_all(shown), return_inverse=True)
        examples = Pictures(self._catalog.items(rows), self._gallery.space)
        directions = unit(examples.vectors - self._centre)
        whole = np.stack([self._products(d) - self._centre @ d for d in directions])
        likeness = self._likeness.combine(
            whole / self._distances_from_centre, examples, self._pictures
        )
        return log_likelihood(likeness[places], shown.index(pick.chosen) if pick.chosen else None)

    @cached_property
    def _distances_from_centre(self) -> Floats:
        squares = 1 - 2 * self._products(self._centre) + self._centre @ self._centre
        distances: Floats = np.sqrt(squares.clip(1e-6))
        return distances

    def _vectors_of(self, ids: Sequence[str]) -> Floats:
        return self._catalog.vectors(self._catalog.find_all(ids))


def direction(
    liked: Sequence[tuple[Floats, Floats]], rejected: Sequence[Floats], centre: Floats
) -> Floats:
    """Combine liked and rejected vectors into one query direction. -> [D].

    Each liked vector comes with those that were shown beside it. They fit the words as well as it
    does, so what counts is how it differs from them. Marks repeat each other in part, so their
    sum grows as the square root of their number.
    """
    query = np.zeros_like(centre)
    for vector, beside in liked:
        usual = unit(beside - centre).mean(axis=0) if len(beside) else 0
        query += TOWARDS / len(liked) ** 0.5 * (unit(vector - centre) - usual)
    for vector in rejected:
        query -= AWAY / len(rejected) ** 0.5 * unit(vector - centre)
    return query
