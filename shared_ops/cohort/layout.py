"""Where the table lies among a file's rows, and whether any data lies outside it."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache

from shared_ops.cohort.cells import is_truth_word
from shared_ops.errors import UserError

Rows = list[list[str]]
Known = Collection[str]  # the `name_key` of each heading that the reader expects
RowTest = Callable[[list[str]], bool]

HEADER_WITHIN = 50  # rows from the top


@lru_cache(maxsize=4096)
def name_key(name: str) -> str:
    """What `Patient ID`, `PatientID` and `patient_id` have in common."""
    return re.sub(r"[\W_]+", "", name.casefold())


@dataclass(frozen=True)
class Grid:
    """A table with its headings as the file spells them."""

    where: str  # the file and the header's row, for messages
    headings: list[str]
    body: dict[int, list[str]]  # by the row's number as a spreadsheet shows it
    known_columns: list[int]

    def column(self, at: int) -> list[str]:
        return [row[at] for row in self.body.values()]

    def resembles(self, row: list[str]) -> bool:
        """Whether a row from elsewhere in the file could be one of these, unlike a title."""
        cells = [cell for cell in row if cell]
        if not (cells and self.known_columns):
            return False
        if not self.body:
            return len(cells) >= max(min(2, len(self.known_columns)), len(self.headings) / 2)
        alike = [is_truth_word(cell) or _pattern(cell) in self._patterns for cell in cells]
        is_full = len(cells) >= self._narrowest
        return (alike[0] and is_full) or (sum(alike) >= 2 and 2 * len(cells) >= self._narrowest)

    @cached_property
    def _patterns(self) -> set[str]:
        return {_pattern(cell) for at in self.known_columns for cell in set(self.column(at))}

    @cached_property
    def _narrowest(self) -> int:
        return min(sum(bool(row[at]) for at in self.known_columns) for row in self.body.values())


def find_grid(rows: Rows, known: Known, source: str, is_data: RowTest) -> Grid:
    """The header and the rows below it. Data above it, or a second header, is refused."""
    if not any(map(any, rows)):
        raise UserError(f"{source} is empty. It needs a row of column names.")
    top = header_row(rows, known)
    headings = rows[top]
    known_columns = [at for at, cell in enumerate(headings) if name_key(cell) in known]
    body = {}
    for number, row in enumerate(rows[top + 1 :], start=top + 2):
        if not any(row) or _same_headings(row, headings):  # joined files repeat their header
            continue
        if _is_header(row, known):
            raise _second_header(source, top + 1, number)
        if any(row[len(headings) :]):
            raise UserError(
                f"{source}, row {number}: more cells than the {len(headings)} column names. "
                "Put quotes round a cell that holds the separator, or name the extra column."
            )
        body[number] = (row + [""] * len(headings))[: len(headings)]
    grid = Grid(f"{source}, row {top + 1}", headings, body, known_columns)
    for number, row in enumerate(rows[:top], start=1):
        if _is_header(row, known) and any(map(any, rows[number:top])):
            raise _second_header(source, number, top + 1)
        if grid.resembles(row) or is_data(row):
            raise UserError(
                f"{source}, row {number}: data above the column names in row {top + 1}, which "
                "would not be read. Move the column names to the top, or delete that row."
            )
    return grid


def header_row(rows: Rows, known: Known) -> int:
    """The first row with the most known names; failing that, the first too wide for a title."""
    top = rows[:HEADER_WITHIN]
    counts = [_count_known(row, known) for row in top]
    if any(counts):
        return counts.index(max(counts))
    filled = [sum(map(bool, row)) for row in top]
    widest = max(filled)
    return next((at for at, count in enumerate(filled) if 2 * count > widest), 0)


def fit(rows: Rows, known: Known) -> tuple[int, int]:
    """How well a way of reading the file works: known names, then rows as wide as the header."""
    if not rows:
        return 0, 0
    top = header_row(rows, known)
    width = len(rows[top])
    even = sum(len(row) == width for row in rows[top:HEADER_WITHIN]) if width > 1 else 0
    return _count_known(rows[top], known), even


def _count_known(row: Iterable[str], known: Known) -> int:
    return len({key for cell in row if (key := name_key(cell)) in known})


def _is_header(row: list[str], known: Known) -> bool:
    """Words such as `Breast` also occur as values, but then beside an id or a date."""
    return not any(cell[:1].isdecimal() for cell in row) and _count_known(row, known) >= 2


def _same_headings(row: list[str], headings: list[str]) -> bool:
    if name_key(row[0]) != name_key(headings[0]):
        return False
    return ",".join(map(name_key, row)).strip(",") == ",".join(map(name_key, headings)).strip(",")


def _second_header(source: str, first: int, second: int) -> UserError:
    return UserError(
        f"{source}: rows {first} and {second} both hold column names, and they differ. Was a "
        "second table pasted in? Put all rows under one row of column names."
    )


def _pattern(cell: str) -> str:
    """What ids, dates and file names of one kind share. A word stands only for itself."""
    if cell.isdecimal():
        return "9" * len(cell)
    if re.search(r"\d|\.\w", cell):
        return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))
    return cell.casefold()
