"""A gallery that is held compactly, and ranked through a shortlist."""

import gc
import os
import shutil
import weakref

import numpy as np
import pytest
from doubles import PEOPLE, WordEncoder, paint, resources, unit

from ravel import Gallery
from ravel.index import approximate, loading
from ravel.index.disk_rows import DiskRows
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.index.volumes import File
from ravel.models.encoders.embeddings import Embedding
from ravel.search import scope

COLOURS = ["red", "blue", "green", "black", "white", "pink"]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    """One picture has a poncho, and nothing else of what is told first."""
    rng, store = np.random.default_rng(0), Store(tmp_path_factory.mktemp("index"))
    kinds = [f"man {a} top {b} shorts" for a in COLOURS for b in COLOURS]
    vectors = rng.choice(resources(kinds).items.vectors, 1500) + rng.normal(0, 0.002, (1500, 768))
    vectors[700] = resources(["woman tartan poncho"]).items.vectors[0]
    entries = [Entry(File(f"/{n % 3}/{n}.jpg", 1, 1, "/"), f"{n:x}") for n in range(1500)]
    store.record_encoder("words", "words")
    store.put([*map(Row, entries, map(Embedding, unit(vectors)))], replacing=False)
    return store.folder


def played(index):
    search, seen = Gallery(index, WordEncoder()).search("a man in a red top"), []
    for step in (
        lambda: search.answer("blue shorts, no hat"),
        lambda: search.like(search.results()[4]),
        lambda: search.filter(folder="/1"),
        lambda: search.edit("a red top"),
        lambda: search.edit("blue shorts", "actually a woman with a tartan poncho"),
    ):
        step()
        seen.append(search.results())
    return seen, search


def test_it_ranks_as_the_exact_search_does(index, monkeypatch):
    exact, _ = played(index)
    monkeypatch.setattr(approximate, "LARGE", 1000)
    monkeypatch.setattr(scope, "SHORTLIST", 64)
    shortlisted, search = played(index)
    for ours, theirs in zip(shortlisted, exact, strict=True):
        assert len({r.id for r in ours} & {r.id for r in theirs}) >= 9
        assert [r.score for r in ours] == pytest.approx([r.score for r in theirs], abs=0.1)
    assert shortlisted[-1][0].path == "/1/700.jpg"
    assert len(search.results(9999)) == search.candidates == 500
    search.filter(source="videos")
    assert search.results() == []


def test_a_shortlist_is_freed_without_the_collector(index, monkeypatch):
    monkeypatch.setattr(approximate, "LARGE", 1000)
    search = Gallery(index, WordEncoder()).search("a man in a red top")
    search.like(search.results()[4])
    gc.disable()
    try:
        vectors = weakref.ref(search._state.ranking.loop.items.vectors)
        search.answer("blue shorts")
        assert vectors() is None
    finally:
        gc.enable()


def test_vectors_are_rebuilt_almost_exactly():
    vectors = unit(np.random.default_rng(0).normal(1, 1, (300, 260)))
    held = approximate.CompactVectors.empty(vectors[::2], len(vectors))
    held[0:100], held[100:300] = vectors[:100], vectors[100:]
    rebuilt = held[np.arange(300)]
    np.testing.assert_allclose(rebuilt, vectors, atol=1e-3)


def test_rows_from_disk_are_those_of_the_array(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "a.npy", array := rng.normal(size=(40, 7)).astype(np.float32))
    saved = DiskRows(tmp_path / "a.npy")
    for rows in ([], [*range(40)], *(rng.integers(0, 40, count) for count in range(60))):
        np.testing.assert_array_equal(saved[rows], array[rows])


def test_a_writer_saves_the_compact_form_and_nobody_reads_a_stale_one(index, tmp_path, monkeypatch):
    monkeypatch.setattr(approximate, "LARGE", 500)
    store, built = Store(shutil.copytree(index, tmp_path / "index")), []
    build = loading._build_compact
    monkeypatch.setattr(loading, "_build_compact", lambda *given: built.append(1) or build(*given))

    def best():
        built.clear()
        search = Gallery(store.folder, WordEncoder()).search("a woman with a tartan poncho")
        return search.results(1)[0].path, bool(built)

    assert best() == ("/1/700.jpg", True) and not store.derived.exists()
    Gallery(store.folder, WordEncoder()).add(paint(tmp_path / "new/a.png", 1))
    assert best() == ("/1/700.jpg", False)
    store.remove([File("/0/0.jpg", 1, 1, "/")])  # as by a writer that is then killed
    assert best() == ("/1/700.jpg", True)
    Gallery(store.folder, WordEncoder()).forget("/2")
    (coarse,) = store.derived.glob("*/coarse.npy")
    assert len(np.load(coarse)) == 1000 and best() == ("/1/700.jpg", False)
    os.truncate(coarse, 999)
    assert best() == ("/1/700.jpg", True)
    Gallery(store.folder, WordEncoder()).forget("/0", "/1")
    assert not store.derived.exists()


def test_a_good_fit_is_that_of_the_whole_gallery_and_not_of_its_sample(index, monkeypatch):
    def good_fit():
        return (
            Gallery(index, WordEncoder())
            .search("a man")
            ._scope.grounding.statistics.good_fit(PEOPLE)
        )

    exact = good_fit()
    monkeypatch.setattr(approximate, "LARGE", 1000)
    monkeypatch.setattr(approximate, "SAMPLE", 30)
    assert good_fit() == pytest.approx(exact, abs=0.02)
