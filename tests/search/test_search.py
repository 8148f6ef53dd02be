import pytest
from doubles import WordEncoder, paint

from ravel import Gallery, RavelError


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for number in range(30):
        paint(folder / ("a" if number < 10 else "ab") / f"{number}.png", number)
    return folder


@pytest.fixture(scope="module")
def gallery(tmp_path_factory, photos):
    gallery = Gallery(tmp_path_factory.mktemp("index"), WordEncoder())
    gallery.add(photos)
    return gallery


def test_answer_skip_and_undo(gallery):
    search = gallery.search("a woman in a red top")
    start = (search.question, search.results(30))
    search.skip()
    assert search.question != start[0] and search.results(30) == start[1]
    search.answer("black shorts, no bag")
    assert search.understood == ["a woman", "a red top", "black shorts", "no bag"]
    scores = [result.score for result in search.results(30)]
    assert scores == sorted(scores, reverse=True) and search.results(30) != start[1]
    for _ in range(3):
        search.undo()
    assert (search.question, search.results(30), search.round) == (*start, 0)


def test_within_a_folder_and_not_its_namesake(gallery, photos):
    assert len(gallery.search("a man", within=photos / "a").results(99)) == 10
    with pytest.raises(RavelError, match="no pictures of"):
        gallery.search("a man", within=photos / "b")


@pytest.mark.parametrize("ranker", ["evidence", "append"])
def test_what_conduct_rules_out_is_not_scored_and_is_named(gallery, ranker):
    plain, told = (gallery.search(text, ranker=ranker) for text in ("a man", "a white man"))
    assert (told.results(), told.left_out) == (plain.results(), ("race or ethnicity",))
    told.answer("Muslim")
    assert (told.results(), told.left_out) == (plain.results(), ("religion",))


@pytest.mark.parametrize(
    ("description", "cause"), [(" ", "empty"), ("Asian", "race"), ("x" * 2001, "2,000 characters")]
)
def test_a_description_that_cannot_be_searched(gallery, description, cause):
    with pytest.raises(RavelError, match=cause):
        gallery.search(description)
