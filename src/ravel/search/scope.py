"""Ranking the part of a catalog that a search covers, exactly or through a shortlist."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Dialogue, Floats, Items, Loop, Questioner, State
from ravel.index import approximate
from ravel.index.approximate import ShardedEmbeddings
from ravel.index.catalog import Catalog, Mask
from ravel.models.encoders.text_cache import TextVectors
from ravel.ranking.explanation import Explanation, explain
from ravel.ranking.grounding import GalleryStatistics
from ravel.reading.bank import Bank
from ravel.roles import Resources, Role
from ravel.search.filters import Filters
from ravel.search.marks import Marks, MarkScorer

SHORTLIST = 2_048  # candidates of a large gallery that are ranked exactly, at the least
SHORTLIST_SHARE = 0.004
SHORTLIST_RANKERS = ("evidence", "append")  # which are cheap, and nearly linear in an embedding
_RIDGE = 1e-4

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class RankRequest:
    """The roles of one search, and all that its person has told, marked and filtered so far."""

    ranker: Role
    questioner: Questioner
    dialogue: Dialogue
    marks: Marks
    filters: Filters


@dataclass(frozen=True, eq=False)
class Ranking:
    """A search's state, the loop that continues it, and the catalog's rows of the loop's items."""

    rows: Rows
    loop: Loop
    state: State


class Scope:
    """Ranks some rows of a catalog exactly, and holds the roles and caches that searches share."""

    def __init__(self, catalog: Catalog, rows: Rows, statistics: GalleryStatistics) -> None:
        self.catalog, self.rows = catalog, rows
        self._resources = _resources_for(statistics.items, statistics)
        self.grounding = self._resources.grounding
        self.questioner_lock = threading.Lock()  # a model, or a user's class, asks one at a time
        self._roles: dict[str, Any] = {}
        self._building = threading.Lock()
        self.allowed = lru_cache(maxsize=32)(self._allowed)
        self._mark_scorer = MarkScorer(catalog, statistics, statistics.pictures)

    def role(self, role: Role) -> Any:
        """Build a ranker or a questioner for this scope, or return the one built earlier."""
        with self._building:
            if (key := repr(role)) not in self._roles:
                self._roles[key] = role.build(self._resources)
            return self._roles[key]

    def rank(self, request: RankRequest, count: int) -> Ranking:
        """Rank the scope's items, with exact scores for the best `count` at least."""
        loop = Loop(self._resources.items, self.role(request.ranker), request.questioner)
        (state,) = loop.restore([request.dialogue], [0])
        scores = self._mark_scorer.rescore(state.scores, request.marks, state.scores)
        return Ranking(self.rows, loop, replace(state, scores=self._filtered(scores, request)))

    def explain(self, dialogue: Dialogue, ids: Sequence[str]) -> list[Explanation]:
        """Say which facts each of these items fits."""
        rows, places = np.unique(self.catalog.find_all(ids), return_inverse=True)
        resources = _resources_for(self.catalog.items(rows), self.grounding.statistics)
        explanations = explain(dialogue, resources.grounding)
        return [explanations[place] for place in places]

    def _filtered(self, scores: Floats, request: RankRequest) -> Floats:
        allowed = self.allowed(request.filters, request.marks.rejected)
        return np.where(allowed, scores, np.float32(-np.inf))

    def _allowed(self, filters: Filters, rejected: tuple[str, ...]) -> Mask:
        kept = filters.mask(self.catalog)
        kept[self.catalog.copies(rejected)] = False
        return kept[self.rows]


class LargeScope(Scope):
    """Ranks a sample of its items, estimates all others' scores from those, and ranks the best.

    The estimate is a linear regression of the sample's scores on the principal components, so one
    pass over the gallery serves any dialogue and any marks. It is made again at every step, and an
    item that starts far down can still come to the top. Questioners are built on the sample.
    """

    def __init__(
        self, catalog: Catalog, rows: Rows, texts: TextVectors, banks: Sequence[Bank]
    ) -> None:
        assert isinstance(catalog.embeddings, ShardedEmbeddings)
        sample = rows[:: max(len(rows) // approximate.SAMPLE, 1)]
        super().__init__(catalog, rows, GalleryStatistics(catalog.items(sample), texts, banks))
        self._embeddings = catalog.embeddings
        components = catalog.embeddings.components(sample)
        components -= components.mean(axis=0)
        gram = components.T @ components + _RIDGE * np.eye(components.shape[1])
        self._regression = np.linalg.inv(gram).astype(np.float32) @ components.T

    def rank(self, request: RankRequest, count: int) -> Ranking:
        loop = Loop(self._resources.items, self.role(request.ranker), request.questioner)
        (sampled,) = loop.restore([request.dialogue], [0])
        marked = self._mark_scorer.rescore(sampled.scores, request.marks, sampled.scores)
        weights = self._regression @ (marked - marked.mean())
        estimates = self._filtered(self._embeddings.products(weights)[self.rows], request)
        length = max(SHORTLIST, int(SHORTLIST_SHARE * len(self.rows)), 2 * count)
        rows = self.rows[np.sort(replace(sampled, scores=estimates).best(length))]
        items, statistics = self.catalog.items(rows), self.grounding.statistics
        if not len(rows):
            return Ranking(rows, replace(loop, items=items), replace(sampled, scores=marked[:0]))
        resources = _resources_for(items, statistics)
        loop = Loop(items, request.ranker.build(resources), request.questioner)
        (state,) = loop.restore([request.dialogue], [0])
        scorer = MarkScorer(self.catalog, statistics, resources.grounding.pictures)
        scores = scorer.rescore(state.scores, request.marks, sampled.scores)
        return Ranking(rows, loop, replace(state, scores=scores))


def open_scope(
    catalog: Catalog, rows: Rows, texts: TextVectors, banks: Sequence[Bank], ranker: Role
) -> Scope:
    """Make the scope of these rows: with a shortlist if they are many and the ranker allows it."""
    if ranker.name in SHORTLIST_RANKERS and len(rows) >= approximate.LARGE:
        return LargeScope(catalog, rows, texts, banks)
    return Scope(catalog, rows, GalleryStatistics(catalog.items(rows), texts, banks))


def _resources_for(items: Items, statistics: GalleryStatistics) -> Resources:
    return Resources(items, statistics.texts, statistics.banks, statistics)
