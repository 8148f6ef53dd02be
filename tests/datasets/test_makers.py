import json

import numpy as np
import pytest
from doubles import paint
from scipy.io import savemat

from ravel import RavelError
from ravel.datasets.market import TALK, Account, write_market
from ravel.datasets.readers import load_dataset
from ravel.datasets.records import ANNOTATIONS
from ravel.datasets.synthetic import write_synthetic
from ravel.files import read_lines


def test_the_drawn_set_is_seeded(tmp_path, drawn):
    write_synthetic(tmp_path, identities=12, views=2)
    for name in (ANNOTATIONS, "imgs/test_0003_1.png"):
        assert (tmp_path / name).read_bytes() == (drawn / name).read_bytes()
    test = load_dataset(drawn).split("test")
    assert (len(test.records), len({query.memory for query in test.queries})) == (24, 12)


def test_no_ones_files_are_written_over(tmp_path):
    (tmp_path / ANNOTATIONS).write_text("mine")
    with pytest.raises(RavelError, match="holds other files"):
        write_synthetic(tmp_path, identities=1)


def test_market_dialog(tmp_path):
    labels = {"gender": [2, 1], "hair": [2, 1], "up": [2, 1], "down": [2, 1], "clothes": [2, 2]}
    labels |= {"hat": [1, 1], "backpack": [2, 1], "bag": [1, 1], "handbag": [1, 1]}
    labels |= {
        "upred": [2, 1],
        "downblack": [2, 1],
        "image_index": np.array(["0001", "0002"], object),
    }
    splits = {"train": labels, "test": dict(reversed(labels.items()))}
    savemat(tmp_path / "a.mat", {"market_attribute": splits})
    names = [f"0001_c{i}.jpg" for i in range(7)] + ["0002_c1.jpg.jpg", "-1_c1.jpg", "0000_c1.jpg"]
    for split in splits:
        for name in names:
            paint(tmp_path / "m" / f"bounding_box_{split}" / name.replace("c", split), 0)
    assert write_market(tmp_path / "m", tmp_path / "a.mat", tmp_path / "out") == 10
    test = load_dataset(tmp_path / "out").split("test")
    assert [record.image.name[9] for record in test.records] == list("02461")
    assert [query.description for query in test.queries] == ["A woman wearing a red top.", "A man."]
    assert test.queries[0].memory == (
        "She is wearing a red top. She is wearing black shorts. She has long hair. "
        "She has short sleeves. She is not wearing a hat. She is carrying a backpack. "
        "She is not carrying a shoulder bag. She is not carrying a handbag."
    )
    train = json.loads((tmp_path / "out" / ANNOTATIONS).read_text())[0]
    assert len(train["questions"]) == len(train["answers"]) == 8


def test_market_talk_needs_no_labels_and_gives_each_account_its_own_person(tmp_path):
    accounts = read_lines(TALK, Account)
    assert len({account.files[0][:4] for account in accounts}) == len(accounts) == 600
    for split, account in zip(("train", "test"), accounts, strict=False):
        for name in (*account.files, f"9999_{split}.jpg"):
            paint(tmp_path / "m" / f"bounding_box_{split}" / name, 0)
    assert write_market(tmp_path / "m", None, tmp_path / "out", talk=True) == 10
    (query,) = load_dataset(tmp_path / "out").split("test").queries
    assert (query.description, query.memory) == (accounts[1].description, accounts[1].memory)
    assert query.image.name == accounts[1].files[0]
    with pytest.raises(RavelError, match="needs --attributes"):
        write_market(tmp_path / "m", None, tmp_path / "out")
