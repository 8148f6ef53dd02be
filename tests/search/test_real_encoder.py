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
