"""All that follows from a search's record: its reading, its ranking and its results."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ravel.index.catalog import Item
from ravel.index.thumbnails import Thumbnails
from ravel.reading.dialogue_state import Reading
from ravel.roles import Role
from ravel.search import presence
from ravel.search.duplicates import fold as fold_items
from ravel.search.marks import Marks
from ravel.search.results import Result
from ravel.search.saved import SearchRecord
from ravel.search.scope import Ranking, RankRequest, Rows, Scope
from ravel.threads import one_thread

_MAX_FOLDED = 4_096  # the most candidates that are looked at for each page of folded results


@dataclass(frozen=True, eq=False)
class SearchState:
    """A search at one step. Each part is computed when it is first needed."""

    record: SearchRecord
    scope: Scope
    ranker: Role
    questioner: Role
    example: bytes | None
    thumbnails: Thumbnails

    @property
    def reading(self) -> Reading:
        return self.scope.grounding.read(self.record.dialogue)

    @cached_property
    def ranking(self) -> Ranking:
        return self._rank(0)

    @cached_property
    def candidates(self) -> int:
        """The number of items that pass the filters and are not rejected."""
        rejected = tuple(self.record.marks("reject"))
        return int(np.count_nonzero(self.scope.allowed(self.record.filters, rejected)))

    @cached_property
    def nothing_fits(self) -> bool:
        """Whether no candidate seems to be what was described. Its person's own word overrules."""
        record = self.record
        picked = any(step.kind == "choose" and step.about for step in record.steps)
        if record.found or record.example or picked or record.marks("like") or not self.candidates:
            return False
        vectors, scores = self.ranking.loop.items.vectors, self.ranking.state.scores
        with one_thread():
            grounding, allowed = self.scope.grounding, scores > -np.inf
            return presence.nothing_fits(record.dialogue, grounding, vectors, allowed)

    def offers(self, ids: Sequence[str]) -> bool:
        """Tell whether all of these items are still candidates."""
        if not ids:
            return True
        rows, scope = self.scope.catalog.find_all(ids), self.scope
        allowed = scope.allowed(self.record.filters, tuple(self.record.marks("reject")))
        return len(rows) == len(ids) and bool(np.isin(rows, scope.rows[allowed]).all())

    def items(self, ids: Sequence[str]) -> list[Item]:
        """Return those of these items that are still in the index."""
        return self.scope.catalog.at(self.scope.catalog.find_all(ids))

    def results(self, count: int, *, fold: bool = False) -> list[Result]:
        """Return the best candidates, best first. With `fold`, each holds its copies and burst."""
        fetched = 2 * count + 32 if fold else count
        while True:
            ranking = self.ranking
            if len(ranking.rows) < min(fetched, self.candidates):
                ranking = self._rank(fetched)
            best, items = self._best(ranking, fetched)
            scores = ranking.state.scores[best].tolist()
            found = [Result(**vars(i), score=s) for i, s in zip(items, scores, strict=True)]
            if not fold:
                return found
            with one_thread():
                groups = fold_items(found, ranking.loop.items.vectors[best], count, self.thumbnails)
            if len(groups) == count or len(best) < fetched or fetched >= _MAX_FOLDED:
                return [
                    replace(found[g[0]], similar=tuple(found[i] for i in g[1:])) for g in groups
                ]
            fetched *= 4

    def _best(self, ranking: Ranking, count: int) -> tuple[Rows, list[Item]]:
        """Take the best places and their items. Of copies, one that can be opened comes first."""
        best = ranking.state.best(count)
        items, scores = self.scope.catalog.at(ranking.rows[best]), ranking.state.scores[best]
        copies = Counter(item.entry.digest for item in items)
        offline = [copies[item.entry.digest] > 1 and item.offline for item in items]
        order = np.lexsort((offline, -scores.round(4))) if any(offline) else np.arange(len(best))
        return best[order], [items[place] for place in order]

    def _rank(self, count: int) -> Ranking:
        record, questioner = self.record, self.scope.role(self.questioner)
        marks = Marks.of(record, self.example)
        request = RankRequest(self.ranker, questioner, record.dialogue, marks, record.filters)
        with one_thread():
            return self.scope.rank(request, count)
