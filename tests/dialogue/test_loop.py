import dataclasses

import numpy as np
import pytest
from doubles import resources

from ravel import RavelError
from ravel.dialogue import Candidates, Loop, Memory, Observation

ITEMS = resources([f"picture {i}" for i in range(9)]).items


class Spy:
    """All three roles, remembering what each was given."""

    def __init__(self, *questions):
        self.questions, self.scored, self.seen, self.heard = list(questions), [], [], []

    def score(self, dialogues):
        self.scored += dialogues
        return np.tile(np.arange(9.0), (len(dialogues), 1))

    def ask(self, observations):
        self.seen += observations
        return self.questions

    def answer(self, memories, questions):
        self.heard += questions
        return [memory.text for memory in memories]


def play(spy, memory="A hat.", description="A man.", **options):
    loop, count = Loop(ITEMS, spy, spy, **options), len(spy.questions)
    return loop.round(
        loop.start([description] * count, range(count)), spy, [Memory(memory)] * count
    )


def test_an_invalid_question_spends_the_round_and_a_stop_does_not():
    spy = Spy("What is on his head?", "Hat?", None)
    valid, invalid, stopped = (state.dialogue.turns for state in play(spy))
    assert (valid[0].answer, valid[0].invalid) == ("A hat.", None)
    assert (invalid[0].answer, invalid[0].invalid) == ("", "too short")
    assert stopped == ()
    assert spy.heard == ["What is on his head?"]


def test_the_gate_can_be_switched_off_but_conduct_cannot():
    spy = Spy("Hat?", "What is the man's ethnicity?", "Is the man black or white?")
    reasons = [state.dialogue.turns[0].invalid for state in play(spy, gate=False)]
    assert reasons == [None, "conduct", "conduct"]


def test_no_ranker_is_given_what_conduct_rules_out():
    spy = Spy("What is on his head?")
    (state,) = play(spy, memory="A Jewish man in a hat.", description="A white man.")
    assert state.left_out == ("religion",)
    assert "Jewish" not in repr(spy.scored) and "white" not in repr(spy.scored)


def test_a_questioner_sees_four_candidates_and_nothing_of_the_target():
    spy = Spy("What is on his head?")
    play(spy)
    assert spy.seen[0].candidates.paths == tuple(f"picture {i}" for i in (8, 7, 6, 5))
    fields = [
        field.name for record in (Observation, Candidates) for field in dataclasses.fields(record)
    ]
    assert fields == ["dialogue", "candidates", "seed", "paths", "vectors", "scores", "arrays"]


@pytest.mark.parametrize("scores", [np.zeros((1, 3)), np.full((1, 9), np.nan)])
def test_a_broken_ranker_is_named(scores):
    spy = Spy(None)
    spy.score = lambda dialogues: scores
    with pytest.raises(RavelError, match="the ranker gave"):
        play(spy)
