"""Writing and reading the spreadsheet on which a person labels questions as useful or not."""

import io
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import python_calamine
import xlsxwriter

from ravel.datasets.tabular import csv_rows, named_rows
from ravel.diagnosis.thumbnails import SIDE, thumbnail
from ravel.diagnosis.transitions import Transition
from ravel.errors import RavelError, error_context
from ravel.escaping import as_cell
from ravel.files import replacing

USEFULNESS = {"useless": 0.0, "partial": 0.5, "useful": 1.0}
MAX_BYTES = 256 * 2**20

_NUMBERS = {"0": 0.0, "0.0": 0.0, "0.5": 0.5, "0,5": 0.5, "1": 1.0, "1.0": 1.0}
_COLUMNS = ("state", "label")
_TEXTS = ("description", "earlier questions", "question", "answer")
_TITLE = (
    "Would this question and its answer help to find the person? Label: useless, partial or useful."
)


def write_sheet(path: Path, transitions: Sequence[Transition]) -> None:
    """Write an Excel sheet of questions to label, without ranks or the judge's verdicts."""
    with replacing(path) as file, xlsxwriter.Workbook(file, {"in_memory": True}) as book:
        sheet, bold = book.add_worksheet("Labels"), book.add_format({"bold": True})
        wrapped = book.add_format({"text_wrap": True, "valign": "vcenter"})
        first = len(_COLUMNS) + len(_TEXTS)
        sheet.write_string(0, 0, _TITLE)
        sheet.write_row(1, 0, [*_COLUMNS, *_TEXTS, *(f"candidate {n + 1}" for n in range(4))], bold)
        sheet.freeze_panes(2, 0)
        sheet.set_column_pixels(0, 1, 90)
        sheet.set_column_pixels(2, first - 1, 190)
        sheet.set_column_pixels(first, first + 3, SIDE + 6)
        for row, transition in enumerate(transitions, 2):
            history = " ".join(transition.dialogue.questions)
            texts = (
                transition.dialogue.description,
                history,
                transition.turn.question,
                transition.turn.answer,
            )
            sheet.set_row_pixels(row, SIDE + 6, wrapped)
            for column, text in enumerate((transition.id, "", *texts)):
                sheet.write_string(row, column, as_cell(text), wrapped)
            for column, jpeg in enumerate(map(thumbnail, transition.candidates), first):
                if jpeg:
                    placed = {"image_data": io.BytesIO(jpeg), "x_offset": 3, "y_offset": 3}
                    sheet.insert_image(
                        row, column, "candidate.jpg", placed | {"object_position": 1}
                    )
        sheet.data_validation(
            2, 1, len(transitions) + 2, 1, {"validate": "list", "source": [*USEFULNESS]}
        )


def read_labels(path: Path, known: Collection[str]) -> dict[str, float]:
    """Read the usefulness of each labelled state. Rows may be in any order, or left empty."""
    labels: dict[str, float] = {}
    for line, row in _rows(path):
        state, label = (row.get(column, "").lower() for column in _COLUMNS)
        if not label:
            continue
        if (value := (USEFULNESS | _NUMBERS).get(label)) is None:
            raise RavelError(f"{path}, line {line}: {label!r} is not useless, partial or useful")
        if state not in known:
            raise RavelError(f"{path}, line {line}: the state {state!r} is from none of these runs")
        if labels.setdefault(state, value) != value:
            raise RavelError(f"{path}, line {line}: {state} has another label further up")
    return labels


def _rows(path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    with error_context(path):
        if path.stat().st_size > MAX_BYTES:
            raise ValueError(f"a sheet is at most {MAX_BYTES >> 20} MB")
    if path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return csv_rows(path, _COLUMNS)
    try:
        book = python_calamine.CalamineWorkbook.from_path(path)
        cells = book.get_sheet_by_index(0, load_merged_cells=False).to_python(skip_empty_area=False)
    except python_calamine.CalamineError as error:
        raise RavelError(f"{path}: not an Excel, OpenDocument or CSV sheet: {error}") from None
    return named_rows(path, enumerate(([*map(str, row)] for row in cells), 1), _COLUMNS)
