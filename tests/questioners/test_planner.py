import itertools

import numpy as np
import pytest
from doubles import PEOPLE, dialogue, loop

from ravel.dialogue import Turn
from ravel.questioners.planner import expected_gain
from ravel.ranking.grounding import with_noise
from ravel.reading.reader import read_dialogue


def next_question(search, state):
    (question,) = search.ask([state])
    return question and question.text


def test_expected_gain_equals_playing_out_every_target_and_answer():
    rng = np.random.default_rng(0)
    belief = np.sort(rng.dirichlet(np.ones(7)))[::-1]
    slots = [rng.dirichlet(np.full(n, 0.3), 7).T for n in (2, 3)]
    gain = 0
    for first, second in itertools.product(*(with_noise(s, 1 / len(s)) for s in slots)):
        after = belief * first * second
        for target in range(7):
            gain += after[target] * np.log((target + 1) / (after >= after[target]).sum())
    assert expected_gain(belief, slots) == pytest.approx(gain, rel=1e-4)


@pytest.mark.parametrize(("differ_in", "word"), [("umbrella", "umbrella"), ("glasses", "glasses")])
def test_it_asks_about_what_sets_the_candidates_apart(differ_in, word):
    search = loop([f"a man {differ_in}", "a man"] * 10)
    assert word in next_question(search, search.start(["a man"], [0])[0])


@pytest.mark.parametrize("pictures", [["a man"], ["a man red top"] * 20])
def test_it_stops_when_no_answer_could_matter(pictures):
    search = loop(pictures)
    assert next_question(search, search.start(["a man"], [0])[0]) is None


def test_it_never_repeats_itself_and_runs_out():
    search = loop([f"a man {c} top {t}" for c in ("red", "blue") for t in ("hat", "dog", "jeans")])
    (state,) = search.start(["a man"], [0])
    while question := next_question(search, state):
        assert question not in state.dialogue.questions
        (state,) = search.tell([state], [Turn(question, "no idea")])
    assert 3 < len(state.dialogue.turns) < len(PEOPLE.questions)


def revealed(*texts):
    questions = read_dialogue(dialogue(*texts), PEOPLE).askable()
    return {name for question in questions for name in question.reveals}


def test_it_does_not_ask_what_it_was_told():
    left = revealed("a man in a red top with no bag", "", "jeans and a cap")
    told = {"person.kind", "top.colour", "backpack", "handbag", "bottoms.kind", "hat", "hat.kind"}
    assert not left & told
    assert {"top.kind", "bottoms.colour", "hat.colour"} <= left


def test_it_takes_nothing_for_granted():
    assert not revealed("a woman") & {"hat.kind", "scarf.colour", "beard"}
