"""A gallery that is held compactly, and ranked through a shortlist."""

import gc
import os
import shutil
import weakref

import numpy as np
import pytest
from doubles import WordEncoder, paint, resources, unit

from ravel import Gallery
from ravel.batching import batched
from ravel.index import approximate, loading
from ravel.index.schema import Entry, Row
from ravel.index.store import Store
from ravel.index.volumes import File
from ravel.models.encoders.embeddings import Embedding, Embeddings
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
    for rows in batched([*map(Row, entries, map(Embedding, unit(vectors)))], 500):
        store.put(rows, replacing=False)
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


def test_any_rows_come_back_almost_exactly_from_their_shards(tmp_path):
    rng = np.random.default_rng(0)
    arrays = {"b": rng.random((90, 2, 3), np.float32), "a": rng.random((90, 5), np.float32)}
    stored = Embeddings(unit(rng.normal(1, 1, (90, 260))), arrays)
    basis, shards = approximate.fit_basis(stored), []
    for number, rows in enumerate(np.split(np.arange(90), [1, 40])):
        approximate.Shard.of(stored.take(rows), basis).save(path := tmp_path / str(number))
        shards.append(approximate.Shard.load(path, len(rows), basis))
    held = approximate.ShardedEmbeddings(shards, {"b": (2, 3), "a": (5,)})
    for rows in (rng.integers(0, 90, count) for count in range(60)):
        ours, theirs = held.take(rows), stored.take(rows)
        np.testing.assert_allclose(ours.vectors, theirs.vectors, atol=1e-3)
        assert all(np.allclose(ours.arrays[n], theirs.arrays[n], atol=1e-3) for n in "ab")


def test_a_change_rewrites_one_fragment_and_nobody_reads_a_stale_shard(
    index, tmp_path, monkeypatch
):
    monkeypatch.setattr(approximate, "LARGE", 500)
    store, built = Store(shutil.copytree(index, tmp_path / "index")), []
    build = loading._Shards._build
    monkeypatch.setattr(loading._Shards, "_build", lambda *given: built.append(1) or build(*given))

    def shards_built_by_a_search():
        built.clear()
        search = Gallery(store.folder, WordEncoder()).search("a woman with a tartan poncho")
        assert search.results(1)[0].path == "/1/700.jpg"
        return len(built)

    def files():
        return {*store.derived.iterdir(), *store.folder.glob("*.lance/data/*")}

    assert shards_built_by_a_search() == 3 and not store.derived.exists()
    (gallery := Gallery(store.folder, WordEncoder())).add(paint(tmp_path / "new/a.png", 1))
    assert shards_built_by_a_search() == 0
    before = files()
    gallery.add(paint(tmp_path / "new/b.png", 2))
    assert before < files() and len(files() - before) == 2
    before = files()
    gallery.forget("/2/5.jpg")
    assert len(files() - before) == len(before - files()) == 2
    store.remove([File("/0/0.jpg", 1, 1, "/")])  # as by a writer that is then killed
    assert shards_built_by_a_search() == 1
    gallery.forget("/2")
    assert shards_built_by_a_search() == 0
    os.truncate(max(store.derived.iterdir(), key=os.path.getsize), 999)
    assert shards_built_by_a_search() == 1
    gallery.refresh()
    assert shards_built_by_a_search() == 0
    gallery.forget("/0", "/1")
    assert not store.derived.exists()


def test_many_small_additions_are_merged(tmp_path):
    gallery = Gallery(tmp_path / "index", WordEncoder())
    for number in range(20):
        gallery.add(paint(tmp_path / f"photos/{number}.png", number))
    with Store(tmp_path / "index").table() as table:
        assert table.count_rows() == 20 and len(table.get_fragments()) < 5
