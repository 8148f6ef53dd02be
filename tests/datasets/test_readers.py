import csv
import json

import pytest
from doubles import paint
from hypothesis import given
from hypothesis import strategies as st

from ravel import RavelError
from ravel.datasets.readers import load_dataset
from ravel.datasets.records import ANNOTATIONS, annotation
from ravel.datasets.tabular import read_table


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def test_interactive_pedes(tmp_path):
    names = [f"CUHK-PEDES/imgs/cam_a/{i}.bmp" for i in range(3)]
    rows = [
        annotation("train", 0, names[0], "A man.", "A man in red.", [("Hat?", "No.")]),
        annotation("test", 1, names[1], "A woman.", "A woman in blue.") | {"captions": ["x"]},
        annotation("test", 1, names[2]),
    ]
    write(tmp_path / ANNOTATIONS, rows)
    for i, name in enumerate(names[:2]):
        paint(tmp_path / name, i)
    with pytest.raises(RavelError, match=r"2\.bmp is missing"):
        load_dataset(tmp_path).split("test")
    paint(tmp_path / names[2], 2)
    test = load_dataset(tmp_path).split("test")
    assert len(test.records) == 2
    assert [(q.description, q.memory) for q in test.queries] == [("A woman.", "A woman in blue.")]
    assert load_dataset(tmp_path).split("val").queries[0].description == "A man."
    del rows[1]["file_path"]
    write(tmp_path / ANNOTATIONS, rows)
    with pytest.raises(RavelError, match="record 2: file_path"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("reid_raw.json", "file_path"),
        ("ICFG-PEDES.json", "file_path"),
        ("ICFG_PEDES.json", "file_path"),
        ("data_captions.json", "img_path"),
    ],
)
def test_each_caption_of_a_benchmark_is_a_query(tmp_path, name, key):
    paint(tmp_path / "imgs" / "a" / "1.png", 1)
    write(
        tmp_path / name, [{"split": "test", "id": 9, key: "a/1.png", "captions": ["One.", "Two."]}]
    )
    queries = load_dataset(tmp_path).split("test").queries
    assert [(q.description, q.memory) for q in queries] == [("One.", "Two."), ("Two.", "One.")]


def test_visdial(tmp_path):
    images = [f"unlabeled2017/{i}.jpg" for i in range(3)]
    for i, image in enumerate(images):
        paint(tmp_path / image, i)
    write(tmp_path / "ChatIR_Protocol" / "Search_Space_val_50k.json", images)
    dialogs = [{"img": images[1], "dialog": ["a dog", "is it asleep? yes"]}]
    write(tmp_path / "dialogues" / "VisDial_v1.0_queries_val.json", dialogs)
    test = load_dataset(tmp_path).split("test")
    assert len({record.identity for record in test.records}) == 3
    assert [(q.description, q.identity) for q in test.queries] == [("a dog", images[1])]


HEADER = ["image", "identity", "description", "memory"]
_CELL = st.text("ab ,;\t\"'é", min_size=1).map(lambda text: " ".join(f"x{text}".split()))


@given(_CELL, _CELL, st.sampled_from(",;\t"), st.booleans(), st.permutations(range(4)))
def test_a_table_reads_the_same_however_it_was_saved(
    tmp_path_factory, description, memory, separator, windows, order
):
    path = tmp_path_factory.getbasetemp() / "table.csv"
    rows = [[name.title() for name in HEADER], ["a.png", "7", description, memory], [""] * 4]
    with path.open("w", encoding="utf-8-sig" if windows else "utf-8", newline="") as file:
        writer = csv.writer(file, delimiter=separator, lineterminator="\r\n" if windows else "\n")
        writer.writerows([["My people"], [], *([row[i] for i in order] for row in rows)])
    (record,) = load_dataset(path).records
    assert (record.identity, record.descriptions, record.memories) == (
        "7",
        (description,),
        (memory,),
    )


def test_json_lines(tmp_path):
    rows = [
        dict(zip(HEADER, ["a.png", 7, "A man.", "Red."], strict=True)),
        {"image": "b", "identity": 7},
    ]
    (tmp_path / "t.jsonl").write_text("\n\n".join(map(json.dumps, rows)))
    assert [record.descriptions for record in load_dataset(tmp_path).records] == [("A man.",), ()]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"image,identity,description\n", "column memory"),
        (b"image,identity,description,memory\na,1,A man.,\n", "line 2: memory is missing"),
        (b"image,identity,description,memory\na,1,A man,tall,Red.\n", "line 2: too many cells"),
        (b"image,identity,description,memory\na,1,,\na,2,,\n", "line 3: a already has"),
        (b"image,identity,description,memory\na,1.2E+11,,\n", "line 2: .* spoilt number"),
        (b'image,identity,description,memory\na.png,1,A,"B\nb.png,2,C,D\n', "takes in other rows"),
        (b"image,identity,description,memory\na,1,caf\xe9,x\n", "UTF-8"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, content, cause):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(RavelError, match=cause):
        load_dataset(tmp_path / "t.csv")


_SCRAPS = [
    "image",
    "identity",
    "description",
    "memory",
    "split",
    "a.png",
    "7",
    "\0",
    "{",
    "}",
    *',;"\t\r\n :',
]


@given(
    st.lists(st.sampled_from(_SCRAPS)).map("".join),
    st.sampled_from([".csv", ".jsonl"]),
    st.booleans(),
)
def test_any_table_is_read_or_refused_clearly(tmp_path_factory, text, suffix, headed):
    path = tmp_path_factory.getbasetemp() / f"fuzzed{suffix}"
    path.write_text("image,identity,description,memory\n" * headed + text)
    try:
        assert all(record.identity for record in read_table(path))
    except RavelError as error:
        assert str(error).startswith(str(path))
