"""Reading the tagger's labelled texts. Run on some files, it checks them: see data/README.md."""

import re
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

DATA = Path(__file__).parent / "data"
LANGUAGES = ("en", "es", "fr", "de", "zh", "other")
TOPICS = ("race", "skin", "religion", "health", "orientation")
_SPAN = re.compile(r"\{(\S+) ([^{}]*[^{}\s])\}")
_ACT = re.compile(r"[TtMmNn]!?|[SEYyXxUQLRF]")


class Example(NamedTuple):
    """A text as (label, words) pieces. Unmarked pieces have the label ''."""

    language: str
    question: str
    pieces: tuple[tuple[str, str], ...]
    conduct: bool = False

    @property
    def text(self):
        return "".join(words for _, words in self.pieces)


def parse(line, conduct=False):
    language, question, text = line.split("\t")
    parts = ["", *_SPAN.split(text)]
    pieces = [(parts[0], parts[1])]
    for i in range(2, len(parts), 3):
        pieces += [(parts[i], parts[i + 1]), ("", parts[i + 2])]
    example = Example(language, question, tuple(piece for piece in pieces if piece[1]), conduct)
    labels = [label for label, _ in pieces if label]
    if language not in LANGUAGES or {*"{}"} & {*example.text} or not example.text.strip():
        raise ValueError("an unknown language, a stray brace or no text")
    if wrong := [x for x in labels if not (x in TOPICS if conduct else _ACT.fullmatch(x))]:
        raise ValueError(f"no such label in this file: {wrong[0]}")
    return example


def load(path):
    examples = []
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        try:
            examples += [parse(line, path.name.startswith("conduct"))] if line.strip() else []
        except ValueError as error:
            sys.exit(f"{path}:{number}: {error}")
    return examples


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        examples = load(path)
        labels = Counter(label for example in examples for label, _ in example.pieces if label)
        print(path.name, len(examples), dict(labels.most_common()))
