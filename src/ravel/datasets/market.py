"""Building Market-Talk and Market-Dialog on the pictures of Market-1501 (Zheng et al., 2015).

Market-Talk's texts were written freely by a model that looked at the pictures. Market-Dialog's are
templates filled from the attribute labels of Lin et al. (2019). The makers of the pictures and of
the labels allow research use only, and no distribution.
"""

import random
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
from pydantic import BaseModel
from scipy.io import loadmat

from ravel.datasets.records import annotation, prepare_folder, write_annotations
from ravel.errors import RavelError
from ravel.files import read_lines
from ravel.progress import progress

VIEWS = 4
TALK = Path(__file__).with_name("market_talk.jsonl")
# Each topic has wording of its own: the gate takes two questions in one frame for a repeat.
_CARRIED = {
    "hat": ("wearing", "a hat", "What is on {his} head, if anything?", "Is {who} wearing a hat?"),
    "backpack": (
        "carrying",
        "a backpack",
        "What about a backpack, if any?",
        "Does {who} carry a backpack?",
    ),
    "bag": (
        "carrying",
        "a shoulder bag",
        "Which shoulder bag did you notice, if any?",
        "Is a shoulder bag at {his} side?",
    ),
    "handbag": (
        "carrying",
        "a handbag",
        "What handbag could you see, if any?",
        "Has {who} got a handbag?",
    ),
}
_FIELDS = {"gender", "hair", "up", "down", "clothes", *_CARRIED}

Labels = dict[str, int]  # 1 or 2 for each attribute


class Account(BaseModel):
    """One line of Market-Talk: what a witness says of the person in these files."""

    files: list[str]
    description: str
    memory: str


def write_market(
    images: Path, attributes: Path | None, out: Path, *, all_train: bool = False, talk: bool = False
) -> int:
    """Write Market-Dialog or Market-Talk as Interactive-PEDES is. Returns the picture count.

    Both have the same gallery. In Market-Talk, an identity with no account is gallery only.
    """
    if not (talk or attributes):
        raise RavelError("Market-Dialog needs --attributes market_attribute.mat; or use --talk")
    accounts = {_identity(a.files[0]): a for a in read_lines(TALK, Account)} if talk else {}
    chosen = []
    identity = 0
    for split in ("train", "test"):
        files = _files_by_identity(images, split)
        labels = _read_labels(attributes, split) if attributes else {name: {} for name in files}
        for name in sorted(labels.keys() & files.keys()):
            views = files[name]
            if not (all_train and split == "train"):
                kept = sorted({int(i) for i in np.linspace(0, len(views) - 1, VIEWS)})
                views = [views[i] for i in kept]
            chosen += [(split, identity, labels[name], *view) for view in enumerate(views)]
            identity += 1
    if not chosen:
        raise RavelError(f"no picture in {images} is of an identity that has labels or texts")

    prepare_folder(out, "market")
    annotations = []
    with progress("Copying", len(chosen)) as advance:
        for split, identity, own_labels, view, file in chosen:
            path = f"imgs/{file.name}"
            shutil.copyfile(file, out / path)
            description, memory, pairs = "", "", list[tuple[str, str]]()
            if not talk:
                description, memory, pairs = _write_texts(own_labels, random.Random(file.name))
            elif account := accounts.get(_identity(file.name)):
                description, memory = account.description, account.memory
            if split == "train":
                annotations.append(annotation(split, identity, path, description, memory, pairs))
            else:
                texts = () if view else (description, memory)
                annotations.append(annotation(split, identity, path, *texts))
            advance(1)
    write_annotations(out, annotations)
    return len(annotations)


def _identity(file_name: str) -> str:
    return file_name.partition("_")[0]


def _files_by_identity(images: Path, split: str) -> dict[str, list[Path]]:
    name = f"bounding_box_{split}"
    folder = next(
        (path for path in (images / name, *images.glob(f"*/{name}")) if path.is_dir()), None
    )
    if folder is None:
        raise RavelError(f"{images} has no folder {name}")
    files = defaultdict(list)
    for path in sorted(folder.glob("*.jpg")):
        if (identity := _identity(path.name)) not in ("-1", "0000"):
            files[identity].append(path)
    return files


def _read_labels(path: Path, split: str) -> dict[str, Labels]:
    """Read each identity's attributes by field name: train and test order them differently."""
    if not path.is_file():
        raise RavelError(f"there is no file {path}")
    try:
        table = dict(loadmat(path, simplify_cells=True)["market_attribute"][split])
        names = np.atleast_1d(table.pop("image_index"))
        columns = {field: np.atleast_1d(table[field]) for field in [*_FIELDS, *table]}
    except Exception as error:  # scipy raises many kinds on another sort of file
        raise RavelError(f"{path} is not market_attribute.mat: {error!r}") from None
    return {
        str(name): {field: int(column[i]) for field, column in columns.items()}
        for i, name in enumerate(names)
    }


def _colour(labels: Labels, part: str) -> str | None:
    fields = sorted(f for f in labels if f.startswith(part) and f != part and labels[f] == 2)
    return fields[0].removeprefix(part) if fields else None


def _write_texts(labels: Labels, rng: random.Random) -> tuple[str, str, list[tuple[str, str]]]:
    """Write an identity's description, memory, and question and answer pairs in varied wording."""
    noun, he, his = ("man", "he", "his") if labels["gender"] == 1 else ("woman", "she", "her")
    top, down = _colour(labels, "up"), _colour(labels, "down")
    garment = (
        "skirt" if labels["clothes"] == 1 else "shorts" if labels["down"] == 2 else "long pants"
    )
    hair = "short" if labels["hair"] == 1 else "long"
    sleeves = "long" if labels["up"] == 1 else "short"
    sentences, pairs = [], []

    def add(fact: str, open_questions: list[str], closed: str, holds: bool) -> None:
        sentences.append(f"{he.title()} {fact}.")
        who = rng.choice([he, f"the {noun}", "the person"])
        if rng.random() < 0.6:
            question, answer = rng.choice(open_questions), sentences[-1]
        else:
            question, answer = closed, f"{'Yes' if holds else 'No'}, {he} {fact}."
        pairs.append((question.format(who=who, his=his), answer))

    if top:
        guess = rng.choice([top, "black", "white"])
        asks = ["What colour is the top {who} is wearing?", "What is {who} wearing on top?"]
        add(f"is wearing a {top} top", asks, f"Is {{who}} wearing a {guess} top?", guess == top)
    guess = rng.choice(["a skirt", "shorts", "long pants"])
    lower = " ".join(filter(None, ["a" * (garment == "skirt"), down, garment]))
    asks = ["What is {who} wearing on {his} legs?", "What does {who} wear on the lower body?"]
    add(f"is wearing {lower}", asks, f"Is {{who}} wearing {guess} there?", garment in guess)
    guess = rng.choice(["long", "short"])
    asks = ["How long is {his} hair, roughly?", "What kind of hair does {who} have?"]
    add(f"has {hair} hair", asks, f"Does {{who}} have {guess} hair?", guess == hair)
    guess = rng.choice(["long", "short"])
    asks = ["What length are {his} sleeves?", "What sort of sleeves are they?"]
    add(f"has {sleeves} sleeves", asks, f"Are {{his}} sleeves {guess} ones?", guess == sleeves)
    for field, (verb, thing, ask, closed) in _CARRIED.items():
        holds = labels[field] == 2
        fact = f"is {'' if holds else 'not '}{verb} {thing}"
        add(fact, [ask], closed, holds)
    description = f"A {noun} wearing a {top} top." if top else f"A {noun}."
    return description, " ".join(sentences), pairs
