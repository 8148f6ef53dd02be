"""A search as a conversation: what stays open, marks in words, what is sought, and the end."""

import json

import pytest
from doubles import WordEncoder, paint

from ravel import Gallery, RavelError
from ravel.search.hints import UNREAD


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    gallery = Gallery(tmp_path_factory.mktemp("index"), WordEncoder())
    gallery.add([paint(folder / f"{n}.png", n) for n in range(30)])
    return gallery


@pytest.fixture
def search(gallery):
    return gallery.search("a woman in a red jacket")


def test_a_correction_and_an_edit_leave_the_question_open(search):
    question = search.question
    search.answer("sorry I meant black for the jacket")
    assert (search.understood, search.question) == (["a woman", "a black jacket"], question)
    search.edit("a black jacket", "green")
    assert (search.understood, search.question) == (["a woman", "a green jacket"], question)


def test_an_unclear_correction_is_asked_about(gallery):
    search = gallery.search("a woman in a red jacket and blue jeans")
    question = search.question
    search.answer("sorry, I meant black")
    assert search.suggestions == ["the jacket", "the jeans"]
    search.answer("the jacket")
    assert search.understood == ["a woman", "a black jacket", "blue jeans"]
    assert search.question == question


def test_an_easier_question_has_choices(search):
    question = search.question
    search.answer("what do you mean?")
    assert search.question != question and search.suggestions
    search.answer(search.suggestions[0])
    assert len(search.understood) == 3


def test_words_mark_a_candidate_and_one_undo_takes_all_back(search):
    shown, question = search.results(), search.question
    search.answer("the second one is close")
    assert [item.id for item in search.liked] == [shown[1].id] and search.question == question
    search.undo()
    assert (search.liked, search.round, search.results()) == ([], 0, shown)
    with pytest.raises(RavelError, match="on show are 1 to 1"):
        search.answer("the second one is close", shown=shown[:1])
    assert search.round == 0


def test_a_find_ends_the_search_until_it_is_undone(gallery, search):
    best, question = search.results(1)[0], search.question
    search.answer("that is her, number 1")
    resumed = gallery.resume(search.save())
    assert (resumed.match.id, resumed.question) == (best.id, None)
    resumed.undo()
    assert (resumed.match, resumed.question) == (None, question)
    resumed.found(best)
    assert (resumed.match.id, resumed.question) == (best.id, None)


def test_what_is_sought_can_be_switched_and_is_saved(gallery, search):
    assert search.sought == "person"
    search.seek("Thing")
    resumed = gallery.resume(search.save())
    assert resumed.sought == "thing" and resumed.understood == search.understood
    assert gallery.search("a woman", sought="thing").sought == "thing"
    with pytest.raises(RavelError, match="one of thing, person"):
        search.seek("ghost")


def test_a_language_that_cannot_be_read_is_said_to_be_and_kept_whole(search):
    search.answer("hänellä oli päässään sininen hattu eikä laukkua")
    assert UNREAD in search.hints and search.understood[-1].endswith("eikä laukkua")


def test_an_edit_saved_in_format_1_keeps_its_meaning(gallery, tmp_path):
    id = gallery.search("a man with a black rucksack").save()
    path = gallery._store.folder / "searches" / f"{id}.json"
    edit = {"kind": "edit", "question": None, "text": "", "about": "a black backpack", "beside": []}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 1, "steps": [edit]}))
    resumed = gallery.resume(id)
    assert resumed.understood == gallery.resume(resumed.save()).understood == ["a man"]
