"""The rows of a table, whose faults name the file and the row."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from shared_ops.cohort.cells import parse_word
from shared_ops.cohort.tables import name_key, numbered_rows, read_table
from shared_ops.errors import UserError


@dataclass(frozen=True, slots=True)
class Row:
    table: Path
    number: int
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        return self.cells.get(column, "")

    def fault(self, message: object) -> UserError:
        return UserError(f"{self.table}, row {self.number}: {message}")

    def word(self, meaning: str, column: str = "") -> str:
        """The standard spelling of a side, view, label or split, from the column of that name."""
        try:
            return parse_word(meaning, self[column or meaning])
        except UserError as error:
            raise self.fault(error) from error

    def choice(self, column: str, meanings: Mapping[str, str]) -> str:
        """What a cell means, in a column of a data set's own codes."""
        for code, meaning in meanings.items():
            if name_key(code) == name_key(self[column]):
                return meaning
        valid = ", ".join(filter(None, meanings))
        raise self.fault(f"{column} {self[column]!r} is not one of: {valid}.")


def rows_of(
    table: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> list[Row]:
    frame = read_table(table, required, optional, aliases=aliases)
    if frame.empty:
        raise UserError(f"{table} has no rows below its column names.")
    return [Row(table, number, cells) for number, cells in numbered_rows(frame)]
