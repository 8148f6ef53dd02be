"""Turning what a person says or marks into the steps of a search."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase as LETTERS
from typing import Any, Literal

from ravel.dialogue.conduct import screen
from ravel.errors import RavelError
from ravel.index.catalog import Item
from ravel.index.time_words import TimeTold, find_time, read_period
from ravel.reading.pointing import LAST, pointed_at
from ravel.reading.topic_replies import picks_options
from ravel.search.asking import NextQuestion
from ravel.search.confirmation import read_confirmation
from ravel.search.filters import Filters
from ravel.search.liked_regions import regions_liked
from ravel.search.results import Result
from ravel.search.saved import Step
from ravel.search.state import SearchState
from ravel.tagging.labels import Act
from ravel.tagging.tagger import tag

MAX_TEXT = 2_000  # characters in a description or an answer
SHOWN = 10  # results, unless more are asked for
Mark = Literal["like", "reject", "unmark", "found"]
_MARKS: dict[Act, Mark] = {Act.LIKE: "like", Act.REJECT: "reject", Act.FOUND: "found"}
_ORDINALS = ["first", "second", "third", "fourth", "fifth", "sixth"]
_PICK = re.compile(
    r"(?:(?:maybe|probably|i think|i'd say|it'?s|the|picture|photo|number|letter|#) ?)*"
    rf"\b(?P<name>[a-h]|\d|{'|'.join(_ORDINALS)}|last)(?: one| picture)?"
    r"(?: (?:is|looks|comes) (?:the )?(?:closest|nearest|close|best|most like it))?"
    r"(?:[.!)]*$|[,.;:] |,? (?=but\b))(?:but )?",
    re.IGNORECASE,
)
_NONE = re.compile(
    r"(?:none|neither|not any)(?: of (?:these|them|those))?(?: (?:is|are) close)?(?:[.!]*$|[,.;] )",
    re.IGNORECASE,
)


class NoSuchCandidate(RavelError):
    """A reply gives the number of a candidate that is not on show."""


@dataclass(frozen=True)
class StepMaker:
    """Makes the steps that could come next in a search, while a question is pending."""

    state: SearchState
    asked: NextQuestion

    def step(self, kind: str, **fields: Any) -> Step:
        return Step.model_validate({"kind": kind, **self.asked._asdict(), **fields})

    def mark(self, kind: Mark, item: Item | str, regions: tuple[str, ...] = ()) -> Step:
        """Mark an item. A rejection takes in what is folded into it, and so does its removal."""
        id = self.state.scope.catalog.item(item.id if isinstance(item, Item) else item).id
        record, beside, copies = self.state.record, [], []
        if kind == "like":
            passed = {id, *record.marks("like")}
            for result in self.state.results(SHOWN, fold=True):
                if passed.isdisjoint(one.id for one in (result, *result.similar)):
                    beside.append(result.id)
        elif kind == "reject" and isinstance(item, Result):
            copies = [one.id for one in item.similar]
        elif kind == "unmark":
            rejected = record.marks("reject").items()
            copies = [other for other, step in rejected if step.about == id != other]
        return self.step(kind, about=id, beside=beside, regions=regions, copies=copies)

    def choice(self, id: str | None) -> list[Step]:
        """Answer a question about pictures with one of them, or with none."""
        if not self.asked.choices:
            raise RavelError("the question shows no pictures to choose from")
        if id not in (None, *self.asked.choices):
            raise NoSuchCandidate("that item is not among the question's choices")
        if self.asked.question_kind == "confirm":
            typed = "yes" if id else "no"
        else:
            typed = f"picture {LETTERS[self.asked.choices.index(id)]}" if id else "none of these"
        return [self.step("answer", typed=typed, aside=True), self._verdict(id)]

    def answer(
        self, typed: str, shown: Sequence[Item] | None, *, screened: bool
    ) -> tuple[list[Step], Filters]:
        """Read a reply: its words for the ranker, its time, its pick and its marks.

        It is `screened` if conduct has cut a part of it.
        """
        retiming = bool(self.state.record.filters.when)
        told = time_in(typed, expected=retiming or self.asked.question_kind == "time")
        timing, filters = self.timing(told)
        text = told.rest
        if retiming and timing and {span.act for span in tag(text).spans} <= {Act.NO}:
            text = ""  # the `no` of `no, it was 2023` is about the time
        text, verdicts = self._verdicts(text)
        # A reply that only gives a new time, or only what was cut, leaves its question open.
        aside = self.asked.question_kind != "words" or bool((timing or screened) and not text)
        marks = self._spoken_marks("" if aside else self.asked.question or "", text, shown)
        answer = self.step("answer", text=text, typed=None if text == typed else typed, aside=aside)
        last = sorted([*verdicts, *marks], key=lambda step: step.kind == "found")
        return [answer, *timing, *last], filters

    def timing(self, told: TimeTold) -> tuple[list[Step], Filters]:
        """Return the step that a time in words makes, if it is a new one, and the filters then."""
        earlier = self.state.record.filters
        filters = earlier.without(told.denied) if told.denied else earlier
        filters = filters.during(told.period, told.words) if told.period else filters
        if (filters.after, filters.before) == (earlier.after, earlier.before):
            return [], earlier
        return [self.step("time", earlier=earlier)], filters

    def _verdicts(self, text: str) -> tuple[str, list[Step]]:
        """Split a reply into its other words, and its verdict on the question's pictures."""
        choices = self.asked.choices
        if not (choices and text):
            return text, []
        if (text := text.strip()) in choices:
            return "", [self._verdict(text)]
        if none := _NONE.match(text):
            return text[none.end() :], [self._verdict(None)]
        if self.asked.question_kind == "pictures" and (pick := _PICK.match(text)):
            return text[pick.end() :], [self._verdict(_named(pick["name"].lower(), choices))]
        is_it, rest = read_confirmation(text)
        if is_it is None or (is_it and self.asked.question_kind == "pictures"):
            return rest, []
        return rest, [self._verdict(choices[0] if is_it else None)]

    def _verdict(self, id: str | None) -> Step:
        if self.asked.question_kind == "pictures":
            return self.step("choose", about=id or "")
        if id:
            return self.mark("found", id)
        return self.mark(
            "reject", folded(self.asked.choices[0], self.state.results(SHOWN, fold=True))
        )

    def _spoken_marks(self, question: str, text: str, shown: Sequence[Item] | None) -> list[Step]:
        """Turn words such as `the second one is close` into marks."""
        if picks_options(question, text) or not (pointed := pointed_at(question, text)):
            return []
        if shown is None:
            shown = self.state.results(max(SHOWN, *(number for _, number in pointed)))
        if not shown or any(number > len(shown) for _, number in pointed):
            raise NoSuchCandidate(f"the candidates on show are 1 to {len(shown)}")
        regions = regions_liked(question, text, self.state.reading.bank)
        return [self.mark(_MARKS[act], shown[n - (n != LAST)], regions) for act, n in pointed]


def folded(id: str, results: Sequence[Result]) -> Result | str:
    """Return the result of this id, with what is folded into it, or the id if there is none."""
    return next((result for result in results if result.id == id), id)


def time_in(text: str, *, expected: bool = False) -> TimeTold:
    """Find a time in a text. Where one is `expected`, a bare `July` or `2019` is one."""
    if expected and (period := read_period(text)):
        return TimeTold("", " ".join(text.split()).strip("."), period)
    told = find_time(text, tag(text).language)
    if told.period is None and len(text.split()) == 1:
        # One word does not show its language. French is left out: `hier` is German too.
        guesses = (find_time(text, language) for language in ("es", "de"))
        return next((guess for guess in guesses if guess.period), told)
    return told


def screen_text(text: str, name: str) -> tuple[str, tuple[str, ...]]:
    """Return a text without what the conduct rules forbid, and the topics that were cut."""
    if len(text) > MAX_TEXT:
        raise RavelError(f"the {name} is over {MAX_TEXT:,} characters")
    return screen(text)


def _named(name: str, choices: tuple[str, ...]) -> str:
    """Find the choice that a letter, a number or an ordinal names."""
    for place, id in enumerate(choices):
        if name in (LETTERS[place].lower(), str(place + 1), _ORDINALS[place]):
            return id
    if name != "last":
        raise NoSuchCandidate(f"the choices are A to {LETTERS[len(choices) - 1]}")
    return choices[-1]
