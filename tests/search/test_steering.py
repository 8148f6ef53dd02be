"""Chips, marks, examples, filters, folding, saving and exporting."""

import csv
import re
import shutil

import numpy as np
import pytest
from doubles import BANKS, WordEncoder, dialogue, paint, resources, unit
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from ravel import Gallery, RavelError
from ravel.questioners.suggested_answers import suggest
from ravel.reading.reader import read_dialogue

ODD_NAME = "=1+1 <b>\udcff.png"


class FamilyEncoder(WordEncoder):
    """Pictures of the same green are alike."""

    def encode_images(self, images):
        pixels = [image.getpixel((0, 0)) for image in images]
        family = self.encode_texts([f"family{round(green / 50)}" for _, green, _ in pixels])
        return unit(family + 0.3 * self.encode_texts([f"own{red}" for red, _, _ in pixels]))


def photo(path, family, own, taken=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("RGB", (40, 40), (own * 25, family * 50, 9))
    if taken:
        image.getexif()[36867] = taken
    image.save(path, "PNG", exif=image.getexif())
    return path


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for family in range(4):
        for own in range(5):
            taken = f"2026:05:0{family + 1} 1{own}:00:00"
            photo(folder / f"it's {family}" / f"{own}.png", family, own, taken)
    for own in range(4):
        photo(folder / "burst" / f"{own}.png", 4, own, f"2026:06:01 12:00:0{2 * own}")
    photo(folder / ODD_NAME, 5, 0)
    photo(folder / "copy.png", 5, 0, "2020:01:01 00:00:00")
    return folder


@pytest.fixture(scope="module")
def gallery(tmp_path_factory, photos):
    gallery = Gallery(tmp_path_factory.mktemp("index"), FamilyEncoder())
    gallery.add(photos)
    return gallery


def folders(results):
    return [result.path.split("/")[-2] for result in results]


def test_a_fact_is_removed_or_replaced_and_can_be_told_again(gallery):
    search = gallery.search("a woman in a red top and black shorts, no hat")
    search.edit("a red top")
    assert search.results() == gallery.search("a woman in black shorts, no hat").results()
    search.edit("black shorts", "green")
    assert search.understood == ["a woman", "no hat", "green shorts"] and search.round == 0
    search.answer("a red top")
    assert "a red top" in search.understood
    with pytest.raises(RavelError, match="not among"):
        search.edit("black shorts")


def test_marks_count_as_evidence(gallery):
    search = gallery.search("a man in a red top")
    start, question = search.results(99), search.question
    last = next(result for result in reversed(start) if "it's" in result.path)
    search.like(last)
    assert folders(search.results(99)).index(*folders([last])) < folders(start).index(
        *folders([last])
    )
    search.unmark(last)
    assert (search.results(99), search.question) == (start, question)
    search.reject(start[0].id)
    scores = {result.id: result.score for result in search.results(99)}
    losses = {result.path: result.score - scores[result.id] for result in start[1:]}
    assert start[0].id not in scores and search.candidates == len(start) - 1
    kin = np.argmax([*losses.values()]) + 1
    assert folders([start[kin]]) == folders(start[:1])


def test_an_example_needs_no_words(gallery, tmp_path):
    search = gallery.search(like=photo(tmp_path / "example.png", 2, 9))
    assert folders(search.results(5)) == ["it's 2"] * 5 and search.understood == []
    assert gallery.resume(search.save()).results() == search.results()


def test_filters(gallery, photos):
    search = gallery.search("a man")
    search.filter(folder=photos / "it's 1")
    assert folders(search.results(99)) == ["it's 1"] * 5
    search.filter(after="2026-05-02 13:00", before="2026-05-03", source="Photos")
    assert search.candidates == 7 and search.hints[-1].endswith("are left out: 1.")
    search.filter(source="videos")
    search.answer("a hat")
    assert (search.results(), search.question, search.suggestions) == ([], None, [])
    search.filter()
    assert search.question and search.candidates == len(gallery)
    for bad in (
        {"after": "1/2/2026"},
        {"folder": photos / "nowhere"},
        {"after": "2026-02-01", "before": "2026-01-01"},
    ):
        with pytest.raises(RavelError, match="a filter"):
            search.filter(**bad)


def test_bursts_and_copies_fold_and_lookalikes_do_not(gallery):
    results = gallery.search("a man").results(99, fold=True)
    assert sorted(len(result.similar) for result in results) == [0] * 20 + [1, 3]


_ACTS = st.sampled_from(["answer", "skip", "like", "reject", "edit"])


@settings(max_examples=15)
@given(st.lists(st.tuples(_ACTS, st.integers(0, 5)), max_size=5))
def test_any_steps_are_saved_whole_and_undone_exactly(gallery, steps):
    def seen(search):
        return search.question, search.understood, search.results(99)

    search, history = gallery.search("a man in a red top"), []
    for act, number in steps:
        history.append(seen(search))
        if act in ("like", "reject"):
            getattr(search, act)(search.results()[number])
        elif act == "edit" and search.understood:
            search.edit(search.understood[-1], "a blue hat" * (number % 2))
        else:
            search.answer((search.suggestions or ["a dog"])[-1] * (act == "answer"))
    resumed = gallery.resume(search.save())
    assert seen(resumed) == seen(search)
    for earlier in reversed(history):
        resumed.undo()
        assert seen(resumed) == earlier


def test_nothing_is_written_unasked_and_never_what_conduct_cut(tmp_path):
    gallery = Gallery(tmp_path / "index", WordEncoder())
    gallery.add(paint(tmp_path / "a.png", 1))
    search = gallery.search("a Muslim man")
    search.answer("he was Asian")
    assert gallery.searches() == []
    saved = tmp_path / "index" / "searches" / f"{search.save()}.json"
    assert not re.search("Muslim|Asian", saved.read_text())
    gallery.discard(search.record.id)
    gallery.search(like=tmp_path / "a.png").save()
    assert gallery.forget(tmp_path / "a.png") == 1 and gallery.searches() == []
    for id in (search.record.id, "../index"):
        with pytest.raises(RavelError, match="no such search"):
            gallery.resume(id)


@pytest.mark.parametrize("bank", BANKS, ids=lambda bank: bank.name)
def test_every_suggestion_is_understood_as_an_answer(bank):
    given = resources(["a man", "a hat"])
    for question in bank.questions:
        suggestions = suggest(question.text, bank, given.grounding, given.items)
        readings = [read_dialogue(dialogue("", question.text, told), bank) for told in suggestions]
        assert len({reading.facts for reading in readings}) == len(suggestions) > 1, question.text
        things = {slot.thing for slot in question.slots}
        things |= {bank.things[thing].group for thing in things} - {None}
        assert all(things & {f.thing for f in reading.facts} for reading in readings), question.text


def test_exports_keep_text_as_text(gallery, photos, tmp_path):
    search = gallery.search("a man <script>alert(1)</script> {{7*7}}")
    search.export(tmp_path / "report.HTML", 99)
    search.export(tmp_path / "results.csv", 99)
    page = (tmp_path / "report.HTML").read_text()
    assert "<script>" not in page and "<b>" not in page and "{{7*7}}" in page
    assert len(re.findall('src="data:image/jpeg', page)) == page.count("src=") == 22
    rows = list(csv.DictReader((tmp_path / "results.csv").open(encoding="utf-8-sig")))
    assert (len(rows), rows[-1]["rank"]) == (len(gallery), "22")
    with pytest.raises(RavelError, match="exists already"):
        search.export(tmp_path / "results.csv")
    with pytest.raises(RavelError, match=r"\.html or \.csv"):
        search.export(tmp_path / "report.pdf")


def test_copying_overwrites_nothing(gallery, photos, tmp_path):
    namesakes = [r for r in gallery.search("a man").results(99) if r.path.endswith("/0.png")]
    shutil.copy(photos / "copy.png", tmp_path / "0.png")
    copies = gallery.copy(namesakes, tmp_path)
    assert gallery.copy(namesakes, tmp_path) == copies and len(list(tmp_path.iterdir())) == 6
    assert (tmp_path / "0.png").read_bytes() == (photos / "copy.png").read_bytes()
