import numpy as np
import pytest
from doubles import WordEncoder, paint

from ravel import Gallery, RavelError
from ravel.index.catalog import Catalog
from ravel.index.store import Store


class Opposite(WordEncoder):
    stops_after = None

    def encode_images(self, images):
        if self.images == self.stops_after:
            raise KeyboardInterrupt
        return -super().encode_images(images)


@pytest.fixture
def index(tmp_path):
    """Of 41 files, two of them equal."""
    for number in range(41):
        paint(tmp_path / f"photos/{number}.png", number % 40)
    Gallery(index := tmp_path / "index", WordEncoder()).add(tmp_path / "photos")
    return index


def interrupted(index):
    encoder = Opposite("opposite")
    encoder.stops_after = 32
    with pytest.raises(KeyboardInterrupt):
        Gallery(index, WordEncoder()).reindex(encoder)


def test_the_old_encoder_serves_until_the_new_one_is_done(index, tmp_path):
    interrupted(index)
    old = Gallery(index, WordEncoder())
    assert len(old.search("a hat").results(99)) == 41
    paint(tmp_path / "photos/0.png", 77)
    old.add(tmp_path / "photos")
    before = Catalog(Store(index)).items()

    (gallery := Gallery(index, WordEncoder())).reindex(encoder := Opposite("opposite"))
    after = Catalog(Store(index)).items()
    assert encoder.images <= 10 and [*after.paths] == [*before.paths]
    np.testing.assert_array_equal(after.vectors, -before.vectors)
    assert len([*index.glob("*.lance")]) == 1
    assert gallery.add(tmp_path / "photos").unchanged == 41 and gallery.search("a hat").results()
    with pytest.raises(RavelError, match="ravel reindex"):
        old.search("a hat")


def test_a_missing_file_stops_it_and_nothing_is_lost(index, tmp_path):
    (tmp_path / "photos/7.png").unlink()
    with pytest.raises(RavelError, match=r"7\.png: No such file.*keeps its encoder"):
        Gallery(index, WordEncoder()).reindex(Opposite("opposite"))
    assert len(Gallery(index, WordEncoder()).search("a hat").results(99)) == 41


def test_forget_reaches_an_unfinished_table(index, tmp_path):
    interrupted(index)
    Gallery(index, WordEncoder()).forget(tmp_path / "photos")
    assert not any(b"photos/" in path.read_bytes() for path in index.rglob("*") if path.is_file())
