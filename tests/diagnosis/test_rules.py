"""The sample, the statistics, the classifier and the judge's parsers."""

import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ravel.diagnosis.behaviour import attributes_in, negative_words
from ravel.diagnosis.judge import FLAGS, TEXTS, parse_flag, parse_verdict
from ravel.diagnosis.statistics import cohens_kappa, point_biserial, spearman
from ravel.diagnosis.transitions import Transition, sample_transitions
from ravel.dialogue import Dialogue, Turn
from ravel.dialogue.question_types import question_type

VERDICT = dict.fromkeys(FLAGS, True) | dict.fromkeys(TEXTS, "hair")


def test_worked_examples():
    # Ranks 1.5 1.5 4 4 4 against 1 3 2 4 5: a covariance of 5, over the root of 7.5 * 10.
    found = spearman([0, 0, 1, 1, 1], [-0.2, 0.1, 0, 0.3, 0.5])
    assert found == pytest.approx((5 / 75**0.5, 0.3081), abs=1e-4)
    labels, improved = np.array([1, 1, 0, 1, 0, 0, 0, 0]), np.arange(8) < 3
    by_eq_11 = (2 / 3 - 1 / 5) / labels.std() * (3 * 5 / 8**2) ** 0.5
    assert point_biserial([*labels], [*improved]).value == pytest.approx(by_eq_11)
    # 20 both yes, 5 and 10 split, 15 both no: 0.7 observed, 0.5 by chance.
    first, second = [1] * 25 + [0] * 25, [1] * 20 + [0] * 5 + [1] * 10 + [0] * 15
    assert cohens_kappa(first, second) == pytest.approx(0.4)


@pytest.mark.parametrize("statistic", [spearman, point_biserial, cohens_kappa])
def test_constant_labels_are_undefined(statistic):
    for pair in ([1] * 4, [0, 1, 0, 1]), ([0, 1, 0, 1], [0] * 4), ([1] * 4, [1] * 4), ([], []):
        assert statistic(*pair) is None


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), min_size=1, max_size=5))
def test_the_sample_is_balanced_by_round_and_stratified(sizes):
    def step(t, n, after, invalid=None):
        turn = Turn(f"{n} {after} {invalid}", "", invalid)
        return Transition("k", "i", Dialogue("", (Turn("", ""),) * t), (), turn, 5, after)

    steps = [step(0, 0, 5, "repeat")]
    for t, (better, rest) in enumerate(sizes):
        steps += [step(t, n, 1) for n in range(better)] + [step(t, n, 5) for n in range(rest + 1)]
    sample = sample_transitions(steps, 40 * len(sizes))
    assert sample == sample_transitions(steps[::-1], 40 * len(sizes)) and steps[0] not in sample
    drawn = Counter((one.round - 1, one.gain > 0) for one in set(sample))
    for t, (better, rest) in enumerate(sizes):
        assert drawn[t, True] + drawn[t, False] == min(40, better + rest + 1)
        assert drawn[t, True] == 10 or better < 10 or rest + 1 < 30


@pytest.mark.parametrize(
    ("question", "kind"),
    [
        ("Is it\nA) red\nB) blue?", "multiple choice"),
        ("  WAS there anything else?", "yes/no"),
        ("What about his appearance or surroundings?", "broad open"),
        ("How long was it (the coat)?", "local open"),
        ("Can you describe her shoes?", "local open"),
        ("Can you tell me that again?", "other"),
        ("Island or mainland?", "other"),
    ],
)
def test_question_types(question, kind):
    assert question_type(question) == kind


def test_words_are_counted_whole():
    assert negative_words("No, he isn't. Nobody knows; there is not a knot.") == 3
    assert attributes_in("What of that laptop, her Boots or short hair?") == ["shoes", "hair"]


def test_a_verdict_is_whole_or_nothing():
    assert parse_verdict(f"Here:\n```json\n{json.dumps(VERDICT | {'more': 1})}\n```") == VERDICT
    for name in VERDICT:
        assert parse_verdict(json.dumps(VERDICT | {name: 1})) is None
        assert parse_verdict(json.dumps({k: v for k, v in VERDICT.items() if k != name})) is None
    assert [*map(parse_flag, ["Yes.", " **no**", "Not sure", "Nothing"])] == [
        True,
        False,
        None,
        None,
    ]


@given(st.text('{}[]":, true\\n') | st.text())
def test_rubbish_is_never_a_verdict(reply):
    assert parse_verdict(reply) is None and parse_verdict("{" * 5000 + reply + "}") is None
