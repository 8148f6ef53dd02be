"""Reading a user's own data set from a CSV or JSON Lines table."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ravel.datasets.records import Record
from ravel.errors import RavelError, error_context
from ravel.files import expanded, read_text

SUFFIXES = (".csv", ".tsv", ".jsonl", ".ndjson")
COLUMNS = ("image", "identity", "description", "memory")
_SPLITS = {"": "test", "test": "test", "train": "train", "val": "val", "validation": "val"}
_SPOILT = re.compile(r"#N/A|#[A-Z/0]+[!?]|NaN|nan|-?inf|\d[.,]\d+[eE]\+\d+")
_ROW_START = re.compile(
    r"\.(jpe?g|png|bmp|webp|tiff?|gif|heic)\b|state-[0-9a-f]{12}", re.IGNORECASE
)
_HEADER_WITHIN = 20  # rows

_Rows = Iterator[tuple[int, dict[str, str]]]


def read_table(path: Path) -> list[Record]:
    """Read a table into records. Rows of one image become one record with several queries."""
    rows = csv_rows(path, COLUMNS) if path.suffix.lower() in (".csv", ".tsv") else _json_rows(path)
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
        file = path.parent / expanded(image.replace("\\", "/"))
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
        texts = ((*old.descriptions, description), (*old.memories, memory))
        records[file, split] = Record(file, identity, split, *texts) if description else old
    return list(records.values())


def csv_rows(path: Path, columns: Sequence[str]) -> _Rows:
    """Read a CSV file's rows with their line numbers.

    The separator is the one under which some row names the most of these `columns`.
    """
    text = read_text(path)

    def cells(separator: str) -> Iterator[tuple[int, list[str]]]:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            yield from ((reader.line_num, row) for row in reader)
        except csv.Error as error:
            raise RavelError(f"{path}, line {reader.line_num}: {error}") from None

    def named(separator: str) -> int:
        top = islice(cells(separator), _HEADER_WITHIN)
        return max((len({*_header(row)} & {*columns}) for _, row in top), default=0)

    return named_rows(path, cells(max(",;\t|", key=named)), columns)


def named_rows(path: Path, rows: Iterator[tuple[int, list[str]]], columns: Sequence[str]) -> _Rows:
    """Key each row's cells by the header, which is the first row that names all the `columns`."""
    nearest: set[str] = set()
    for line, cells in islice(rows, _HEADER_WITHIN):
        header = _header(cells)
        if twice := [name for name in (*columns, "split") if header.count(name) > 1]:
            raise RavelError(f"{path}, line {line}: there are two columns named {twice[0]}")
        if len(nearest := max(nearest, {*header} & {*columns}, key=len)) == len(columns):
            break
    else:
        lacking = ", ".join(column for column in columns if column not in nearest)
        raise RavelError(f"{path} has no header row with the column {lacking}")
    for line, cells in rows:
        with error_context(f"{path}, line {line}"):
            if any(cell.strip() for cell in cells[len(header) :]):
                raise ValueError("too many cells; put quotes around text that holds the separator")
            if any(_ROW_START.search(cell.partition("\n")[2]) for cell in cells):
                raise ValueError("a quote that opens on or above this line takes in other rows")
        row = {name: cell.strip() for name, cell in zip(header, cells, strict=False)}
        if any(row.values()) and _header(cells) != header:
            yield line, row


def _header(cells: list[str]) -> list[str]:
    return [cell.strip().lower() for cell in cells]


def _json_rows(path: Path) -> _Rows:
    for line, text in enumerate(read_text(path).split("\n"), 1):
        if text.strip():
            with error_context(f"{path}, line {line}"):
                entry = json.loads(text)
                if not isinstance(entry, dict):
                    raise ValueError("each line must be a JSON object")
                row = {key.strip().lower(): value for key, value in entry.items()}
                if nested := [c for c in COLUMNS if isinstance(row.get(c), list | dict)]:
                    raise ValueError(f"{nested[0]} must be text")
            yield line, {key: str(value).strip() for key, value in row.items() if value is not None}
