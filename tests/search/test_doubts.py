import pytest
from doubles import WordEncoder, paint

from ravel import Gallery
from ravel.ranking.explanation import Explanation
from ravel.search.scope import Scope


@pytest.fixture(scope="module")
def gallery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doubts")
    gallery = Gallery(folder / "index", WordEncoder())
    gallery.add([paint(folder / f"{n}.png", 9 * n) for n in range(24)])
    return gallery


@pytest.mark.parametrize(
    ("reply", "left"),
    [
        ("yes", ["a red top"]),
        ("", ["a red top"]),
        ("no", []),
        ("not sure", ["maybe a red top"]),
        ("no, a green top", ["a green top"]),
    ],
)
def test_a_fact_that_the_best_all_contradict_is_asked_about_once(gallery, monkeypatch, reply, left):
    verdict = Explanation(("a man", "blue shorts", "a hat"), ("a red top",))
    monkeypatch.setattr(Scope, "explain", lambda _, dialogue, ids: [verdict] * len(ids))
    search = gallery.search("a man in a red top, blue shorts and a hat")
    for _ in range(3):
        assert search.question_kind == "words"
        search.skip()
    assert search.question_kind == "doubt" and "a red top" in search.question
    search.answer(reply)
    assert [fact for fact in search.understood if "top" in fact] == left
    assert search.question_kind != "doubt"
    search.undo()
    assert search.question_kind == "doubt" and "a red top" in search.understood
