"""Tables as people and spreadsheets save them, read as text; and CSV that is safe to open."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import islice
from pathlib import Path

import pandas as pd

from shared_ops.cohort.layout import (
    HEADER_WITHIN,
    Grid,
    Known,
    Rows,
    RowTest,
    find_grid,
    fit,
    name_key,
)
from shared_ops.errors import UserError, suggestion
from shared_ops.files import replacing

MAX_CELL_LENGTH = 2_000_000
WORKBOOKS = (".xlsx", ".xlsm")
_DELIMITERS = ",;\t|"
# A spreadsheet runs such a cell, unless an apostrophe leads it. Apostrophes that are already
# there get one more, so that taking one off always restores the text.
_FORMULA = re.compile(r"[\s']*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?(e[+-]?\d+)?")
INVISIBLE = "\ufeff\u200b\u200e\u200f\u202a\u202c"  # left behind by copy and paste


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    optional: Sequence[str] = (),
    *,
    aliases: Mapping[str, str] | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV or xlsx table. Every cell is text without outer spaces, "" when empty.

    The index is the row's number as a spreadsheet shows it. The `required` and `optional`
    columns are found whatever their case and spacing, and take the spelling given here; an
    optional column that the file lacks is absent from the result too. `aliases` maps other
    headings to those names. All other columns are kept as the file spells them.
    """
    names = {name_key(other): name for other, name in (aliases or {}).items()}
    names |= {name_key(name): name for name in (*required, *optional)}
    grid = read_grid(Path(path), names)
    columns = _name_columns(grid, names)
    _check_columns(list(columns.values()), required, optional, grid.where)
    body = [[row[at] for at in columns] for row in grid.body.values()]
    return pd.DataFrame(body, index=list(grid.body), columns=list(columns.values()), dtype=object)


def read_grid(path: Path, known: Known, is_data: RowTest = lambda _: False) -> Grid:
    """The one table in a file, found by the headings `known`. Data outside it is refused.

    That is a row which resembles the table's own, or for which `is_data` holds.
    """
    sheets, hidden = _read_sheets(path, known)
    shown = [title for title in sheets if title not in hidden]
    main = max(shown, key=lambda title: (fit(sheets[title], known)[0], any(sheets[title])))
    grid = find_grid(sheets.pop(main), known, str(path), is_data)
    for title, rows in sheets.items():
        is_table = sum(sum(map(bool, row)) >= 3 for row in rows) >= 2
        if (is_table and title not in hidden) or any(
            grid.resembles(row) or is_data(row) for row in rows
        ):
            raise UserError(
                f"{path}: only the sheet {main!r} would be read, but the "
                f"{'hidden ' * (title in hidden)}sheet {title!r} holds data too. Put all rows on "
                "one sheet and delete the other, or save the sheet that counts as CSV."
            )
    return grid


def read_rows(path: str | Path, *, sheet: str | None = None) -> Rows:
    """Every row of one sheet as text, for tables whose columns are known by position only."""
    sheets, _ = _read_sheets(Path(path), ())
    for title, rows in sheets.items():
        if sheet is None or name_key(title) == name_key(sheet):
            return rows
    raise UserError(f"{path} has no sheet {sheet!r}. Its sheets are: {', '.join(sheets)}.")


def numbered_rows(table: pd.DataFrame) -> list[tuple[int, dict[str, str]]]:
    """(row number, column -> cell) for each row of a table from `read_table`."""
    columns = list(table.columns)
    return [(row, dict(zip(columns, cells, strict=True))) for row, *cells in table.itertuples()]


def row_problem(path: Path, row: int, image: str, fault: str) -> str:
    """One line of a list of bad rows."""
    return f"{path.name}, row {row}{f' ({image})' if image else ''}: {fault}"


def write_table(frame: pd.DataFrame, path: str | Path) -> None:
    with replacing(Path(path)) as partial:
        partial.write_bytes(csv_bytes(frame))


def csv_bytes(frame: pd.DataFrame) -> bytes:
    """`frame` without its index as UTF-8 CSV, in which no text is taken for a formula."""
    safe = frame.rename(columns=_escape)
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = pd.Series(map(_escape, safe[name]), index=safe.index, dtype=object)
    # With CR LF as the line end, a cell that holds either character is quoted.
    return str(safe.to_csv(index=False, lineterminator="\r\n")).encode(errors="backslashreplace")


def _escape(cell: object) -> object:
    if isinstance(cell, str) and _FORMULA.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell):
        return f"'{cell}"
    return cell


def _clean(cell: str) -> str:
    cell = cell.strip().strip(INVISIBLE).strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cleaned(rows: Iterable[Iterable[str]]) -> Rows:
    return [[_clean(cell) for cell in row] for row in rows]


def _read_sheets(path: Path, known: Known) -> tuple[dict[str, Rows], set[str]]:
    """Title -> rows, and the titles of hidden sheets. A text file is one sheet."""
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
        raise UserError(f"{path}: this kind of workbook cannot be read. Save it as xlsx or CSV.")
    try:
        if path.suffix.lower() not in WORKBOOKS:
            return {"": _text_rows(path, known)}, set()
        from shared_ops.cohort.workbooks import read_sheets

        sheets, hidden = read_sheets(path)
        return {title: _cleaned(rows) for title, rows in sheets.items()}, hidden
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error


def _text_rows(path: Path, known: Known) -> Rows:
    cure = 'Save it as "CSV UTF-8" or as xlsx.'
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise UserError(f"{path} is not UTF-8 text. {cure}") from error
    if "\0" in text:
        raise UserError(f"{path} is not UTF-8 text. {cure}")
    csv.field_size_limit(MAX_CELL_LENGTH)  # a fine outline is longer than the default allows

    def split(delimiter: str, limit: int | None) -> Rows:
        lines = io.StringIO(text, newline="")
        # Only the full reading is strict: quotes look misplaced under the wrong delimiter.
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=not limit)
        rows: Rows = []
        try:
            rows.extend(islice(reader, limit))
        except csv.Error as error:
            if not limit:
                raise UserError(
                    f"{path}, row {len(rows) + 1}: a quote is not closed at the end of its cell, "
                    f"or a cell has over {MAX_CELL_LENGTH:,} characters ({error})."
                ) from error
        return _cleaned(rows)

    best = max(_DELIMITERS, key=lambda delimiter: fit(split(delimiter, HEADER_WITHIN), known))
    return split(best, None)


def _name_columns(grid: Grid, names: Mapping[str, str]) -> dict[int, str]:
    """Position -> name. A column without a heading goes, if it is empty or only counts the rows."""
    keys = {name_key(cell) for cell in grid.headings}
    columns: dict[int, str] = {}
    taken = set()
    for at, cell in enumerate(grid.headings):
        if not cell and any(value and (at or not value.isdecimal()) for value in grid.column(at)):
            cell = f"column {at + 1}"
        name = names.get(name_key(cell), cell)
        if name_key(name) != name_key(cell) and name_key(name) in keys:
            name = cell  # an alias yields to the column itself
        if name in taken:
            if name in names.values():
                raise UserError(
                    f"{grid.where}: two columns stand for {name!r}. Rename or remove one."
                )
            name = f"{name} ({at + 1})"
        if name:
            columns[at] = name
            taken.add(name)
    return columns


def _check_columns(
    columns: list[str], required: Sequence[str], optional: Sequence[str], where: str
) -> None:
    expected = [*required, *optional]
    valid = f"The valid columns are: {', '.join(expected)}."
    others = [column for column in columns if column not in expected]
    for name in expected:
        if name in columns:
            continue
        for other in others:
            if is_slip(name_key(other), name_key(name)):
                raise UserError(
                    f"{where}: the column {other!r} looks like a misspelt {name!r}. Correct it, "
                    f"or give it a clearly different name. {valid}"
                )
        if name in required:
            found = ", ".join(columns)[:300]
            raise UserError(
                f"{where}: no column {name!r} among: {found}.{suggestion(name, others)} {valid}"
            )


def is_slip(word: str, name: str) -> bool:
    """Swapped letters, or one wrong, lost or added; but `site` is no slip for `side`."""
    if abs(len(word) - len(name)) > 1 or word[:1] != name[:1]:
        return False
    return sorted(word) == sorted(name) or SequenceMatcher(None, word, name).ratio() >= 0.8
