"""Choosing what a search asks next: in words, with pictures, when it was, or whether that is it."""

from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from ravel.dialogue import Items, take_rows
from ravel.questioners.planner import Planner
from ravel.questioners.suggested_answers import suggest
from ravel.search.picture_questions import CHOICES, POOL, Likeness, choose_pictures
from ravel.search.saved import QuestionKind, SearchRecord, Step
from ravel.search.state import SearchState
from ravel.search.steps import actions
from ravel.search.timeline import periods_splitting
from ravel.threads import one_thread

CLOSEST = "Which of these is closest?"
IS_IT = "Is this the one you are looking for?"
WHEN = "Roughly when was the picture taken?"
NONE_OF_THESE = "none of these"
MAX_PICTURE_QUESTIONS, MAX_CONFIRMATIONS = 8, 3
CLEAR_LEAD = 4.0  # see `stands_clear`
_RIVALS = 20  # the results behind the best, which show what a usual lead is
_WORDS_FIRST = 3  # answers in words, after which one that tells nothing brings pictures
_WORDS_IN_A_ROW, _PICTURES_IN_A_ROW = 6, 3
_WORDS_BEFORE_TIME = 2
_TRIES = 3  # of a questioner whose questions are refused, before the planner asks instead


class NextQuestion(NamedTuple):
    """A question, named as the fields of a `SearchRecord`. `choices` are item ids."""

    question: str | None = None
    question_kind: QuestionKind = "words"
    choices: tuple[str, ...] = ()

    @classmethod
    def pending_in(cls, source: SearchRecord | Step) -> "NextQuestion":
        return cls(source.question, source.question_kind, source.choices)


def next_question(state: SearchState) -> NextQuestion:
    """Choose the next question. Each kind but `words` has a limit, so that every search ends."""
    _ = state.ranking  # a ranker that fails does so now, while the change can still be refused
    if state.record.found or not state.candidates:
        return NextQuestion()
    if follow_up := _follow_up(state):
        return NextQuestion(follow_up)
    replies = [steps for steps in actions(state.record.steps) if steps[0].kind == "answer"]
    kinds = [steps[0].question_kind for steps in replies]
    if confirmation := _confirmation(state, replies):
        return confirmation
    when = "time" not in kinds and not state.record.filters.timed
    if when and kinds.count("words") >= _WORDS_BEFORE_TIME and _periods(state):
        return NextQuestion(WHEN, "time")
    declined = [
        steps[0].question_kind == "pictures" and all(step.kind != "choose" for step in steps)
        for steps in replies
    ]
    may_show = kinds.count("pictures") < MAX_PICTURE_QUESTIONS and not any(declined[-1:])
    due = may_show and not any(declined) and _pictures_are_due(state, kinds)
    if due and (pictures := _picture_question(state)):
        return pictures
    if words := _word_question(state):
        return NextQuestion(words)
    if when and _periods(state):
        return NextQuestion(WHEN, "time")
    return (may_show and sum(declined) < 2 and _picture_question(state)) or NextQuestion()


def is_moot(state: SearchState) -> bool:
    """Tell whether the pending question shows what is no candidate, or asks a time that is set."""
    record = state.record
    return not state.offers(record.choices) or (
        record.question_kind == "time" and record.filters.timed
    )


def suggestions(state: SearchState, asked: NextQuestion) -> list[str]:
    """List short answers to a question, the likeliest first."""
    if asked.question is None or not state.candidates:
        return []
    if asked.question_kind == "time":
        return _periods(state)
    if asked.question_kind != "words":
        return ["yes", "no"] if asked.question_kind == "confirm" else [NONE_OF_THESE]
    ranking, reading, grounding = state.ranking, state.reading, state.scope.grounding
    if reading.ambiguity:
        return reading.ambiguity.choices(reading.bank)
    with one_thread():
        loop = replace(ranking.loop, questioner=Planner(grounding))
        best = loop.observe(ranking.state).candidates
        return suggest(asked.question, reading.bank, grounding, best)


def stands_clear(scores: list[float]) -> bool:
    """Tell whether the first of these falling scores leads by more than chance would give.

    In an exponential tail, the best's lead is on average the others' mean excess over the last.
    That holds at any ranker's scale.
    """
    if len(scores) < 5:
        return len(scores) == 1
    usual = np.mean(scores[1:-1]) - scores[-1]
    return bool(scores[0] - scores[1] > CLEAR_LEAD * usual)


def _follow_up(state: SearchState) -> str | None:
    """Return the question that the conversation calls for. An edit leaves one standing."""
    reading, record = state.reading, state.record
    if record.steps and actions(record.steps)[-1][0].kind == "edit":
        stays = record.question_kind == "words" and reading.can_ask(record.question or "")
        return record.question if stays else None
    return reading.follow_up


def _word_question(state: SearchState) -> str | None:
    """Ask the questioner. A question that the gate or the conduct rules refuse is not shown."""
    ranked, loop = state.ranking.state, state.ranking.loop
    if not isinstance(loop.questioner, Planner):
        for attempt in range(_TRIES):
            with state.scope.questioner_lock:
                (question,) = loop.ask([replace(ranked, seed=attempt)])
            if question is None or not question.invalid:
                return question.text if question else None
    (question,) = replace(loop, questioner=Planner(state.scope.grounding)).ask([ranked])
    return question.text if question and not question.invalid else None


def _confirmation(state: SearchState, replies: list[list[Step]]) -> NextQuestion | None:
    """Ask about a candidate that stands clear, unless its person has judged it already."""
    asked = [steps[0].choices for steps in replies if steps[0].question_kind == "confirm"]
    if len(asked) >= MAX_CONFIRMATIONS or (replies and replies[-1][0].question_kind == "confirm"):
        return None
    results = state.results(1 + _RIVALS, fold=True)
    if not stands_clear([result.score for result in results]):
        return None
    best, judged = results[0], {*state.record.marks("like"), *(ids[0] for ids in asked)}
    known = any(
        one.id in judged or one.entry.digest == state.record.example_digest
        for one in (best, *best.similar)
    )
    return None if known or state.nothing_fits else NextQuestion(IS_IT, "confirm", (best.id,))


def _pictures_are_due(state: SearchState, kinds: list[QuestionKind]) -> bool:
    """Tell whether pictures would gain more than words, going by what the answers have given.

    A questioner cannot know that its witness has nothing more to tell, but the answers show it.
    """
    kinds = [kind for kind in kinds if kind in ("words", "pictures")]
    run = len([*takewhile(lambda kind: kind == kinds[-1], reversed(kinds))])
    if kinds[-1:] == ["pictures"]:
        return run < _PICTURES_IN_A_ROW
    if kinds.count("words") < _WORDS_FIRST:
        return False
    dialogue = state.record.dialogue
    earlier = state.scope.grounding.read(replace(dialogue, turns=dialogue.turns[:-1]))
    return run >= _WORDS_IN_A_ROW or earlier.facts == state.reading.facts


def _picture_question(state: SearchState) -> NextQuestion | None:
    if state.candidates <= CHOICES:  # they are all in view already
        return None
    record, ranking, grounding = state.record, state.ranking, state.scope.grounding
    catalog, items, best = state.scope.catalog, ranking.loop.items, ranking.state.best(POOL)
    shown = [id for step in record.steps if step.kind == "choose" for id in step.choices]
    seen = np.unique(np.array(catalog.find_all([*shown, *record.marks("like")]), np.intp))
    pool = grounding.pictures_of(Items((), items.vectors[best], take_rows(items.arrays, best)))
    likeness = Likeness(grounding.statistics)
    with one_thread():
        to_seen = np.zeros((0, len(best)), np.float32)
        if len(seen):
            to_seen = likeness.between(grounding.pictures_of(catalog.items(seen)), pool)
        chosen = choose_pictures(likeness.between(pool, pool), to_seen)
    ids = tuple(item.id for item in catalog.at(ranking.rows[best[chosen]]))
    return NextQuestion(CLOSEST, "pictures", ids) if len(ids) > 1 else None


def _periods(state: SearchState) -> list[str]:
    if state.candidates <= CHOICES:
        return []
    rows = state.ranking.rows[state.ranking.state.best(POOL)]
    return periods_splitting(state.scope.catalog.first_time[rows].tolist(), datetime.now())
