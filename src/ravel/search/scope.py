"""Ranking the part of a catalog that a search covers, exactly or through a shortlist."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Dialogue, Floats, Items, Loop, Questioner, State
from ravel.index import approximate
from ravel.index.approximate import CompactVectors
from ravel.index.catalog import Catalog, Mask
from ravel.models.encoders.text_cache import TextVectors
from ravel.ranking.evidence import EvidenceRanker
from ravel.ranking.explanation import Explanation, explain
from ravel.ranking.grounding import GOOD_FITS, GalleryStatistics
from ravel.reading.bank import Bank
from ravel.roles import Resources, Role
from ravel.search.filters import Filters
from ravel.search.marks import Marks, MarkScorer

SHORTLIST = 2_048  # candidates of a large gallery that are ranked exactly, at the least
SHORTLIST_SHARE = 0.01  # the coarse pass has no regions, so a larger gallery needs more of them
LINEAR_RANKERS = ("evidence", "append")  # which use a vector only in dot products with texts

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
        self._mark_scorer = MarkScorer(catalog, statistics, statistics.pictures, self._products)

    def role(self, role: Role) -> Any:
        """Build a ranker or a questioner for this scope, or return the one built earlier."""
        return self._build_once(role, self._resources)

    def rank(self, request: RankRequest, count: int) -> Ranking:
        """Rank the scope's items, with exact scores for the best `count` at least."""
        loop = Loop(self._resources.items, self.role(request.ranker), request.questioner)
        (state,) = loop.restore([request.dialogue], [0])
        return Ranking(self.rows, loop, self._with_marks_and_filters(state, request))

    def explain(self, dialogue: Dialogue, ids: Sequence[str]) -> list[Explanation]:
        """Say which facts each of these items fits."""
        rows, places = np.unique(self.catalog.find_all(ids), return_inverse=True)
        resources = _resources_for(self.catalog.items(rows), self.grounding.statistics)
        explanations = explain(dialogue, resources.grounding)
        return [explanations[place] for place in places]

    def _with_marks_and_filters(self, state: State, request: RankRequest) -> State:
        scores = self._mark_scorer.rescore(state.scores, request.marks, state.scores)
        allowed = self.allowed(request.filters, request.marks.rejected)
        return replace(state, scores=np.where(allowed, scores, np.float32(-np.inf)))

    def _products(self, query: Floats) -> Floats:
        return np.asarray(self._resources.items.vectors @ query)

    def _build_once(self, role: Role, resources: Resources) -> Any:
        with self._building:
            if (key := f"{role!r} {id(resources)}") not in self._roles:
                self._roles[key] = role.build(resources)
            return self._roles[key]

    def _allowed(self, filters: Filters, rejected: tuple[str, ...]) -> Mask:
        kept = filters.mask(self.catalog)
        kept[self.catalog.copies(rejected)] = False
        return kept[self.rows]


class ApproximateStatistics(GalleryStatistics):
    """The statistics of a large gallery, estimated without reading every whole vector.

    `items` is a sample of the gallery. `coarse` has the statistics of all of its items in the
    space of their principal components.
    """

    def __init__(
        self, catalog: Catalog, rows: Rows, texts: TextVectors, banks: Sequence[Bank]
    ) -> None:
        assert isinstance(catalog.vectors, CompactVectors)
        sample = catalog.items(rows[:: max(len(rows) // approximate.SAMPLE, 1)])
        super().__init__(sample, texts, banks)
        self.compact, self._rows = catalog.vectors, rows
        projected = _ProjectedTexts(texts, self.compact)
        self.coarse = GalleryStatistics(catalog.coarse_items(rows), projected, banks, self.bank_for)

    @cached_property
    def centre(self) -> Floats:
        return self.compact.expand(self.coarse.centre)

    def _measure_good_fit(self, bank: Bank) -> float:
        """Estimate the quantile as the median exact fit of the coarse top `2 * GOOD_FITS`.

        The sample's own quantile is too far off.
        """
        coarse = self.coarse.fit_of_all(bank)
        best = self._rows[coarse >= np.quantile(coarse, 1 - 2 * GOOD_FITS)]
        return float(np.median(self.fit(bank, self.compact[best])))


class LargeScope(Scope):
    """Ranks all of its items by their coarse vectors, and then the best of them exactly.

    The shortlist is drawn up again from the whole gallery at every step, so an item that starts
    far down can still come to the top. Questioners are built on a sample of the items.
    """

    def __init__(self, catalog: Catalog, rows: Rows, statistics: ApproximateStatistics) -> None:
        super().__init__(catalog, rows, statistics)
        self._statistics = statistics
        self._coarse = _resources_for(statistics.coarse.items, statistics.coarse)
        coarse = statistics.coarse.pictures
        self._mark_scorer = MarkScorer(catalog, statistics, coarse, self._products)

    def rank(self, request: RankRequest, count: int) -> Ranking:
        if isinstance(exact := self.role(request.ranker), EvidenceRanker):
            exact.encode([request.dialogue])  # one batch serves both passes
        coarse_ranker = self._build_once(request.ranker, self._coarse)
        loop = Loop(self._coarse.items, coarse_ranker, request.questioner)
        (coarse,) = loop.restore([request.dialogue], [0])
        length = max(SHORTLIST, int(SHORTLIST_SHARE * len(self.rows)), 2 * count)
        best = self._with_marks_and_filters(coarse, request).best(length)
        items = self.catalog.items(rows := self.rows[np.sort(best)])
        if not len(rows):
            return Ranking(
                rows, replace(loop, items=items), replace(coarse, scores=coarse.scores[:0])
            )
        resources = _resources_for(items, self._statistics)
        loop = Loop(items, request.ranker.build(resources), request.questioner)
        (state,) = loop.restore([request.dialogue], [0])
        pictures = resources.grounding.pictures
        scorer = MarkScorer(self.catalog, self._statistics, pictures, items.vectors.dot)
        scores = scorer.rescore(state.scores, request.marks, coarse.scores)
        return Ranking(rows, loop, replace(state, scores=scores))

    def _products(self, query: Floats) -> Floats:
        return np.asarray(self._coarse.items.vectors @ self._statistics.compact.project(query))


def open_scope(
    catalog: Catalog, rows: Rows, texts: TextVectors, banks: Sequence[Bank], ranker: Role
) -> Scope:
    """Make the scope of these rows: with a shortlist if they are many and the ranker allows it."""
    if ranker.name in LINEAR_RANKERS and len(rows) >= approximate.LARGE:
        return LargeScope(catalog, rows, ApproximateStatistics(catalog, rows, texts, banks))
    return Scope(catalog, rows, GalleryStatistics(catalog.items(rows), texts, banks))


class _ProjectedTexts(TextVectors):
    """Text vectors in the space of a large gallery's principal components."""

    def __init__(self, texts: TextVectors, onto: CompactVectors) -> None:
        self.encoder, self._texts, self._onto = texts.encoder, texts, onto

    def __call__(self, texts: Sequence[str], *, keep: bool = False) -> Floats:
        return self._onto.project(self._texts(texts, keep=keep))


def _resources_for(items: Items, statistics: GalleryStatistics) -> Resources:
    return Resources(items, statistics.texts, statistics.banks, statistics)
