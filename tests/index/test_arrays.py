"""An encoder's named arrays stay beside each item's vector, wherever that goes."""

import numpy as np
import pytest
from doubles import WordEncoder, paint, unit
from filming import scene

from ravel import Gallery
from ravel.index import approximate
from ravel.index.vector_cache import cached_items
from ravel.models.encoders.embeddings import Embeddings
from ravel.search import scope


def patches_of(vectors):
    return np.stack([vectors[:, 1:4], vectors[:, 4:7]], axis=1)


class PatchEncoder(WordEncoder):
    """Its array can be told from its vector, so that a mix-up shows."""

    def array_shapes(self):
        return {"patches": (2, 3)}

    def embed_images(self, images):
        vectors = self.encode_images(images)
        return Embeddings(vectors, {"patches": patches_of(vectors)})


def assert_aligned(items, count):
    assert items.arrays["patches"].shape == (count, 2, 3)
    np.testing.assert_allclose(items.arrays["patches"], patches_of(items.vectors), atol=1e-3)


@pytest.fixture
def photos(tmp_path):
    return [str(paint(tmp_path / f"photos/{n}.png", n % 19)) for n in range(20)]


@pytest.mark.parametrize("large", [5, 1000])
def test_through_every_change_to_an_index(tmp_path, photos, detector, monkeypatch, large):
    monkeypatch.setattr(approximate, "LARGE", large)
    monkeypatch.setattr(scope, "SHORTLIST", 4)
    gallery, folder = Gallery(tmp_path / "index", PatchEncoder()), tmp_path / "photos"
    gallery.add(folder)
    assert_aligned(gallery.catalog.items(), 20)
    paint(folder / "0.png", 77)
    scene(red=0.2, green=0.7).save(folder / "pair.png")
    gallery.add(folder, people=True, taken="2026-05-01")
    assert_aligned(gallery.catalog.items(), 23)
    gallery.forget(photos[3])
    assert_aligned(gallery.catalog.items(), 22)
    gallery.reindex(PatchEncoder("another"))
    assert_aligned(gallery.catalog.items(), 22)

    ranking = gallery.search("a man")._state.ranking
    candidates = ranking.loop.observe(ranking.state).candidates
    assert_aligned(candidates, 4 if large == 5 else 21)
    gallery.reindex(WordEncoder("plain"))
    assert gallery.catalog.items().arrays == {}


def test_through_the_vector_cache(photos):
    assert_aligned(cached_items(photos, PatchEncoder("patches")), 20)
    assert_aligned(cached_items(photos[::-1], later := PatchEncoder("patches")), 20)
    assert later.images == 0


def test_views_are_pooled_with_their_vectors():
    vectors = unit(np.random.default_rng(0).normal(1, 1, (3, 8)))
    pooled = Embeddings(vectors, {"patches": patches_of(vectors)}).pooled()
    np.testing.assert_allclose(pooled.vector, unit(vectors.sum(axis=0)), atol=1e-6)
    assert_aligned(Embeddings.stack([pooled]), 1)
    assert Embeddings(vectors, {"probes": np.full((3, 1), -2.0)}).pooled().arrays["probes"] == -2
