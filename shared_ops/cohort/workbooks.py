"""The cells of an xlsx workbook as text."""

import re
import warnings
from datetime import datetime, time
from pathlib import Path

import openpyxl
from openpyxl.worksheet.worksheet import Worksheet

from shared_ops.errors import UserError

MAX_CELLS = 20_000_000


def read_sheets(path: Path) -> tuple[dict[str, list[list[str]]], set[str]]:
    """Title -> rows, and the titles of hidden sheets. A formula gives its saved result."""
    with path.open("rb") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and drop-down lists, which hold no data
        try:
            book = openpyxl.load_workbook(stream, data_only=True)
        except Exception as error:  # zip, XML and openpyxl errors share no base class
            raise UserError(
                f"{path} is damaged, has a password or is not an xlsx workbook. "
                "Save it again as xlsx or CSV."
            ) from error
    hidden = {sheet.title for sheet in book.worksheets if sheet.sheet_state != "visible"}
    if len(hidden) == len(book.worksheets):
        raise UserError(f"{path} shows no sheet of cells. Unhide the one that holds the table.")
    return {sheet.title: _rows(path, sheet) for sheet in book.worksheets}, hidden


def _rows(path: Path, sheet: Worksheet) -> list[list[str]]:
    # iter_rows would make every cell up to the last styled one, which can be a million rows down.
    cells = {
        place: _text(cell.value, cell.number_format)
        for place, cell in sheet._cells.items()
        if cell.value is not None
    }
    height = max((row for row, _ in cells), default=0)
    width = max((column for _, column in cells), default=0)
    if height * width > MAX_CELLS:
        raise UserError(
            f"{path}: sheet {sheet.title!r} spans {height:,} rows by {width:,} columns, over the "
            f"limit of {MAX_CELLS:,} cells. Delete what lies beyond the table, or save it as CSV."
        )
    # A patient or label merged down several rows belongs to each of them.
    for merged in sheet.merged_cells.ranges:
        for row in range(merged.min_row + 1, min(merged.max_row, height) + 1):
            cells[row, merged.min_col] = cells.get((merged.min_row, merged.min_col), "")
    return [
        [cells.get((row, column), "") for column in range(1, width + 1)]
        for row in range(1, height + 1)
    ]


def _text(value: object, number_format: str) -> str:
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if type(value) is int and re.fullmatch("0+", number_format):
        return str(value).zfill(len(number_format))  # an id of 7 that is shown as 007
    return str(value)
