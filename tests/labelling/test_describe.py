import json

import pytest
from doubles import paint
from PIL import Image

from ravel import RavelError
from ravel.datasets.readers import load_dataset
from ravel.datasets.records import ANNOTATIONS
from ravel.labelling.describe import describe_folder
from ravel.labelling.labeller import LabellerOptions

REPLIES = {
    "is this": "This is a picture of a jacket.",
    "colour": "Blue.",
    "hood": "No.",
    "pattern": "I don't know.",
}
REPLIES |= {"zip": "Yes, there is a long zip. It is"}


class Model:
    def __init__(self, replies=REPLIES):
        self.replies, self.pictures, self.fails_after = replies, set(), None

    def complete(self, requests, sampling):
        self.pictures |= {request.messages[0].parts[0] for request in requests}
        if self.fails_after and len(self.pictures) > self.fails_after:
            raise KeyboardInterrupt
        asked = [request.messages[0].parts[1] for request in requests]
        return [next((v for k, v in self.replies.items() if k in text), "") for text in asked]


@pytest.fixture
def model(monkeypatch):
    monkeypatch.setattr(LabellerOptions, "open", lambda _: made)
    made = Model()
    return made


def test_replies_become_a_data_set_that_says_who_labelled_it(model, tmp_path):
    for number in range(20):
        paint(tmp_path / f"{number}.png", number)
    paint(tmp_path / "copy.png", 3)
    (tmp_path / "bad.jpg").write_text("no picture")
    for _ in range(2):  # its own copies are not taken for more pictures
        assert describe_folder(tmp_path, tmp_path / "out", {"questions": 5}) == 20
    data = load_dataset(out := tmp_path / "out")
    assert len(data.split("train").records) + len(data.split("test").records) == 20
    query = data.split("train").queries[0]
    assert query.description == "A jacket."
    assert query.memory == "A jacket. I saw a blue jacket. I saw no hood. Yes, there is a long zip."
    assert query.pairs[0] == ("What was its main colour?", "I saw a blue jacket.")
    rows = json.loads((out / ANNOTATIONS).read_text())
    assert {row["model_labelled_by"] for row in rows} == {"SmolVLM-256M-Instruct"}


def test_it_resumes_and_follows_the_folder(model, tmp_path):
    paths = [paint(tmp_path / "in" / f"{number}.png", number) for number in range(20)]
    model.fails_after = 16
    with pytest.raises(KeyboardInterrupt):
        describe_folder(tmp_path / "in", out := tmp_path / "out", {})
    model.fails_after, model.pictures = None, set()
    with pytest.raises(RavelError, match="described with questions=6"):
        describe_folder(tmp_path / "in", out, {"questions": 2})
    assert describe_folder(tmp_path / "in", out, {}) == 20 and len(model.pictures) == 4
    paths[0].unlink()
    assert describe_folder(tmp_path / "in", out, {}) == len([*(out / "imgs").iterdir()]) == 19


def test_conduct_holds_for_the_model(model, tmp_path):
    paint(tmp_path / "in/0.png", 0)
    model.replies = {
        "a person": "Yes.",
        "man or": "An Asian woman.",
        "upper": "A muslim woman in a red top.",
    }
    describe_folder(tmp_path / "in", tmp_path / "out", {})
    text = (tmp_path / "out" / ANNOTATIONS).read_text().lower()
    assert "red top" in text and "asian" not in text and "muslim" not in text


def test_faults(model, tmp_path):
    with pytest.raises(RavelError, match="no readable picture"):
        describe_folder(tmp_path, tmp_path / "out", {})
    paint(tmp_path / "in/0.png", 0)
    with pytest.raises(RavelError, match="holds other files"):
        describe_folder(tmp_path / "in", tmp_path / "in", {})
    model.replies = {}
    with pytest.raises(RavelError, match="could describe no picture"):
        describe_folder(tmp_path / "in", tmp_path / "out", {})


def test_no_label_is_lost_to_a_dead_link_or_to_another_folder(model, tmp_path):
    paint(tmp_path / "in/0.png", 0)
    (tmp_path / "in/drive").symlink_to(paint(tmp_path / "drive/1.png", 1).parent)
    out = tmp_path / "out"
    assert describe_folder(tmp_path / "in", out, {}) == 2
    (tmp_path / "drive").rename(tmp_path / "unplugged")
    assert describe_folder(tmp_path / "in", out, {}) == 2
    with pytest.raises(RavelError, match="describes none"):
        describe_folder(paint(tmp_path / "other/2.png", 2).parent, out, {})
    assert len([*(out / "imgs").iterdir()]) == 2


def test_a_copy_keeps_no_comment(model, tmp_path):
    Image.new("RGB", (40, 40)).save(tmp_path / "a.jpg", comment=b"12 Mill Lane")
    describe_folder(tmp_path, tmp_path / "out", {})
    assert b"Mill Lane" not in next((tmp_path / "out/imgs").iterdir()).read_bytes()
