"""One person's live search: the dialogue loop, with that person as the witness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ravel.dialogue import Dialogue
from ravel.dialogue.conduct import screen
from ravel.errors import RavelError
from ravel.index.catalog import Item
from ravel.questioners.planner import Planner
from ravel.questioners.suggested_answers import suggest
from ravel.ranking.explanation import Explanation
from ravel.reading.dialogue_state import Reading
from ravel.reading.pointing import LAST, pointed_at
from ravel.reading.sought import bank_seeking, sought_with
from ravel.reading.topic_replies import picks_options
from ravel.roles import Role
from ravel.search import exports, hints
from ravel.search.duplicates import fold as fold_items
from ravel.search.filters import Filters
from ravel.search.liked_regions import region_of, regions_liked
from ravel.search.marks import Marks
from ravel.search.media import Media
from ravel.search.results import Result, SearchSummary
from ravel.search.saved import SavedSearches, SearchRecord, Step
from ravel.search.scope import Ranking, RankRequest, Scope
from ravel.tagging.labels import Act
from ravel.threads import one_thread

MAX_TEXT = 2_000  # characters in a description or an answer
MAX_ROUNDS = 200
MAX_STEPS = 2_000  # answers, edits and marks
_Mark = Literal["like", "reject", "unmark", "found"]
_MARKS: dict[Act, _Mark] = {Act.LIKE: "like", Act.REJECT: "reject", Act.FOUND: "found"}
_SHOWN = 10  # results, unless more are asked for
_TRIES = 3  # of a questioner whose questions are refused, before the planner asks instead
_SHOWN_BESIDE = 10  # the best candidates, which a liked one is taken to be preferred to
_MAX_FOLDED = 4_096  # the most candidates that are looked at for each page of folded results


class NoSuchCandidate(RavelError):
    """A reply gives the number of a candidate that is not on show."""


@dataclass(eq=False)
class Search:
    """A search in progress, over the gallery as it was when the search was opened.

    `Gallery.search` and `Gallery.resume` make one.
    """

    record: SearchRecord
    media: Media
    _scope_for: Callable[[SearchRecord], Scope]
    _ranker: Role
    _questioner: Role
    _example: bytes | None
    _saved: SavedSearches
    left_out: tuple[str, ...] = ()  # the topics that the conduct rules cut from the latest text
    _cached_ranking: Ranking | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self._scope = self._scope_for(self.record)
        self._scope.role(self._questioner)

    @property
    def question(self) -> str | None:
        """The question to answer next, or None when nothing is worth asking."""
        return self.record.question

    @property
    def suggestions(self) -> list[str]:
        """Short answers to the question, the likeliest first."""
        ranking, reading = self._ranking, self._reading
        if self.question is None or not self.candidates:
            return []
        if reading.ambiguity:
            return reading.ambiguity.choices(reading.bank)
        loop = replace(ranking.loop, questioner=Planner(self._scope.grounding))
        with one_thread():
            best = loop.observe(ranking.state).candidates
            return suggest(self.question, reading.bank, self._scope.grounding, best)

    @property
    def round(self) -> int:
        """The number of answers given."""
        return self.record.round

    @property
    def dialogue(self) -> Dialogue:
        return self.record.dialogue

    @property
    def understood(self) -> list[str]:
        """The facts read so far, such as `a red top`, `no hat` and `maybe blue shoes`."""
        return [str(fact) for fact in self._reading.facts]

    @property
    def sought(self) -> str:
        """What the search is for: `person`, `thing`, or the name of a bank of the user's own."""
        return sought_with(self._reading.bank)

    @property
    def match(self) -> Item | None:
        """The item that was `found`, if the search has ended and the item is still indexed."""
        catalog = self._scope.catalog
        return next(iter(catalog.at(catalog.find_all([self.record.found or ""]))), None)

    @property
    def liked(self) -> list[Item]:
        return self._marked("like")

    @property
    def rejected(self) -> list[Item]:
        return self._marked("reject")

    @property
    def filters(self) -> Filters:
        return self.record.filters

    @property
    def candidates(self) -> int:
        """The number of items that pass the filters and are not rejected."""
        return int(
            np.count_nonzero(self._scope.allowed(self.filters, tuple(self.record.marks("reject"))))
        )

    @property
    def hints(self) -> list[str]:
        """Advice on what would make this search go better."""
        best = self._ranking.rows[self._ranking.state.best(hints.CANDIDATES)]
        with one_thread():
            thumbnails = self.media.thumbnails
            return hints.hints_for(self._scope, best, self._reading, self.filters, thumbnails)

    def answer(self, text: str, *, shown: Sequence[Item] | None = None) -> None:
        """Answer the question, or with no question pending, add whatever else comes to mind.

        Words such as `the second one is close` count among `shown`, by default `results()`.
        """
        if self.round >= MAX_ROUNDS:
            raise RavelError(f"a search takes at most {MAX_ROUNDS} answers")
        text, left_out = screen_text(text, "answer")
        told = Step(kind="answer", question=self.question, text=text)
        steps = (*self.record.steps, told, *self._spoken_marks(text, shown))
        self._change(steps=steps, ask=True, left_out=left_out)

    def skip(self) -> None:
        """Pass over the pending question."""
        self.answer("")

    def edit(self, fact: str, text: str = "") -> None:
        """Take back one of the facts that were `understood`, and tell `text` in its place."""
        if self._ranker.name != "evidence":
            raise RavelError("only the evidence ranker reads facts: undo the answer instead")
        if fact not in self.understood:
            raise RavelError(f"{fact!r} is not among the facts that were understood")
        text, left_out = screen_text(text.strip(), "answer")
        step = Step(kind="edit", question=self.question, text=text, about=fact)
        self._change(steps=(*self.record.steps, step), ask=True, left_out=left_out)

    def seek(self, sought: str) -> None:
        """Say what is `sought`, where Ravel took it wrongly. All that was told is read again."""
        bank = bank_seeking(sought, self._scope.grounding.banks)
        self._change(sought=sought_with(bank), ask=True)

    def found(self, item: Item | str) -> None:
        """End the search with this item. `undo`, or any further answer, reopens it."""
        self._change(steps=(*self.record.steps, self._step("found", item)), question=None)

    def like(self, item: Item | str, part: str | None = None) -> None:
        """Mark an item as "more like this", as a whole or in one `part`, such as `jacket`."""
        self._mark("like", item, region_of(part, self._reading.bank) if part else ())

    def reject(self, item: Item | str) -> None:
        """Mark an item as "not this": it leaves the results, and its lookalikes fall a little."""
        self._mark("reject", item)

    def unmark(self, item: Item | str) -> None:
        """Take a `like` or a `reject` off an item."""
        self._mark("unmark", item)

    def filter(
        self,
        *,
        folder: str | Path | None = None,
        source: str | Path | None = None,
        after: str | date | None = None,
        before: str | date | None = None,
    ) -> None:
        """Replace the filters. `source` is `photos`, `videos` or one file."""
        self.use_filters(Filters.of(folder=folder, source=source, after=after, before=before))

    def use_filters(self, filters: Filters) -> None:
        """Replace the filters with these."""
        filters.check(self._scope.catalog)
        self._change(filters=filters, ask=self.question is None)

    def undo(self) -> None:
        """Take back the latest answer, edit or mark. Before the first, this does nothing."""
        if steps := self.record.steps:
            last = max(i for i, step in enumerate(steps) if not step.spoken)
            self._change(steps=steps[:last], question=steps[last].question)

    def results(self, count: int = _SHOWN, *, fold: bool = False) -> list[Result]:
        """Return the best candidates, best first. With `fold`, each holds its copies and burst."""
        fetched = 2 * count + 32 if fold else count
        while True:
            ranking = self._ranking
            if len(ranking.rows) < min(fetched, self.candidates):
                ranking = self._rank(fetched)
            best = ranking.state.best(fetched)
            items = self._scope.catalog.at(ranking.rows[best])
            scores = ranking.state.scores[best].tolist()
            found = [Result(**vars(i), score=s) for i, s in zip(items, scores, strict=True)]
            if not fold:
                return found
            with one_thread():
                groups = fold_items(
                    found, ranking.loop.items.vectors[best], count, self.media.thumbnails
                )
            if len(groups) == count or len(best) < fetched or fetched >= _MAX_FOLDED:
                return [
                    replace(found[g[0]], similar=tuple(found[i] for i in g[1:])) for g in groups
                ]
            fetched *= 4

    def why(self, item: Item | str) -> Explanation:
        """Say which of the facts that were `understood` an item fits, and which it does not."""
        return self.explain([item])[0]

    def explain(self, items: Sequence[Item | str]) -> list[Explanation]:
        """Do as `why` does, for several items at once."""
        ids = [self._id(item) for item in items]
        with one_thread():
            return self._scope.explain(self.dialogue, ids) if ids else []

    def save(self) -> str:
        """Keep the search in the index as it now stands. Returns the id for `Gallery.resume`."""
        self._saved.write(self.record)
        return self.record.id

    def export(self, file: str | Path, count: int = 24) -> None:
        """Write the best results as a self-contained `.html` report, or as `.csv`."""
        exports.export(self.summary(count), self.media, Path(file))

    def summary(self, count: int = 24) -> SearchSummary:
        """Gather what an export shows of this search, with its best `count` folded results."""
        results = self.results(count, fold=True)
        return SearchSummary(
            description=self.record.description,
            example=self.record.example,
            turns=self.dialogue.turns,
            understood=self.understood,
            filters=self.filters,
            liked={item.id for item in self.liked},
            rejected={item.id for item in self.rejected},
            candidates=self.candidates,
            results=results,
            explanations=self.explain(results),
        )

    def begin(self) -> None:
        """Check the filters of a new search, and choose its first question."""
        self.filters.check(self._scope.catalog)
        self._change(ask=True, left_out=self.left_out)

    def _mark(self, kind: _Mark, item: Item | str, regions: tuple[str, ...] = ()) -> None:
        """Record a mark. The pending question stays, since its answer may be half typed."""
        self._change(
            steps=(*self.record.steps, self._step(kind, item, regions)), ask=bool(self.match)
        )

    def _step(self, kind: _Mark, item: Item | str, regions: tuple[str, ...] = ()) -> Step:
        id, beside = self._id(item), []
        if kind == "like":
            passed = {id, *self.record.marks("like")}
            for result in self.results(_SHOWN_BESIDE, fold=True):
                if passed.isdisjoint(one.id for one in (result, *result.similar)):
                    beside.append(result.id)
        return Step(kind=kind, question=self.question, about=id, beside=(*beside,), regions=regions)

    def _spoken_marks(self, text: str, shown: Sequence[Item] | None) -> list[Step]:
        """Turn words such as `the second one is close` into marks. A find comes last."""
        if picks_options(self.question or "", text):
            return []
        pointed = sorted(pointed_at(self.question or "", text), key=lambda p: p[0] is Act.FOUND)
        if pointed and shown is None:
            shown = self.results(max(_SHOWN, *(number for _, number in pointed)))
        steps, regions = [], regions_liked(self.question or "", text, self._reading.bank)
        for act, number in pointed:
            if not shown or number > len(shown):
                raise NoSuchCandidate(f"the candidates on show are 1 to {len(shown or ())}")
            step = self._step(_MARKS[act], shown[number - (number != LAST)], regions)
            steps.append(step.model_copy(update={"spoken": True}))
        return steps

    def _change(self, *, ask: bool = False, left_out: tuple[str, ...] = (), **fields: Any) -> None:
        """Apply changes to the record. If the ranker or the questioner fails, nothing changes."""
        record = self.record.model_copy(update=fields | {"revision": self.record.revision + 1})
        if len(record.steps) > MAX_STEPS:
            raise RavelError(f"a search takes at most {MAX_STEPS:,} answers, edits and marks")
        changed = replace(self, record=record, left_out=left_out)
        if ask:
            changed.record = record.model_copy(update={"question": changed._ask()})
        self.record, self.left_out = changed.record, left_out
        self._scope, self._cached_ranking = changed._scope, changed._cached_ranking

    def _ask(self) -> str | None:
        """Choose the next question. One that the gate or the conduct rules refuse is not shown."""
        state, loop = self._ranking.state, self._ranking.loop
        if self.record.found or not self.candidates:
            return None
        if follow_up := self._follow_up():
            return follow_up
        if not isinstance(loop.questioner, Planner):
            for attempt in range(_TRIES):
                with self._scope.questioner_lock:
                    (question,) = loop.ask([replace(state, seed=attempt)])
                if question is None or not question.invalid:
                    return question.text if question else None
        (question,) = replace(loop, questioner=Planner(self._scope.grounding)).ask([state])
        return question.text if question and not question.invalid else None

    def _follow_up(self) -> str | None:
        """Return the question that the conversation calls for. An edit leaves one standing."""
        reading, steps = self._reading, self.record.steps
        if steps and steps[-1].kind == "edit":
            return self.question if reading.can_ask(self.question or "") else None
        return reading.follow_up

    @property
    def _reading(self) -> Reading:
        return self._scope.grounding.read(self.dialogue)

    @property
    def _ranking(self) -> Ranking:
        if self._cached_ranking is None:
            self._cached_ranking = self._rank(0)
        return self._cached_ranking

    def _rank(self, count: int) -> Ranking:
        likes = self.record.marks("like").values()
        marks = Marks(
            self._example,
            tuple((step.about, step.beside) for step in likes if not step.regions),
            tuple(self.record.marks("reject")),
            tuple((step.about, step.regions) for step in likes if step.regions),
        )
        request = RankRequest(
            self._ranker, self._scope.role(self._questioner), self.dialogue, marks, self.filters
        )
        with one_thread():
            return self._scope.rank(request, count)

    def _id(self, item: Item | str) -> str:
        return self._scope.catalog.item(item.id if isinstance(item, Item) else item).id

    def _marked(self, kind: str) -> list[Item]:
        return self._scope.catalog.at(self._scope.catalog.find_all(self.record.marks(kind)))


def screen_text(text: str, name: str) -> tuple[str, tuple[str, ...]]:
    """Return a text without what the conduct rules forbid, and the topics that were cut."""
    if len(text) > MAX_TEXT:
        raise RavelError(f"the {name} is over {MAX_TEXT:,} characters")
    return screen(text)
