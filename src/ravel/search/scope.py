"""The part of a catalog that searches rank, with the roles and caches that they share."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ravel.dialogue import Dialogue, Floats, Items, Loop, State
from ravel.index import approximate
from ravel.index.approximate import CompactVectors
from ravel.index.catalog import Catalog, Mask
from ravel.models.encoders.text_cache import TextVectors
from ravel.questioners.controls import Silent
from ravel.ranking import feedback
from ravel.ranking.grounding import GOOD_FITS
from ravel.reading.bank import Bank
from ravel.roles import Resources, Role
from ravel.search.filters import Filters

SHORTLIST = 1_024  # candidates of a large gallery that are ranked exactly
LINEAR_RANKERS = ("evidence", "append")  # which see a picture only through products with texts

Rows = NDArray[np.intp]


@dataclass(frozen=True)
class Marks:
    """Items by their ids, each liked one with those it was preferred to. `example` is a vector."""

    example: bytes | None = None
    liked: tuple[tuple[str, tuple[str, ...]], ...] = ()
    rejected: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Ranking:
    """A state over some `items`, which are these `rows` of the catalog."""

    rows: Rows
    items: Items
    state: State


class Scope:
    """Ranks all of its items exactly. `rows` are theirs in the catalog."""

    def __init__(self, catalog: Catalog, rows: Rows, texts: TextVectors, banks: list[Bank]) -> None:
        self.catalog, self.rows = catalog, rows
        self.resources = Resources(self._held_items(), texts, banks)
        self.grounding = self.resources.grounding
        self.asking = threading.Lock()  # a model, or a user's own class, asks one at a time
        self._roles: dict[str, Any] = {}
        self._building = threading.Lock()
        self.allowed = lru_cache(maxsize=32)(self._allowed)
        self._likeness = lru_cache(maxsize=16)(self._likeness_of_all)

    def role(self, role: Role) -> Any:
        return self._built(role, self.resources)

    def rank(
        self, ranker: Role, dialogue: Dialogue, marks: Marks, filters: Filters, count: int
    ) -> Ranking:
        """At least the best `count` items are ranked exactly."""
        state, _ = self._rank_all(self.resources, ranker, dialogue, marks, filters)
        return Ranking(self.rows, self.resources.items, state)

    def _held_items(self) -> Items:
        return self.catalog.items(self.rows)

    def _products(self, query: Floats) -> Floats:
        return self.resources.items.vectors @ query

    def _rank_all(
        self, resources: Resources, ranker: Role, dialogue: Dialogue, marks: Marks, filters: Filters
    ) -> tuple[State, float]:
        """With the weight that the marks were given."""
        state = _restored(resources.items, self._built(ranker, resources), dialogue)
        scores, weight = state.scores, 0.0
        if marks != Marks():
            scores = scores + (weight := feedback.spread(scores)) * self._likeness(marks)
        allowed = self.allowed(filters, marks.rejected)
        return replace(state, scores=np.where(allowed, scores, np.float32(-np.inf))), weight

    def _built(self, role: Role, resources: Resources) -> Any:
        with self._building:
            if (key := f"{role!r} {id(resources)}") not in self._roles:
                self._roles[key] = role.build(resources)
            return self._roles[key]

    def _allowed(self, filters: Filters, rejected: tuple[str, ...]) -> Mask:
        kept = filters.mask(self.catalog)
        kept[self._find(rejected)] = False
        return kept[self.rows]

    def _likeness_of_all(self, marks: Marks) -> Floats:
        query = self._direction(marks)
        return feedback.likeness(self._products(query), self._central, query, self.grounding.centre)

    @cached_property
    def _central(self) -> Floats:
        return self._products(self.grounding.centre)

    def _direction(self, marks: Marks) -> Floats:
        """Items that have left the index no longer count."""
        vectors = self.catalog.vectors
        liked = [
            (vector, vectors[self._find(beside)])
            for id, beside in marks.liked
            for vector in vectors[self._find([id])]
        ]
        if marks.example:
            liked.append((np.frombuffer(marks.example, np.float32), vectors[[]]))
        rejected = list(vectors[self._find(marks.rejected)])
        return feedback.direction(liked, rejected, self.grounding.centre)

    def _find(self, ids: Sequence[str]) -> list[int]:
        return [row for row in map(self.catalog.find, ids) if row is not None]


class LargeScope(Scope):
    """Ranks all of its items by their coarse vectors, and then the best of them exactly.

    The shortlist is drawn up again from the whole gallery at every step, so an item that starts
    far down can still come to the top. Questioners are built on a sample of the items.
    """

    def __init__(self, catalog: Catalog, rows: Rows, texts: TextVectors, banks: list[Bank]) -> None:
        super().__init__(catalog, rows, texts, banks)
        assert isinstance(catalog.vectors, CompactVectors)
        self._compact, coarse = catalog.vectors, catalog.vectors.coarse
        items = Items(range(len(rows)), coarse if len(rows) == len(coarse) else coarse[rows])  # type: ignore[arg-type]
        self._coarse = Resources(items, _Projected(texts, self._compact), banks)
        self._coarse.grounding.bank_for = self.grounding.bank_for
        self.grounding.centre = self._compact.expand(self._coarse.grounding.centre)
        self.grounding.good_fit = cache(self._good_fit)

    def rank(
        self, ranker: Role, dialogue: Dialogue, marks: Marks, filters: Filters, count: int
    ) -> Ranking:
        rough, weight = self._rank_all(self._coarse, ranker, dialogue, marks, filters)
        rows = self.rows[np.sort(rough.best(max(SHORTLIST, 2 * count)))]
        items = self.catalog.items(rows)
        if not len(rows):
            return Ranking(rows, items, replace(rough, scores=rough.scores[:0]))
        resources = Resources(items, self.resources.texts, self.resources.banks)
        resources.grounding = self.grounding.of_part(items)
        state = _restored(items, ranker.build(resources), dialogue)
        if weight:
            query, centre = self._direction(marks), self.grounding.centre
            alike = feedback.likeness(items.vectors @ query, items.vectors @ centre, query, centre)
            state = replace(state, scores=state.scores + weight * alike)
        return Ranking(rows, items, state)

    def _good_fit(self, bank: Bank) -> float:
        """A sample's is too far off. It is the median of the best fits, if twice as many count."""
        rough = self._coarse.grounding.fit_of_all(bank)
        best = self.rows[rough >= np.quantile(rough, 1 - 2 * GOOD_FITS)]
        return float(np.median(self.grounding.fit(bank, self._compact[best])))

    def _held_items(self) -> Items:
        return self.catalog.items(self.rows[:: max(len(self.rows) // approximate.SAMPLE, 1)])

    def _products(self, query: Floats) -> Floats:
        return self._coarse.items.vectors @ self._compact.project(query)


class _Projected(TextVectors):
    def __init__(self, texts: TextVectors, onto: CompactVectors) -> None:
        self.encoder, self._texts, self._onto = texts.encoder, texts, onto

    def __call__(self, texts: Sequence[str], *, keep: bool = False) -> Floats:
        return self._onto.project(self._texts(texts, keep=keep))


def _restored(items: Items, ranker: Any, dialogue: Dialogue) -> State:
    return Loop(items, ranker, Silent()).restore([dialogue], [0])[0]
