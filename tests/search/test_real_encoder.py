"""The drawn set through SigLIP 2."""

import random

import numpy as np
import pytest

from ravel import Gallery
from ravel.datasets.drawing import draw
from ravel.datasets.synthetic import random_figure, recollections
from ravel.dialogue import Memory
from ravel.witnesses.extractive import ExtractiveWitness

pytestmark = pytest.mark.real

FIGURES = [random_figure(random.Random(number)) for number in range(40)]


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("figures")
    for number, figure in enumerate(FIGURES):
        draw(figure, random.Random(number)).save(folder / f"{number:02}.png")
    gallery = Gallery(tmp_path_factory.mktemp("index"))
    gallery.add(folder)
    return gallery


def ranks(search):
    return np.argsort([result.path for result in search.results(len(FIGURES))]) + 1


def test_backpack_moves_backpacks_up_and_no_backpack_down(gallery):
    having = [bool(figure.backpack) for figure in FIGURES]
    search, means = gallery.search("a person in a red top"), []
    for answer in ("backpack", "no idea", "no backpack"):
        search.answer(answer)
        means.append(ranks(search)[having].mean())
        search.undo()
    assert means[0] + 2 < means[1] < means[2] - 2


def test_a_few_terse_answers_find_the_figure(gallery):
    found = []
    for number, figure in enumerate(FIGURES[:8]):
        search, memory = (
            gallery.search("a person"),
            Memory(" ".join(recollections(figure).values())),
        )
        for _ in range(4):
            search.answer(*ExtractiveWitness(terse=True).answer([memory], [search.question]))
        found.append(ranks(search)[number])
    assert np.median(found) == 1


def test_every_figure_has_regions(gallery):
    assert gallery.catalog.items().arrays["regions"].any(axis=1).all()


def test_a_colour_is_bound_to_its_garment(gallery):
    wins = []
    for number, figure in enumerate(FIGURES):
        if (top := figure.top_colour) != (legs := figure.lower_colour):
            told = "a person in a {} top and {} trousers"
            right, swapped = (gallery.search(told.format(*c)) for c in ((top, legs), (legs, top)))
            wins.append(ranks(right)[number] < ranks(swapped)[number])
    assert np.mean(wins) > 0.9


def test_a_result_says_which_phrases_it_fits(gallery):
    colours = [figure.top_colour for figure in FIGURES]
    search = gallery.search(f"a person in a {colours[0]} top")
    fact = search.understood[-1]
    results = sorted(search.results(len(FIGURES)), key=lambda result: result.path)
    has_it, whys = np.array(colours) == colours[0], search.explain(results)
    fits, misfits = (np.array([fact in getattr(w, s) for w in whys]) for s in ("fits", "misfits"))
    assert fits[has_it].mean() > 0.5 > 0.15 > fits[~has_it].mean()
    assert not misfits[has_it].any() and misfits[~has_it].mean() > 0.5


def test_a_like_in_one_region_raises_what_is_alike_there(gallery):
    example, means = sorted(gallery.search("a person").results(40), key=lambda r: r.path)[0], {}
    alike = [figure.lower_colour == FIGURES[0].lower_colour for figure in FIGURES[1:]]
    for part in ("legs", "jacket"):
        search = gallery.search("a person")
        search.like(example, part)
        means[part] = ranks(search)[1:][alike].mean()
    assert means["legs"] + 5 < means["jacket"]


@pytest.mark.parametrize(
    ("text", "regions"),
    [
        ("same jacket as 3", {"upper"}),
        ("like 2 but darker trousers", {"head", "upper", "feet", "carried"}),
        ("the second one is close", set()),
    ],
)
def test_words_say_in_which_regions_a_candidate_is_alike(gallery, text, regions):
    search = gallery.search("a person")
    search.answer(text)
    assert search.record.steps[-1].kind == "like" and {*search.record.steps[-1].regions} == regions
