"""Finding out which data set a path holds, and reading it as its makers lay it out."""

import json
from collections import defaultdict
from pathlib import Path

from pydantic import AliasChoices, BaseModel, Field

from ravel.datasets.records import ANNOTATIONS, Dataset, Record
from ravel.datasets.tabular import SUFFIXES, read_table
from ravel.errors import RavelError, error_context
from ravel.files import read_text

_BENCHMARKS = ("reid_raw.json", "ICFG-PEDES.json", "ICFG_PEDES.json", "data_captions.json")
_VISDIAL_QUERIES = "VisDial_v1.0_queries_val.json"
_VISDIAL_GALLERY = "Search_Space_val_50k.json"
_KNOWN = (ANNOTATIONS, *_BENCHMARKS, _VISDIAL_QUERIES, f"dialogues/{_VISDIAL_QUERIES}")


class _Interactive(BaseModel):
    split: str
    id: int | str
    file_path: str
    initial_description: str | None = None
    memory: str | None = Field(None, alias="fine-grained_description")
    questions: list[str] | None = None
    answers: list[str] | None = None


class _Benchmark(BaseModel):
    split: str
    id: int | str
    file_path: str = Field(validation_alias=AliasChoices("file_path", "img_path"))
    captions: list[str]


class _Dialog(BaseModel):
    img: str
    dialog: list[str] = Field(min_length=1)


def load_dataset(path: Path) -> Dataset:
    """Load a data set from its folder, its annotation file or a table."""
    if path.is_dir():
        found = [path / name for name in _KNOWN if (path / name).is_file()][:1]
        found = found or sorted(p for p in path.iterdir() if p.suffix.lower() in SUFFIXES)
        if len(found) != 1:
            raise RavelError(
                f"{path} must hold one table ({', '.join(SUFFIXES)}) or one of: {', '.join(_KNOWN)}"
            )
        path = found[0]
    elif not path.exists():
        raise RavelError(f"{path} does not exist")
    if path.suffix.lower() in SUFFIXES:
        return Dataset(path, read_table(path))
    if path.name in _BENCHMARKS:
        return Dataset(path, _read_benchmark(path))
    if path.name == _VISDIAL_QUERIES:
        return Dataset(path, _read_visdial(path))
    return Dataset(path, _read_interactive(path))


def _read_interactive(path: Path) -> list[Record]:
    records = []
    for number, row in enumerate(read_rows(path, _Interactive), 1):
        description, memory = (row.initial_description or "").strip(), (row.memory or "").strip()
        if bool(description) != bool(memory):
            lacking = "fine-grained_description" if description else "initial_description"
            raise RavelError(f"{path}: record {number}: {lacking} is missing")
        split = _split(row.split)
        questions, answers = (
            (row.questions or [], row.answers or []) if split == "train" else ([], [])
        )
        records.append(
            Record(
                path.parent / row.file_path,
                str(row.id),
                split,
                (description,) if description else (),
                (memory,) if description else (),
                # Lists of unequal length cannot be paired, and do not stop an evaluation.
                tuple(zip(questions, answers, strict=True))
                if len(questions) == len(answers)
                else (),
                source=row.file_path.rpartition("/imgs/")[0],
            )
        )
    return records


def _read_benchmark(path: Path) -> list[Record]:
    """Read CUHK-PEDES, ICFG-PEDES or RSTPReid.

    They have no memories, so a witness that reads text gets the identity's other captions.
    """
    rows = read_rows(path, _Benchmark)
    by_identity: dict[object, list[str]] = defaultdict(list)
    for row in rows:
        by_identity[row.split, row.id] += row.captions

    def memory(row: _Benchmark, caption: str) -> str:
        return "\n".join(c for c in by_identity[row.split, row.id] if c != caption) or caption

    return [
        Record(
            path.parent / "imgs" / row.file_path,
            str(row.id),
            _split(row.split),
            tuple(row.captions),
            tuple(memory(row, caption) for caption in row.captions),
        )
        for row in rows
    ]


def _read_visdial(path: Path) -> list[Record]:
    """Read ChatIR's VisDial, in which each image is its own identity.

    The memory is the recorded dialogue, with a line for each answer.
    """
    root = path.parent.parent if path.parent.name == "dialogues" else path.parent
    lists = [root / _VISDIAL_GALLERY, root / "ChatIR_Protocol" / _VISDIAL_GALLERY]
    gallery = _list(next(filter(Path.exists, lists), lists[0]))
    dialogs: dict[str, list[list[str]]] = {str(image): [] for image in gallery}
    for number, row in enumerate(read_rows(path, _Dialog), 1):
        if row.img not in dialogs:
            raise RavelError(f"{path}: record {number}: {row.img} is not in {_VISDIAL_GALLERY}")
        dialogs[row.img].append(row.dialog)
    return [
        Record(
            root / image,
            image,
            "test",
            tuple(dialog[0] for dialog in recorded),
            tuple("\n".join(line.replace("?", ":") for line in dialog) for dialog in recorded),
        )
        for image, recorded in dialogs.items()
    ]


def _split(name: str) -> str:
    return split if (split := name.strip().lower()) in ("train", "test") else "val"


def _list(path: Path) -> list[object]:
    with error_context(path):
        entries = json.loads(read_text(path))
    if not isinstance(entries, list):
        raise RavelError(f"{path} must hold a JSON list")
    return entries


def read_rows[Entry: BaseModel](path: Path, model: type[Entry]) -> list[Entry]:
    """Read a JSON list, validating each entry as a `model`."""
    rows = []
    for number, entry in enumerate(_list(path), 1):
        with error_context(f"{path}: record {number}"):
            rows.append(model.model_validate(entry))
    return rows
