import io
from datetime import datetime, timedelta

import numpy as np
import pytest
from filming import COATS
from PIL import Image

from ravel.index.catalog import Item
from ravel.index.schema import Entry, file_id
from ravel.index.thumbnails import Thumbnails
from ravel.index.volumes import File
from ravel.media.pictures import as_jpeg
from ravel.media.views import Location
from ravel.search import duplicates

NINE = datetime(2026, 5, 1, 9)


def test_hours_of_one_scene_fold_without_comparing_every_pair(tmp_path, monkeypatch):
    entry, compared = Entry(File("/yard.mp4", 1, 1, "/"), "0"), []
    times = np.random.default_rng(0).permutation(
        [t for t in range(0, 20_000, 10) if t // 100 != 50]
    )
    frames = [
        Item(
            id=str(t), path="/yard.mp4", taken=None, entry=entry, locations=(Location(t),), track=()
        )
        for t in times.tolist()
    ]
    follows = duplicates._follows
    monkeypatch.setattr(duplicates, "_follows", lambda *pair: compared.append(1) or follows(*pair))
    groups = duplicates.fold(frames, np.ones((len(frames), 1)), 9, Thumbnails(tmp_path))
    assert sorted(map(len, groups)) == [500, 1490] and len(compared) < 3 * len(frames)


@pytest.fixture
def folded(tmp_path):
    """Fold items, each a name, a picture, its seconds after nine and any location in its file."""

    def fold(*shown, vectors=None):
        thumbnails, items = Thumbnails(tmp_path), []
        for name, image, seconds, *place in shown:
            taken = None if seconds is None else NINE + timedelta(seconds=seconds)
            entry = Entry(File(f"/{name}", 1, 1, "/"), file_id(name), taken, "file")
            locations = (Location(*place),)
            thumbnails.put(entry.digest, locations[0], image)
            fields = {"entry": entry, "locations": locations, "track": locations}
            items.append(Item(id=name, path=f"/{name}", taken=taken, **fields))
        vectors = np.ones((len(items), 1)) if vectors is None else vectors
        return duplicates.fold(items, vectors, 9, thumbnails)

    return fold


def street(coat=None, left=300):
    blocks = np.random.default_rng(0).integers(110, 170, (18, 32, 3), dtype=np.uint8)
    image = Image.fromarray(blocks).resize((640, 360), Image.Resampling.NEAREST)
    if coat:
        image.paste(COATS[coat], (left, 200, left + 16, 230))
    return image


@pytest.mark.parametrize("step", [None, 1, 86_400])
def test_different_people_before_a_fixed_camera_stay_apart(folded, step):
    photos = [(f"{coat}.jpg", street(coat), step and n * step) for n, coat in enumerate(COATS)]
    assert folded(*photos, ("empty.jpg", street(), step and 3 * step)) == [[0], [1], [2], [3]]


def test_frames_and_tracks_fold_until_someone_else_appears(folded):
    views = [street("red"), street("red", 400), street("blue", 400)]
    assert folded(*[("a.mp4", v, None, 3.0 * n) for n, v in enumerate(views)]) == [[0, 1], [2]]
    crops = [street(coat).crop((296, 196, 320, 234)) for coat in ("red", "red", "blue")]
    tracks = [("a.mp4", crop, None, 2.0 * n, (0.4, 0.4, 0.5, 0.7)) for n, crop in enumerate(crops)]
    assert folded(*tracks) == [[0, 1], [2]]


def test_copies_fold_but_not_the_same_view_on_another_day(folded):
    small = Image.open(io.BytesIO(as_jpeg(street("red"), 256, quality=40)))
    copies = [("a.jpg", street("red"), 0), ("sent.jpg", small, None), ("utc.jpg", small, 7200)]
    assert folded(*copies, ("next.jpg", street("red"), 86_400)) == [[0, 1, 2], [3]]


def test_a_burst_folds_though_the_camera_and_the_person_move(folded):
    views = [street("red", 300 + 30 * n).crop((9 * n, 4 * n, 600, 340)) for n in range(3)]
    assert folded(*[(f"{n}.jpg", view, n) for n, view in enumerate(views)]) == [[0, 1, 2]]


def test_a_live_photo_is_one_result_and_a_namesake_is_not(folded):
    still, video = ("IMG_1.HEIC", street("red"), 1), ("IMG_1.MOV", street("red", 200))
    assert folded(still, (*video, 0, 0.0), (*video, 3, 3.0), vectors=np.eye(3)) == [[0, 1, 2]]
    assert folded((*video, None, 0.0), still) == [[0, 1]]
    assert folded(still, (*video, 86_400, 0.0)) == [[0], [1]]
