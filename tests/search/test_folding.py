import numpy as np

from ravel.index.catalog import Item
from ravel.index.ingest.scan import File
from ravel.index.schema import Entry
from ravel.index.thumbnails import Thumbnails
from ravel.media.views import Location
from ravel.search import duplicates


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
