"""One person's live search: the dialogue loop, with that person as the witness."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from ravel.dialogue import Dialogue, Turn
from ravel.errors import RavelError
from ravel.index.catalog import Item
from ravel.index.time_words import lifts_time_limit, read_period
from ravel.ranking.explanation import Explanation
from ravel.reading.sought import bank_seeking, sought_with
from ravel.roles import Role
from ravel.search import asking, exports, hints
from ravel.search.asking import NextQuestion
from ravel.search.filters import Filters
from ravel.search.liked_regions import region_of
from ravel.search.media import Media
from ravel.search.replies import SHOWN, Mark, StepMaker, screen_text, time_in
from ravel.search.results import Result, SearchSummary
from ravel.search.saved import QuestionKind, SavedSearches, SearchRecord, Step
from ravel.search.scope import Scope
from ravel.search.state import SearchState
from ravel.search.steps import actions, as_one_action, transcript
from ravel.search.summary import summarise
from ravel.search.timeline import Surroundings, surroundings
from ravel.threads import one_thread

MAX_ROUNDS = 200
MAX_STEPS = 2_000  # answers, edits and marks
_Items = Item | str | Sequence[Item | str]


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

    def __post_init__(self) -> None:
        self._state = self._state_of(self.record)
        self._scope.role(self._questioner)
        if asking.is_moot(self._state):  # the gallery has lost a picture since it was saved
            self.record = self.record.model_copy(update=asking.next_question(self._state)._asdict())

    @property
    def question(self) -> str | None:
        """The question to answer next, or None when nothing is worth asking."""
        return self.record.question

    @property
    def question_kind(self) -> QuestionKind | None:
        """The kind of the pending question: `words`, `pictures`, `confirm` or `time`."""
        return None if self.question is None else self.record.question_kind

    @property
    def choices(self) -> list[Item]:
        """The pictures that the question is about, if any. `choose` takes one of them."""
        return self._state.items(self.record.choices)

    @property
    def suggestions(self) -> list[str]:
        """Short answers to the question, the likeliest first."""
        return asking.suggestions(self._state, NextQuestion.pending_in(self.record))

    @property
    def nothing_fits(self) -> bool:
        """True when no candidate seems to be the kind of thing described. The results stay."""
        return self._state.nothing_fits

    @property
    def round(self) -> int:
        """The number of answers given."""
        return self.record.round

    @property
    def dialogue(self) -> Dialogue:
        """The words that the ranker is given."""
        return self.record.dialogue

    @property
    def turns(self) -> list[Turn]:
        """Each question and answer as they were given, with times and picks."""
        return transcript(self.record)

    @property
    def understood(self) -> list[str]:
        """The facts read so far, such as `a red top`, `no hat` and `maybe blue shoes`."""
        return [str(fact) for fact in self._state.reading.facts]

    @property
    def sought(self) -> str:
        """What the search is for: `person`, `thing`, or the name of a bank of the user's own."""
        return sought_with(self._state.reading.bank)

    @property
    def match(self) -> Item | None:
        """The item that was `found`, if the search has ended and the item is still indexed."""
        return next(iter(self._state.items([self.record.found or ""])), None)

    @property
    def liked(self) -> list[Item]:
        return self._state.items([*self.record.marks("like")])

    @property
    def rejected(self) -> list[Item]:
        return self._state.items([*self.record.marks("reject")])

    @property
    def filters(self) -> Filters:
        return self.record.filters

    @property
    def candidates(self) -> int:
        """The number of items that pass the filters and are not rejected."""
        return self._state.candidates

    @property
    def hints(self) -> list[str]:
        """Advice on what would make this search go better."""
        state = self._state
        best = state.ranking.rows[state.ranking.state.best(hints.CANDIDATES)]
        with one_thread():
            return hints.hints_for(state.scope, best, state.reading, self.filters, state.thumbnails)

    def answer(self, text: str, *, shown: Sequence[Item] | None = None) -> None:
        """Answer the question, or with no question pending, add whatever else comes to mind.

        Words such as `the second one is close` count among `shown`, by default `results()`.
        A question about pictures takes a letter, or `none of these`.
        """
        text, left_out = screen_text(text, "answer")
        if lifts_time_limit(text, self.filters.when):
            if self.question_kind != "time":
                return self.drop_time()
            text = ""
        steps, filters = self._steps.answer(text, shown, screened=bool(left_out))
        self._add(steps, filters=filters, ask=True, left_out=left_out)

    def skip(self) -> None:
        """Pass over the pending question."""
        self.answer("")

    def choose(self, item: Item | str | None) -> None:
        """Answer with one of the `choices`, or with None for "none of these".

        To a `confirm` question, its one choice is a yes, and None is a no.
        """
        self._add(self._steps.choice(item.id if isinstance(item, Item) else item), ask=True)

    def edit(self, fact: str, text: str = "") -> None:
        """Take back one of the facts that were `understood`, and tell `text` in its place."""
        if self._ranker.name != "evidence":
            raise RavelError("only the evidence ranker reads facts: undo the answer instead")
        if fact not in self.understood:
            raise RavelError(f"{fact!r} is not among the facts that were understood")
        text, left_out = screen_text(text.strip(), "answer")
        timing, filters = self._steps.timing(told := time_in(text))
        step = self._steps.step("edit", text=told.rest, about=fact)
        self._add([step, *timing], filters=filters, ask=True, left_out=left_out)

    def seek(self, sought: str) -> None:
        """Say what is `sought`, where Ravel took it wrongly. All that was told is read again."""
        bank = bank_seeking(sought, self._scope.grounding.banks)
        self._change(sought=sought_with(bank), ask=True)

    def found(self, item: Item | str) -> None:
        """End the search with this item. `undo`, or any further answer, reopens it."""
        if (step := self._steps.mark("found", item)).about != self.record.found:
            self._add([step], ask=True)

    def around(self, item: Item | str | None = None, count: int = 3) -> Surroundings:
        """Find what was taken just `before` and just `after` an item, by default the `match`."""
        if (item := item or self.match) is None:
            raise RavelError("nothing has been found yet: name an item")
        catalog = self._scope.catalog
        return surroundings(catalog, self._item(item), max(count, 0), self.record.within)

    def like(self, items: _Items, part: str | None = None) -> None:
        """Mark items as "more like this", as a whole or in one `part`, such as `jacket`."""
        self._mark("like", items, region_of(part, self._state.reading.bank) if part else ())

    def reject(self, items: _Items) -> None:
        """Mark items as "not this". They leave with their `similar`, and lookalikes fall."""
        self._mark("reject", items)

    def unmark(self, items: _Items) -> None:
        """Take a `like` or a `reject` off items."""
        self._mark("unmark", items)

    def filter(
        self,
        *,
        folder: str | Path | None = None,
        source: str | Path | None = None,
        after: str | date | None = None,
        before: str | date | None = None,
        undated: bool = False,
    ) -> None:
        """Replace the filters. `source` is `photos`, `videos` or one file."""
        self.use_filters(
            Filters.of(folder=folder, source=source, after=after, before=before, undated=undated)
        )

    def use_filters(self, filters: Filters) -> None:
        """Replace the filters. A change to a time that was told in words can be undone."""
        filters.check(self._scope.catalog)
        earlier = self.filters
        if filters.when and filters.when != earlier.when and not filters.timed:
            if not (period := read_period(filters.when)):
                raise RavelError(f"a filter: {filters.when!r} is no time that Ravel can read")
            filters = filters.during(period, filters.when)
        elif (filters.after, filters.before) != (earlier.after, earlier.before):
            filters = filters.model_copy(update={"when": None})
        if filters != earlier:
            retimed = earlier.when and not filters.when and not self.record.found
            steps = [self._steps.step("time", earlier=earlier)] if retimed else []
            self._add(steps, filters=filters, ask=self.question is None)

    def drop_time(self) -> None:
        """Remove the time limit, and keep the other filters."""
        self.use_filters(self.filters.with_time_of(Filters()))

    def undo(self) -> None:
        """Take back the latest answer, edit or mark. Before the first, this does nothing."""
        if steps := self.record.steps:
            last = actions(steps)[-1]
            earlier = next((step.earlier for step in last if step.earlier), self.filters)
            self._change(
                steps=steps[: -len(last)],
                filters=self.filters.with_time_of(earlier),
                **NextQuestion.pending_in(last[0])._asdict(),
            )

    def results(self, count: int = SHOWN, *, fold: bool = False) -> list[Result]:
        """Return the best candidates, best first. With `fold`, each holds its copies and burst."""
        return self._state.results(count, fold=fold)

    def why(self, item: Item | str) -> Explanation:
        """Say which of the facts that were `understood` an item fits, and which it does not."""
        return self.explain([item])[0]

    def explain(self, items: Sequence[Item | str]) -> list[Explanation]:
        """Do as `why` does, for several items at once."""
        ids = [self._item(item).id for item in items]
        with one_thread():
            return self._scope.explain(self.dialogue, ids) if ids else []

    def save(self) -> str:
        """Keep the search in the index as it now stands. Returns the id for `Gallery.resume`."""
        self._saved.write(self.record)
        return self.record.id

    def export(self, file: str | Path, count: int = 24, *, items: _Items | None = None) -> None:
        """Write the best results, or only these `items`, as an `.html` report or as `.csv`."""
        exports.export(self.summary(count, items=items), self.media, Path(file))

    def summary(self, count: int = 24, *, items: _Items | None = None) -> SearchSummary:
        """Gather what an export shows: the best `count` folded results, or only these `items`."""
        chosen = None if items is None else [*map(self._item, _listed(items))]
        return summarise(self._state, count, chosen)

    def begin(self) -> None:
        """Check the filters of a new search, read its time, and choose its first question."""
        filters, told = self.filters, time_in(self.record.description)
        filters.check(self._scope.catalog)
        if told.period:
            filters = filters.narrowed(told.period, told.words)
        timeless = None if told.rest == self.record.description else told.rest
        self._change(filters=filters, timeless=timeless, ask=True, left_out=self.left_out)

    def _mark(self, kind: Mark, items: _Items, regions: tuple[str, ...] = ()) -> None:
        """Record the new marks. The pending question stays, since its answer may be half typed."""
        standing = self.record.marks("like") | self.record.marks("reject")

        def is_new(step: Step) -> bool:
            if (old := standing.get(step.about)) is None:
                return kind != "unmark"
            return (old.kind, old.regions) != (kind, regions) or {*step.copies} > {*old.copies}

        steps = (self._steps.mark(kind, item, regions) for item in _listed(items))
        if new := [*filter(is_new, steps)]:
            self._add(new, ask=bool(self.record.found) or not self.candidates)

    def _add(self, steps: Sequence[Step], **changes: Any) -> None:
        """Add steps, as one action for `undo`."""
        self._change(steps=(*self.record.steps, *as_one_action(steps)), **changes)

    def _change(self, *, ask: bool = False, left_out: tuple[str, ...] = (), **fields: Any) -> None:
        """Apply changes to the record. If the ranker or the questioner fails, nothing changes."""
        record = self.record.model_copy(update=fields | {"revision": self.record.revision + 1})
        if record.round > MAX_ROUNDS:
            raise RavelError(f"a search takes at most {MAX_ROUNDS} answers")
        if len(record.steps) > MAX_STEPS:
            raise RavelError(f"a search takes at most {MAX_STEPS:,} answers, edits and marks")
        state = self._state_of(record)
        if ask or asking.is_moot(state):
            record = record.model_copy(update=asking.next_question(state)._asdict())
        self.record, self.left_out, self._state = record, left_out, state

    def _state_of(self, record: SearchRecord) -> SearchState:
        roles = self._ranker, self._questioner
        return SearchState(
            record, self._scope_for(record), *roles, self._example, self.media.thumbnails
        )

    @property
    def _scope(self) -> Scope:
        return self._state.scope

    @property
    def _steps(self) -> StepMaker:
        return StepMaker(self._state, NextQuestion.pending_in(self.record))

    def _item(self, item: Item | str) -> Item:
        return self._scope.catalog.item(item.id if isinstance(item, Item) else item)


def _listed(items: _Items) -> Sequence[Item | str]:
    return [items] if isinstance(items, Item | str) else items
