import numpy as np
from doubles import BANKS, DIMENSIONS, WordEncoder, unit

from ravel.dialogue import Items
from ravel.models.encoders.regions import REGION_ARRAY, REGION_SHAPE
from ravel.models.encoders.text_cache import TextVectors
from ravel.ranking.grounding import GalleryStatistics
from ravel.search.picture_questions import Likeness, log_likelihood


def test_regions_count_for_people_and_not_for_things():
    rng = np.random.default_rng(0)
    regions = rng.standard_normal((20, *REGION_SHAPE), np.float32) / 50
    regions[1], regions[2:4] = regions[0], 0  # two people dressed alike, and two things
    vectors = unit(rng.standard_normal((20, DIMENSIONS)))
    items = Items(["x"] * 20, vectors, {REGION_ARRAY: regions})
    gallery = GalleryStatistics(items, TextVectors(WordEncoder()), BANKS)
    likeness = Likeness(gallery).between(gallery.pictures, gallery.pictures)
    assert np.allclose(likeness.diagonal(), 1, atol=1e-4)
    assert likeness[0, 1] > 0.5 and abs(likeness[2, 3]) < 0.2


def test_a_pick_favours_its_lookalikes_and_none_favours_the_rest():
    # The items: the two that were shown, a lookalike of each, and one like neither.
    likeness = np.array([[1, 0, 0.7, 0, 0], [0, 1, 0, 0.7, 0]], np.float32)
    assert np.argsort(-log_likelihood(likeness, 0)).tolist() == [0, 2, 4, 3, 1]
    assert log_likelihood(likeness, None).argmax() == 4
