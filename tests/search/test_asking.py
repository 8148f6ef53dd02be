"""Questions beyond words, a time in words, nothing that fits, and the end of a search."""

import csv
import io
import json
import shutil
from datetime import datetime

import numpy as np
import pytest
from doubles import DIMENSIONS, WordEncoder, unit
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from serving import client

from ravel import Gallery, RavelError
from ravel.cli import conversation
from ravel.index import approximate
from ravel.search import asking
from ravel.search.confirmation import read_confirmation
from ravel.search.filters import Filters

THINGS = ["mug", "kettle", "teapot", "vase", "jug"]


class ThingEncoder(WordEncoder):
    """A picture's green says which thing it shows, and its red tells it from the others."""

    def encode_images(self, images):
        pixels = [image.getpixel((0, 0)) for image in images]
        things = self.encode_texts([[*THINGS, "accordion"][round(g / 50)] for _, g, _ in pixels])
        own = self.encode_texts([f"own{red}x{green}" for red, green, _ in pixels])
        return unit(things + 0.4 * own + 0.5 * np.eye(DIMENSIONS)[0])


def photo(path, thing, own, taken=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.new("RGB", (16, 16), (own * 30, thing * 50, 9))
    if taken:
        image.getexif()[36867] = taken
    image.save(path, "PNG", exif=image.getexif())
    return path


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Eight of each thing, one for each July from 2015; an undated accordion, and its copy."""
    folder = tmp_path_factory.mktemp("photos")
    for thing, name in enumerate(THINGS):
        for own in range(8):
            taken = f"{2015 + own}:07:0{thing + 1} 12:00:00"
            photo(folder / name / f"{2015 + own}.png", thing, own, taken)
    shutil.copy(photo(folder / "odd" / "accordion.png", 5, 0), folder / "odd" / "copy.png")
    return folder


@pytest.fixture(scope="module")
def encoder():
    return ThingEncoder()


@pytest.fixture(scope="module")
def gallery(tmp_path_factory, photos, encoder):
    gallery = Gallery(tmp_path_factory.mktemp("index"), encoder)
    gallery.add(photos)
    return gallery


@pytest.fixture(scope="module")
def web(gallery):
    return client(gallery)


def until(search, kind):
    while search.question_kind != kind:
        assert search.question
        search.skip()
    return search


def seen(search):
    return search.question, search.choices, search.filters, search.round, search.results(99)


def name(item):
    return "/".join(item.path.removesuffix(".png").split("/")[-2:])


def test_nothing_fits_an_absent_thing_and_the_results_stay(gallery):
    assert not any(gallery.search(text).nothing_fits for text in ("a kettle", "something"))
    search = gallery.search("a submarine")
    assert search.nothing_fits and len(search.results()) == 10
    search.like(search.results()[0])
    assert not search.nothing_fits
    search.undo()
    search.edit("a submarine", "a kettle")
    assert not search.nothing_fits


def test_anyone_fits_a_gallery_of_people(tmp_path):
    class Walkers(WordEncoder):
        def encode_images(self, images):
            return self.encode_texts(["a photo of a person walking."] * len(images))

    gallery = Gallery(tmp_path / "index", Walkers())
    gallery.add(photo(tmp_path / "street" / "1.png", 0, 0).parent)
    assert not gallery.search("a woman in a green top").nothing_fits
    assert gallery.search("a submarine").nothing_fits


def test_the_terminal_flags_a_file_that_has_gone(tmp_path, encoder, monkeypatch, capsys):
    gallery = Gallery(tmp_path / "index", encoder)
    gallery.add(path := photo(tmp_path / "desk" / "mug.png", 0, 0))
    path.unlink()
    monkeypatch.setattr("sys.stdin", io.StringIO(""))
    conversation.with_person(gallery.search("a mug"), 5)
    assert "mug.png  no longer there" in capsys.readouterr().out


def test_a_clear_candidate_is_asked_about(gallery):
    search = gallery.search("an accordion")
    start = seen(search)
    assert (search.question_kind, search.suggestions) == ("confirm", ["yes", "no"])
    search.answer("yes")
    assert (search.match, search.question) == (start[1][0], None)
    search.undo()
    search.answer("I think so")
    assert search.match is None and search.question_kind == "words"
    search.undo()
    search.answer("no, it had a strap")
    assert len(search.rejected) == 2 and "strap" in search.understood[-1]
    search.undo()
    assert seen(search) == start
    search.choose(None)
    assert search.nothing_fits


@pytest.mark.parametrize(
    ("reply", "found", "rejected"),
    [
        *((yes, True, 0) for yes in ("that's her", "It's mine!", "omg yes", "c'est elle")),
        *((no, False, 2) for no in ("keep looking", "different person", "that isn't it")),
        *((other, False, 0) for other in ("hmm", "ok", "thanks", "not sure", "she's diabetic")),
    ],
)
def test_only_a_plain_verdict_settles_a_confirmation(gallery, reply, found, rejected):
    search = gallery.search("an accordion")
    search.answer(reply)
    assert (bool(search.match), len(search.rejected)) == (found, rejected)
    assert search.understood == ["an accordion"]


def test_a_denied_thing_is_no_verdict(gallery):
    search = gallery.search("an accordion")
    search.answer("it had no strap")
    assert not search.rejected and search.understood == ["an accordion", "no strap"]


@given(st.text("no yes,.!-?İ'thatsi👍", max_size=30))
def test_a_confirmation_is_read_from_any_text_and_invents_nothing(text):
    assert {*read_confirmation(text).rest} <= {*text}


def test_what_conduct_cuts_answers_no_question(gallery):
    search = gallery.search("a kettle")
    question = search.question
    search.answer("she's muslim")
    assert (search.question, search.understood) == (question, ["a kettle"]) and search.left_out


@pytest.mark.parametrize(
    ("reply", "year"),
    [
        ("no sorry it was 2021", 2021),
        ("2021", 2021),
        ("any time", None),
        ("actually forget the date", None),
        ("it wasn't in 2019", None),
        ("not the one from 2018", 2019),
    ],
)
def test_a_time_can_be_corrected_or_lifted_in_words(gallery, reply, year):
    search = gallery.search("a kettle in 2019")
    search.answer(reply)
    assert (search.filters.after and search.filters.after.year) == year
    assert search.understood == ["a kettle"]
    search.undo()
    assert search.filters.after.year == 2019


def test_a_filter_can_be_given_in_words_alone(gallery):
    search = gallery.search("a kettle")
    search.use_filters(Filters(when="July 2019"))
    assert search.candidates == 7
    with pytest.raises(RavelError, match="no time"):
        search.use_filters(Filters(when="teatime"))


def test_a_lead_is_judged_at_any_scale():
    rest = [-0.1 * place for place in range(20)]
    for scale in (0.01, 100):
        assert asking.stands_clear([scale * score for score in (9, *rest)])
        assert not asking.stands_clear([scale * score for score in (1, *rest)])


@pytest.mark.parametrize("large", [False, True])
def test_a_pick_raises_its_like_and_is_saved_and_undone(gallery, encoder, monkeypatch, large):
    if large:
        monkeypatch.setattr(approximate, "LARGE", 10)
        gallery = Gallery(gallery._store.folder, encoder)
    search = until(gallery.search("something"), "pictures")
    start, choices = seen(search), search.choices
    assert len({name(item).split("/")[0] for item in choices}) >= 5
    place, pick = next(pair for pair in enumerate(choices) if "kettle" in pair[1].path)
    search.choose(pick)
    assert all("kettle" in result.path for result in search.results(8))
    assert not {item.id for item in choices} & {item.id for item in search.choices}
    resumed, picked = gallery.resume(search.save()), seen(search)
    assert seen(resumed) == picked
    for words in ("ABCDEF"[place], f"picture {place + 1} is closest", pick.id):
        resumed.undo()
        assert seen(resumed) == start
        resumed.answer(words)
        assert seen(resumed) == picked


def test_none_of_these_counts_and_other_words_are_a_detail(gallery):
    search = until(gallery.search("a kettle"), "pictures")
    shown = search.choices
    with pytest.raises(RavelError, match="not among"):
        search.choose(search.results(99)[-1])
    search.answer("none of these")
    ranking = [result.id for result in search.results(99)]
    assert search.turns[-1].answer == "none of these" and ranking[0] not in {i.id for i in shown}
    search.undo()
    search.answer("a red lid")
    assert "a red lid" in search.understood and search.question_kind != "pictures"
    search.undo()
    search.reject(shown[0])
    assert shown[0] not in search.choices


@pytest.mark.parametrize("reply", ["", "no", "none of these", "in 2019", "a red lid"])
def test_a_program_that_only_has_words_comes_to_an_end(gallery, reply):
    search = gallery.search("a kettle")
    while search.question is not None:
        search.answer(reply)
    assert search.round < 50


def test_a_time_in_a_description_is_a_filter_and_not_encoded(gallery, encoder):
    search = gallery.search("a kettle in July 2019")
    assert search.filters.describe_time() == "in July 2019 (2019-07-01 to 2019-07-31)"
    assert (search.understood, search.candidates) == (["a kettle"], 7)
    assert name(search.results()[0]) == "kettle/2019" and "are kept: 2." in search.hints[-1]
    assert not any("2019" in text for text in encoder.texts)
    search.drop_time()
    assert search.results(99) == gallery.search("a kettle").results(99)
    search.undo()
    assert search.candidates == 7
    assert gallery.search("last week").hints[0].startswith("Nothing here is dated last week")


def test_a_time_in_a_reply_is_undone_with_it_and_may_be_asked_for(gallery):
    search = until(gallery.search("a kettle"), "time")
    start = seen(search)
    search.answer(year := search.suggestions[0])
    assert search.filters.after == datetime(int(year), 1, 1) and search.turns[-1].answer == year
    search.answer("sorry, not last week, it was before 2016")
    assert search.filters.before.year == 2015 and search.candidates == 7
    search.undo()
    search.undo()
    assert seen(search) == start


def test_filters_take_words_and_count_the_undated_in_their_folder(gallery, photos):
    search = gallery.search("a kettle")
    search.filter(after="July 2021", before="2022-07-02")
    assert search.candidates == 7 and search.hints[-1].endswith("left out: 2.")
    search.filter(folder=photos / "mug", after="2021")
    assert (search.candidates, search.hints) == (2, [])
    with pytest.raises(RavelError, match="range is reversed"):
        search.filter(after="yesterday", before="2019")
    assert gallery.search("a kettle before 2022", filters=Filters.of(after="2021")).candidates == 5
    with pytest.raises(RavelError, match="outside the time filter"):
        gallery.search("a kettle in 2019", filters=Filters.of(after="2021"))


def test_what_was_taken_around_the_match(gallery, photos):
    search = gallery.search("a kettle")
    with pytest.raises(RavelError, match="nothing has been found"):
        search.around()
    items = {name(result): result for result in search.results(99)}
    search.found(items["kettle/2019"])
    around = search.around(count=2)
    assert [*map(name, around.before)] == ["jug/2018", "mug/2019"]
    assert [*map(name, around.after)] == ["teapot/2019", "vase/2019"]
    assert search.around(items["odd/copy"]).before == search.around(items["mug/2015"]).before == []


def test_the_terminal_and_json_lines(gallery, monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.StringIO("in 2019\nany time\nnot 1, 3\nundo\n2\nb\nquit\n"))
    search = until(gallery.search("a submarine"), "pictures")
    conversation.with_person(search, 5)
    shown = capsys.readouterr()
    assert "Taken: in 2019 (2019-01-01" in shown.out and "Nothing here seems" in shown.out
    assert "  B. " in shown.out and not search.rejected and not search.filters.timed
    monkeypatch.setattr("sys.stdin", io.StringIO("yes\n"))
    conversation.with_program(gallery.search("an accordion"), 5, fold=False)
    first, last = map(json.loads, capsys.readouterr().out.splitlines())
    assert (first["question_kind"], first["nothing_fits"]) == ("confirm", False)
    assert (last["found"], last["question_kind"]) == (first["choices"][0], None)


def start(web, description, **options):
    view = web.post("/api/searches", json={"description": description}, **options).json()
    return f"/api/searches/{view['id']}", view


def test_choices_time_and_surroundings_over_http(web):
    url, view = start(web, "a kettle since 2016")
    assert view["filters"]["when"] == "since 2016"
    assert web.delete(f"{url}/filters/time").json()["filters"]["after"] is None
    while view["question_kind"] != "pictures":
        view = web.post(f"{url}/answers", json={"text": ""}).json()
    pick = view["choices"][1]["id"]
    view = web.post(f"{url}/choices", json={"item": pick, "revision": view["revision"]}).json()
    assert view["turns"][-1] == {"question": asking.CLOSEST, "answer": "picture B"}
    web.put(f"{url}/found", json={"item": pick})
    assert web.get(f"{url}/around?count=1").json().keys() == {"before", "after"}
    assert web.post(f"{url}/choices", json={"item": None}).status_code == 400


def test_a_folded_result_and_several_marks_are_one_step(web):
    url, view = start(web, "an accordion")
    mark = f"{url}/marks/{view['results'][0]['id']}"
    for _ in range(2):
        assert len(web.put(mark, json={"mark": "reject"}).json()["rejected"]) == 2
    assert web.put(mark, json={"mark": None}).json()["rejected"] == []
    web.post(f"{url}/undo")
    assert web.post(f"{url}/undo").json()["can_undo"] is False
    assert len(web.post(f"{url}/answers", json={"text": "not 1, 3"}).json()["rejected"]) == 3
    assert web.post(f"{url}/undo").json()["rejected"] == []


def test_a_request_that_is_sent_twice_acts_once(web):
    key = {"headers": {"Idempotency-Key": "7"}}
    (url, first), (_, second) = (start(web, "a vase", **key) for _ in range(2))
    assert first == second
    told = {"text": "", "revision": first["revision"]}
    assert [web.post(f"{url}/answers", json=told, **key).json()["round"] for _ in "ab"] == [1, 1]
    web.post(f"{url}/answers", json={"text": "blue"})
    assert [web.post(f"{url}/undo", **key).json()["round"] for _ in "ab"] == [1, 1]


def test_an_export_of_chosen_items_has_no_others(web):
    url, view = start(web, "an accordion")
    ids = [view["results"][place]["id"] for place in (4, 0)]
    text = web.get(f"{url}/results.csv", params={"id": ids}).text.lstrip("\ufeff")
    assert [row["id"] for row in csv.DictReader(io.StringIO(text))] == ids[::-1]
    assert web.get(f"{url}/report.html", params={"id": ids}).text.count("<article>") == 2
    assert web.get(f"{url}/report.html", params={"id": "0"}).status_code == 404


def test_saved_searches_are_paged_found_and_restored(tmp_path, encoder):
    gallery = Gallery(tmp_path / "index", encoder)
    gallery.add(example := photo(tmp_path / "Gran's jug.png", 4, 0))
    web = client(gallery)
    record = gallery.search("a vase").record
    for number in range(55):
        gallery.saved.write(record.model_copy(update={"id": f"{number:024x}"}))
    id = gallery.search(like=example).save()
    pages = [web.get("/api/searches", params={"offset": offset}).json() for offset in (0, 50)]
    assert [*map(len, pages)] == [50, 6] and datetime.fromisoformat(pages[0][0]["changed"]).tzinfo
    assert [row["id"] for row in web.get("/api/searches?text=JUG+gran").json()] == [id]
    url = f"/api/searches/{id}"
    assert [web.delete(url).status_code for _ in "ab"] == [204, 204]
    assert web.get(url).status_code == 404 and len(gallery.searches(99)) == 55
    assert web.post(f"{url}/restore").is_success and web.get(url).is_success
    web.delete(url)
    gallery.forget(example)
    assert web.post(f"{url}/restore").status_code == 404
