import numpy as np
import pytest
from PIL import Image

from ravel.index.ingest.appearance import measure_appearance
from ravel.index.ingest.tracking import Tracker, detections

SIZE = (320, 160)
SKIN, GREY, GRASS = (200, 160, 130), (150, 150, 150), (70, 130, 50)
NAVY, BROWN, BLACK = (30, 35, 70), (65, 40, 30), (25, 25, 25)
ANN, BOB = (NAVY, BLACK), (BROWN, BLACK)  # the colours of a top and of trousers


def frame(rng, *people, ground=GREY):
    """Draw people, each an outfit and a box's left and top, the last in front, and detect them."""
    image, rows = Image.new("RGB", SIZE, ground), []
    for (coat, trousers), x, y in people:
        image.paste(SKIN, (x + 10, y, x + 22, y + 13))
        image.paste(coat, (x + 3, y + 13, x + 29, y + 42))
        image.paste(trousers, (x + 7, y + 42, x + 25, y + 80))
        box = np.array([x, y, x + 32, y + 80]) + rng.normal(0, 0.5, 4)
        rows.append([*(box / (SIZE * 2)).clip(0, 1), 0.99])
    noisy = (np.asarray(image) + rng.normal(0, 3, (*SIZE[::-1], 3))).clip(0, 255)
    return Image.fromarray(noisy.astype(np.uint8)), np.array(rows, np.float32).reshape(-1, 5)


def tracks(frames):
    """Track frames at two a second, and return the left sides of each track's boxes, in pixels."""
    tracker, parts = Tracker(2), []
    for number, (image, found) in enumerate(frames):
        parts += tracker.update(number / 2, detections(number / 2, image, found))
    parts += tracker.finish()
    return sorted([location.box[0] * SIZE[0] for location in part.track] for part in parts)


def appearance(*people, ground=GREY):
    """Measure the appearance of the first of the people."""
    image, found = frame(np.random.default_rng(0), *people, ground=ground)
    return measure_appearance(image, tuple(found[0, :4]), found[1:, :4])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("ann", "bob"),
    [
        ([80, 100, 120, 140, 160, 180, 200], [204, 184, 164, 144, 124, 104, 84]),
        ([80, 100, 120, 140, 120, 100, 80], [204, 184, 164, 144, 164, 184, 204]),
    ],
    ids=["pass", "turn back"],
)
def test_two_people_in_dark_clothes_keep_their_tracks_when_they_cross(ann, bob, seed):
    rng = np.random.default_rng(seed)
    frames = [frame(rng, (ANN, a, 40), (BOB, b, 46)) for a, b in zip(ann, bob, strict=True)]
    image, found = frames[3]
    frames[3] = image, found[1:]  # Ann is behind Bob, and the detector misses her
    assert tracks(frames) == [pytest.approx(ann[:3] + ann[4:], abs=2), pytest.approx(bob, abs=2)]


def test_a_lookalike_who_comes_in_does_not_inherit_the_track_of_one_who_left():
    rng = np.random.default_rng(0)
    lefts = [226, 246, 266, 286, None, None, 286, 266, 246]
    frames = [frame(rng, (ANN, x, 40)) if x else frame(rng) for x in lefts]
    assert [len(track) for track in tracks(frames)] == [4, 3]


def test_the_same_colours_on_other_body_regions_differ_more_than_another_background():
    ann = appearance((ANN, 100, 40))
    on_grass, swapped = appearance((ANN, 100, 40), ground=GRASS), appearance((ANN[::-1], 100, 40))
    assert ann.distance(on_grass) < ann.distance(swapped) / 2


def test_an_occluded_view_does_not_change_an_appearance():
    ann, behind = appearance((ANN, 100, 40)), appearance((ANN, 100, 40), (BOB, 110, 42))
    np.testing.assert_array_equal(ann.updated(behind).histograms, ann.histograms)
    assert behind.updated(ann).distance(ann) < behind.distance(ann) / 2
