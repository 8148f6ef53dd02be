"""What Ravel 0.1.0 stored opens whole, and `append` ranks it as it did then."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from doubles import paint
from released.observing import observe, observe_new_searches
from safetensors.numpy import load_file

from ravel import Gallery
from ravel.evaluation.runner import Settings, evaluate
from ravel.index import approximate
from ravel.index.catalog import Catalog
from ravel.index.schema import as_table, file_id
from ravel.index.store import Store
from ravel.models.selector import Selector, candidate_features, input_size
from ravel.training.recipe import load_recipe
from ravel.training.stages import train

HERE, MADE_IN = Path(__file__).parent, "/srv/ravel"
EXPECTED = json.loads((HERE / "expected.json").read_text())
PLACES = {  # an id was made from a path, and is now made from content
    id: path.relative_to(HERE / "stored").as_posix()
    for path in (HERE / "stored/photos").glob("*/*.png")
    for id in (
        file_id(f"{MADE_IN}/{path.relative_to(HERE / 'stored')}"),
        hashlib.sha256(path.read_bytes()).hexdigest()[:32],
    )
}
RETRIEVERS = {"stock": "encoder", "adapted": "training"}
NAMING_MODELS_OR_DATA = ("*/index.json", "*.toml", "runs/*/settings.json", "training/**/*.json*")

pytestmark = pytest.mark.usefixtures("float32")
each_retriever = pytest.mark.parametrize("name", RETRIEVERS)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """A copy of the stored files that can find its models and data, with an empty cache."""
    monkeypatch.setenv("RAVEL_CACHE", str(tmp_path / "cache"))
    copy = shutil.copytree(HERE / "stored", tmp_path / "stored")
    for pattern in NAMING_MODELS_OR_DATA:
        for file in copy.glob(pattern):
            file.write_text(file.read_text().replace(MADE_IN, str(copy)))
    return copy


def about(expected):
    """The same structure, with numbers that match up to another CPU's rounding."""
    if isinstance(expected, dict):
        return {key: about(value) for key, value in expected.items()}
    if isinstance(expected, list):
        return [*map(about, expected)]
    return pytest.approx(expected, rel=1e-4, abs=1e-4) if isinstance(expected, float) else expected


def contents(seen):
    """What was stored of a search, without what today's ranker and planner make of it."""
    results = sorted(({**r, "score": None, "id": None} for r in seen["results"]), key=str)
    marks = {kind: [PLACES.get(id, id) for id in seen[kind]] for kind in ("liked", "rejected")}
    return seen | marks | {"results": results, "understood": sorted(seen["understood"])}


def assert_ranks_as_it_did(gallery, name):
    for search, seen in observe_new_searches(gallery).items():
        expected = EXPECTED[name]["new"][search]
        assert contents(seen)["results"] == contents(expected)["results"]
        if search.startswith("append"):
            assert [r["score"] for r in seen["results"]] == about(
                [r["score"] for r in expected["results"]]
            )
            assert [r["path"] for r in seen["results"]] == [r["path"] for r in expected["results"]]


def scores(gallery):
    return {r.path: r.score for r in gallery.search("a man in a green top").results(100)}


@each_retriever
def test_an_index_ranks_as_it_did(stored, name):
    gallery = Gallery(stored / name)
    assert len(gallery) == EXPECTED[name]["items"]
    assert_ranks_as_it_did(gallery, name)
    for result in gallery.search("a man").results(100):
        assert gallery.media.thumbnail(result).startswith(b"\xff\xd8")


@each_retriever
def test_saved_searches_resume_where_they_were(stored, name):
    gallery = Gallery(stored / name)
    resumed = {saved.id: gallery.resume(saved.id) for saved in gallery.searches()}
    expected = {id: contents(seen) for id, seen in EXPECTED[name]["saved"].items()}
    assert {id: contents(observe(search)) for id, search in resumed.items()} == expected
    for search in resumed.values():
        search.answer("white shoes")
        assert "white shoes" in gallery.resume(search.save()).understood


@pytest.mark.parametrize("killed_at", ["overwrite", "record_encoder", "put", "remove", "purge"])
def test_marks_and_filters_survive_a_killed_migration_and_a_move(stored, monkeypatch, killed_at):
    id, expected = next((i, s) for i, s in EXPECTED["stock"]["saved"].items() if s["rejected"])
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(Store, killed_at, lambda *_, **__: 1 / 0)
        Gallery(stored / "stock").add(stored / "photos", upgrade=False)
    for _ in range(2):
        seen = contents(observe((gallery := Gallery(stored / "stock")).resume(id)))
        for name in ("liked", "rejected", "candidates"):
            assert seen[name] == contents(expected)[name]
        gallery.add(stored / "photos", upgrade=False)
    assert gallery.resume(id).filters.folder == str(stored / "photos/hall")
    assert len(gallery) == EXPECTED["stock"]["items"]


@each_retriever
def test_stored_vectors_are_those_that_the_encoder_gives_today(stored, name):
    """The same photos, encoded again under other content digests, score as the stored ones do."""
    for photo in (stored / "photos").glob("*/*.png"):
        photo.write_bytes(photo.read_bytes() + b"\0")
    gallery = Gallery(stored / name)
    assert gallery.add(stored / "photos").encoded == 9
    found = scores(gallery)
    for photo in map(str, (stored / "photos").glob("*/*.png")):
        assert found[photo] == about(found[photo.replace(str(stored), MADE_IN)])


@each_retriever
def test_photos_that_have_moved_are_not_encoded_again(stored, name):
    gallery = Gallery(stored / name)
    before = scores(gallery)
    report = gallery.add(stored / "photos")
    assert (report.moved, report.encoded, len(gallery)) == (9, 0, EXPECTED[name]["items"])
    after = {path.replace(str(stored), MADE_IN): score for path, score in scores(gallery).items()}
    assert after == about(before)


@each_retriever
def test_an_index_takes_an_addition_and_a_forget(stored, name):
    gallery, count = Gallery(stored / name), EXPECTED[name]["items"]
    before = scores(gallery)
    new = paint(stored / "new.png", 1)
    assert (gallery.add(new).encoded, len(gallery)) == (1, count + 1)
    assert scores(Gallery(stored / name)).keys() == {*before, str(new)}

    assert gallery.forget(new) == 1
    assert_ranks_as_it_did(Gallery(stored / name), name)
    assert gallery.forget(f"{MADE_IN}/photos/hall") == 6
    assert scores(gallery).keys() == {path for path in before if "/hall/" not in path}
    assert len(gallery.searches()) == 2  # the third was filtered to that folder
    files = filter(Path.is_file, (stored / name).rglob("*"))
    assert not any(b"photos/hall" in file.read_bytes() for file in files)


@pytest.mark.parametrize("large", [5, 1000])
def test_packed_probes_are_split_off_by_readers_and_upgraded_by_indexing(
    stored, monkeypatch, large
):
    monkeypatch.setattr(approximate, "LARGE", large)

    def probes():
        catalog = Gallery(stored / "adapted").catalog
        items, ids = catalog.items(), [item.id for item in catalog.at(np.arange(len(catalog)))]
        assert items.vectors.shape[1] == 12
        return dict(zip(ids, items.arrays["probes"].tolist(), strict=True))

    def version():
        return json.loads((stored / "adapted/index.json").read_text())["format"]

    before, gallery = probes(), Gallery(stored / "adapted")
    gallery.forget(stored / "photos")  # which it does not hold
    assert (version(), probes()) == (3, before)
    with monkeypatch.context() as killed, pytest.raises(ZeroDivisionError):
        killed.setattr(Store, "record_encoder", lambda *_: 1 / 0)
        gallery.add(paint(stored / "new.png", 1))
    assert (version(), probes()) == (3, before)
    gallery.add(stored / "new.png")
    gallery.forget(stored / "new.png")
    assert (version(), probes()) == (4, before)
    assert len([*(stored / "adapted").glob("*.lance")]) == 1


def test_an_index_with_packed_probes_takes_another_encoder(stored):
    gallery = Gallery(stored / "adapted")
    gallery.forget(MADE_IN)
    gallery.add(stored / "photos", restore=True)
    gallery.reindex(stored / "encoder")
    stock = Gallery(stored / "fresh", stored / "encoder")
    stock.add(stored / "photos")
    assert scores(gallery) == about(scores(stock))


def test_a_person_or_a_frame_that_is_written_again_keeps_its_id(stored):
    store = Store(stored / "stock")
    rewritten = as_table(store.rows_of([entry.file for entry in store.entries()]))
    assert sorted(rewritten["id"].to_pylist()) == sorted(store.read(["id"])["id"].to_pylist())


def test_a_selector_reads_the_features_that_it_was_trained_on(stored):
    """They were the stored vectors, with the probes at their end."""
    packed = Catalog(Store(stored / "adapted")).embeddings.vectors
    items = Gallery(stored / "adapted").catalog.items()
    np.testing.assert_array_equal(candidate_features(items.vectors, items.arrays), packed)
    selector = Selector(input_size(items.vectors, items.arrays), 16, 1).eval()
    text, others = torch.ones(1, 12), torch.tensor(packed)[None]
    padded = torch.nn.functional.pad(text, (0, 6))
    assert torch.equal(selector(text, others), selector(padded, others))


@each_retriever
def test_a_run_opens_as_it_was_and_an_unfinished_one_resumes(stored, name):
    run = stored / "runs" / name
    metrics = json.loads((run / "metrics.json").read_text())
    dialogues = (run / "dialogues.jsonl").read_text()
    settings = Settings(dataset=stored / "data", retriever=str(stored / RETRIEVERS[name]), rounds=3)
    assert evaluate(settings, run) == about(metrics)
    assert (run / "dialogues.jsonl").read_text() == dialogues

    (run / "metrics.json").unlink()
    (run / "dialogues.jsonl").write_text(begun := "".join(dialogues.splitlines(keepends=True)[:4]))
    assert evaluate(settings, run)["queries"] == metrics["queries"]
    assert (run / "dialogues.jsonl").read_text().startswith(begun)


def test_runs_can_be_compared(stored, ravel):
    table = ravel("compare", stored / "runs/stock", stored / "runs/adapted").stdout
    assert table.startswith((HERE / "compared.md").read_text()) and "| retriever " in table


def test_a_training_resumes_to_the_same_weights(stored, capsys):
    out = stored / "training"
    train(load_recipe(str(stored / "recipe.toml")), out)
    said = capsys.readouterr().err
    assert "Stage grpo" in said and "GRPO step 1" not in said and "Stage sft" not in said
    weights = load_file(out / "grpo/adapter_model.safetensors")
    assert weights.keys() == EXPECTED["grpo"].keys()
    for name, weight in weights.items():
        np.testing.assert_allclose(weight, EXPECTED["grpo"][name], atol=1e-3)  # a step is 1e-2

    gallery = Gallery(stored / "adapted")
    gallery.add(stored / "photos")
    assert gallery.search("a man", within=stored / "photos", questioner=out).question
