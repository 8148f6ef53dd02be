import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ravel.evaluation.metrics import best_log_rank_integral, interval, per_query, rank_metrics


def test_the_worked_ranking():
    ids = np.array([1, 2, 1, 3, 2])
    first = rank_metrics(np.array([0.9, 0.8, 0.3, 0.5, 0.1]), ids == 1)
    second = rank_metrics(np.array([0.7, 0.2, 0.6, 0.4, 0.5]), ids == 2)
    assert (first.rank, second.rank) == (1, 3)
    values = per_query(
        *([[getattr(s, name)] for s in (first, second)] for name in ("rank", "ap", "inp"))
    )
    means = [values[name].mean() for name in ("r1", "map", "minp")]
    assert means == pytest.approx([50, 55.8333, 45], abs=1e-4)


def test_the_worked_bri():
    assert best_log_rank_integral([[8, 4, 6, 1]]).mean() == pytest.approx(1.270770, abs=1e-6)
    both = best_log_rank_integral([[8, 4, 6, 1], [2, 5, 2, 2]])
    assert both.mean() == pytest.approx(0.981959, abs=1e-6)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30), st.integers(0, 5))
def test_standing_agrees_with_a_sort_that_breaks_ties_against_the_target(gallery, score):
    gallery = [*gallery, (score, True)]
    ordered = sorted(gallery, key=lambda item: (-item[0], item[1]))
    places = [place for place, (_, positive) in enumerate(ordered, 1) if positive]
    found = rank_metrics(*map(np.array, zip(*gallery, strict=True)))
    assert found.rank == places[0]
    assert found.ap == pytest.approx(sum(j / p for j, p in enumerate(places, 1)) / len(places))
    assert found.inp == pytest.approx(len(places) / places[-1])


@given(st.lists(st.integers(1, 999), min_size=2, max_size=8))
def test_bri_agrees_with_its_formula(ranks):
    logs = [math.log(min(ranks[: t + 1])) for t in range(len(ranks))]
    naive = sum(logs[t] + logs[t + 1] for t in range(len(ranks) - 1)) / 2 / (len(ranks) - 1)
    assert best_log_rank_integral([ranks])[0] == pytest.approx(naive)


def test_the_interval_is_over_identities():
    values, identities = np.random.default_rng(0).standard_normal(400), list(map(str, range(400)))
    low, high = interval(values, identities)
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert interval(np.tile(values, 5), identities * 5) == pytest.approx([low, high])
