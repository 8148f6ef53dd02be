"""A user's own data set: a CSV or JSON Lines table of image, identity, description and memory."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from ravel.datasets.records import Record
from ravel.errors import RavelError, blaming
from ravel.files import read_text

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
COLUMNS = ("image", "identity", "description", "memory")
_SPLITS = {"": "test", "test": "test", "train": "train", "val": "val", "validation": "val"}
_SPOILT = re.compile(r"#N/A|#[A-Z/0]+[!?]|NaN|nan|-?inf|\d[.,]\d+[eE]\+\d+")
_FILE = re.compile(r"\.(jpe?g|png|bmp|webp|tiff?|gif|heic)\b", re.IGNORECASE)
_HEADER_WITHIN = 20  # rows

_Rows = Iterator[tuple[int, dict[str, str]]]


def read_table(path: Path) -> list[Record]:
    """Rows of one image are one picture with several queries."""
    rows = _csv_rows(path) if path.suffix.lower() in (".csv", ".tsv") else _json_rows(path)
    records: dict[tuple[Path, str], Record] = {}
    for line, row in rows:
        image = row.get("image", "")
        identity, description, memory = (" ".join(row.get(c, "").split()) for c in COLUMNS[1:])
        for column in COLUMNS if description or memory else COLUMNS[:2]:
            if not row.get(column):
                raise RavelError(f"{path}, line {line}: {column} is missing")
        split = _SPLITS.get(row.get("split", "").lower())
        if split is None:
            raise RavelError(f"{path}, line {line}: split must be train, val or test")
        file = path.parent / Path(image.replace("\\", "/")).expanduser()
        # A spreadsheet may turn 7 into 7.0 in some rows, and people vary the case of a name.
        identity = re.sub(r"^(\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", identity))
        if _SPOILT.fullmatch(identity):
            raise RavelError(f"{path}, line {line}: the identity {identity} is a spoilt number")
        identity = identity.casefold()
        old = records.get((file, split), Record(file, identity, split))
        if old.identity != identity:
            raise RavelError(
                f"{path}, line {line}: {image} already has the identity {old.identity}"
            )
        told = ((*old.descriptions, description), (*old.memories, memory))
        records[file, split] = Record(file, identity, split, *told) if description else old
    return list(records.values())


def _csv_rows(path: Path) -> _Rows:
    """The header is the first row that names the columns, and it shows the separator."""
    text = read_text(path)
    nearest: set[str] = set()
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for _, cells in zip(range(_HEADER_WITHIN), reader, strict=False):
                header = [cell.strip().lower() for cell in cells]
                nearest = max(nearest, set(header) & set(COLUMNS), key=len)
                if len(nearest) == len(COLUMNS):
                    break
            else:
                continue
            if twice := [name for name in (*COLUMNS, "split") if header.count(name) > 1]:
                raise csv.Error(f"there are two columns named {twice[0]}")
            for cells in reader:
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise csv.Error(f"too many cells; put quotes around text with {separator!r}")
                if any(_FILE.search(cell.partition("\n")[2]) for cell in cells):
                    raise csv.Error("a quote that opens on or above this line takes in other rows")
                row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
                if any(row.values()) and [cell.strip().lower() for cell in cells] != header:
                    yield reader.line_num, row
            return
        except csv.Error as error:
            raise RavelError(f"{path}, line {reader.line_num}: {error}") from None
    lacking = ", ".join(column for column in COLUMNS if column not in nearest)
    raise RavelError(f"{path} has no header row with the column {lacking}")


def _json_rows(path: Path) -> _Rows:
    for line, text in enumerate(read_text(path).split("\n"), 1):
        if text.strip():
            with blaming(f"{path}, line {line}"):
                entry = json.loads(text)
                if not isinstance(entry, dict):
                    raise ValueError("each line must be a JSON object")
                row = {key.strip().lower(): value for key, value in entry.items()}
                if nested := [c for c in COLUMNS if isinstance(row.get(c), list | dict)]:
                    raise ValueError(f"{nested[0]} must be text")
            yield line, {key: str(value).strip() for key, value in row.items() if value is not None}
