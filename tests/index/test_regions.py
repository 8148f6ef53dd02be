"""Regions in the index: stored for people alone, and added to an index that has none."""

import numpy as np
import pytest
from doubles import paint

from ravel import Gallery
from ravel.index import schema
from ravel.index.ingest import encoding
from ravel.index.store import Store
from ravel.models.encoders.base import DualEncoder
from ravel.models.encoders.regions import REGION_ARRAY, REGION_SHAPE, RegionTexts

pytestmark = pytest.mark.usefixtures("float32")


@pytest.fixture(autouse=True)
def every_picture_is_of_a_person(monkeypatch):
    monkeypatch.setattr(RegionTexts, "show_people", lambda _, vectors: [*range(len(vectors))])


@pytest.fixture
def old(tmp_path, tiny, monkeypatch):
    """An index of six photos that was made without regions."""
    with monkeypatch.context() as patch:
        patch.setattr(DualEncoder, "array_shapes", lambda _: {})
        photos = [paint(tmp_path / f"photos/{n}.png", 40 * n) for n in range(6)]
        Gallery(tmp_path / "index", tiny("siglip")).add(photos)
    return tmp_path / "index"


def regions(index):
    return Gallery(index).catalog.items().arrays.get(REGION_ARRAY)


def test_an_item_grows_by_under_3_kb_and_a_thing_by_nothing(tmp_path, tiny, monkeypatch):
    monkeypatch.setattr(RegionTexts, "show_people", lambda *_: [0])
    gallery = Gallery(tmp_path / "index", tiny("siglip"))
    gallery.add([paint(tmp_path / f"{n}.png", 40 * n) for n in range(2)])
    stored = Store(tmp_path / "index").read([], embeddings=True)
    assert stored["array_regions"].combine_chunks().value_lengths().to_pylist() == [
        *REGION_SHAPE,
        0,
    ]
    assert schema.embeddings_of(stored).arrays[REGION_ARRAY][0].nbytes < 3000
    assert len(gallery.search("a man in blue jeans, no hat").results()) == 2


def test_no_item_has_regions_until_all_do_and_the_upgrade_resumes(old, tmp_path, monkeypatch):
    gallery = Gallery(old)
    gallery.add(paint(tmp_path / "new.png", 7), upgrade=False)
    assert regions(old) is None and len(gallery) == 7

    def put_once(store, rows, *, replacing, put=Store.put):
        put(store, rows, replacing=replacing)
        raise KeyboardInterrupt

    with monkeypatch.context() as killed, pytest.raises(KeyboardInterrupt):
        killed.setattr(encoding, "BATCH", 4)
        killed.setattr(Store, "put", put_once)
        gallery.add(tmp_path / "photos")
    assert regions(old) is None and len(gallery.search("a man").results()) == 7

    read = []
    monkeypatch.setattr(
        encoding, "_read", lambda p, side, r=encoding._read: read.append(p) or r(p, side)
    )
    gallery.add(tmp_path / "photos")
    assert len(read) == 3 and regions(old).any(axis=1).all()
    fresh = Gallery(tmp_path / "fresh", gallery._encoder)
    fresh.add(tmp_path / "photos", tmp_path / "new.png")
    np.testing.assert_allclose(regions(old), regions(tmp_path / "fresh"), atol=1e-5)


def test_the_upgrade_waits_for_an_absent_drive(old, tmp_path, capsys):
    (tmp_path / "photos").rename(tmp_path / "away")
    Gallery(old).add(paint(tmp_path / "new.png", 7))
    assert "Regions wait for" in capsys.readouterr().err
    assert regions(old) is None and len(Gallery(old)) == 7
