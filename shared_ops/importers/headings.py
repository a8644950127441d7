"""Which column of a hospital's table is which. Where two could be, the user is asked."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from shared_ops.cohort.cells import is_empty
from shared_ops.cohort.identities import Lookalikes
from shared_ops.cohort.layout import HEADER_WITHIN, Grid, name_key
from shared_ops.cohort.records import CANCERS
from shared_ops.cohort.tables import is_slip, read_grid
from shared_ops.errors import UserError
from shared_ops.importers.personal import has_personal_heading, heading_words
from shared_ops.importers.rows import Row
from shared_ops.importers.terms import IGNORE, Terms
from shared_ops.importers.vocabulary import HEADINGS, says_cancer, usual_columns, usual_meaning

_STUDY_KEYS = {"accession", "study_id"}
_OTHER_BREAST = {"bilateral", "contralateral"}
_YES = ("yes", "y", "true", "1", "x")
_LONG_ID = 5  # characters; a shorter one may be a title's year or count


def read_hospital_rows(
    path: Path, table: str, terms: Terms, ids: Mapping[str, Collection[str]]
) -> list[Row]:
    """The rows of a table of `labels` or `outcomes`, with its known columns under their own names.

    `ids` has the images' values of `patient_id`, `accession` and `study_id`.
    """
    place = f"{table} heading"
    patients = Lookalikes(ids["patient_id"])

    def is_of_a_patient(row: list[str]) -> bool:
        return any(len(cell) >= _LONG_ID and cell in patients.ids for cell in row) or (
            any(map(says_cancer, row)) and any(patients.of(cell) for cell in row if " " not in cell)
        )

    grid = read_grid(path, {*usual_columns(table), *terms.headings(place)}, is_of_a_patient)
    if not grid.body:
        raise UserError(f"{path} has no rows below its column names.")
    headings = [heading or f"column {at + 1}" for at, heading in enumerate(grid.headings)]
    given = {at: terms.given(place, heading) for at, heading in enumerate(headings)}
    rivals = _candidates(grid, table, given, ids)
    taken = {at for own in rivals.values() for at in own}
    others = [at for at in given if at not in taken and any(grid.column(at))]
    unexplained = {at: headings[at] for at in others if not given[at]}
    for column, at in _lookalikes(grid, table, rivals, unexplained):
        if column not in given.values():
            rivals[column].append(at)

    faults = []
    for column, own in rivals.items():
        if len(own) > 1 or not taken.issuperset(own):
            listed = " and ".join(repr(headings[at]) for at in own)
            faults.append(f"{listed} could be the {_spoken(column, table)}")
            for at in own:
                terms.ask(place, headings[at])
    for at, number in _other_cancers(grid, rivals, unexplained, terms):
        faults.append(
            f"{headings[at]!r} could be the {_spoken('label', table)} too, as row {number} has "
            f"{grid.body[number][at][:80]!r} there (each cancer needs a row and a side of its own)"
        )
        terms.ask(place, headings[at])
    if missing := _missing(table, rivals.keys()):
        if not grid.known_columns and any(heading[:1].isdecimal() for heading in headings):
            raise UserError(f"{path} has no column names in its first {HEADER_WITHIN} rows.")
        faults.append(f"no column is known to be the {' or the '.join(missing)}")
        for heading in unexplained.values():
            terms.ask(place, heading)
    if faults:
        raise UserError(f"{grid.where}: {'; '.join(faults)}. Rename the columns, or explain them.")

    names = {own[0]: column for column, own in rivals.items()}
    own_names = {name_key(column) for column in HEADINGS[table]}
    names |= {at: headings[at] for at in others if name_key(headings[at]) not in own_names}
    return [
        Row(path, number, {name: row[at] for at, name in names.items()})
        for number, row in grid.body.items()
    ]


def _candidates(
    grid: Grid, table: str, given: Mapping[int, str], ids: Mapping[str, Collection[str]]
) -> dict[str, list[int]]:
    """Column -> the positions whose heading stands for it. Copies of a column count once."""
    found: dict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
    for at, heading in enumerate(grid.headings):
        usual = usual_columns(table).get(name_key(heading), "")
        column = given[at] or ("" if usual in given.values() else usual)
        if column and column != IGNORE:
            found[column].setdefault(tuple(grid.column(at)), at)
    rivals = defaultdict(list)
    for column, own in found.items():
        fitting = [
            at for cells, at in own.items() if not set(cells).isdisjoint(ids.get(column, ()))
        ]
        filled = [at for cells, at in own.items() if any(cells)]
        rivals[column] = fitting or filled or [min(own.values())]
    return rivals


def _lookalikes(
    grid: Grid,
    table: str,
    rivals: Mapping[str, list[int]],
    unexplained: Mapping[int, str],
) -> list[tuple[str, int]]:
    """(column, position) for each unknown heading that may stand for a known column."""
    is_bare_date = [name_key(grid.headings[at]) for at in rivals.get("date", ())] == ["date"]
    known_elsewhere = {key for other in HEADINGS for key in usual_columns(other)}
    found = []
    for at, heading in unexplained.items():
        cells, key = grid.column(at), name_key(heading)
        is_date = "date" in heading_words(heading) and not has_personal_heading(heading)
        if is_bare_date and is_date and key not in known_elsewhere:
            found.append(("date", at))
        if "side" not in rivals and _are_sides(cells):
            found.append(("side", at))
        absent = HEADINGS[table].keys() - rivals.keys()
        found += [(column, at) for column in absent if is_slip(key, name_key(column))]
    return list(dict.fromkeys(found))


def _other_cancers(
    grid: Grid, rivals: Mapping[str, list[int]], unexplained: Mapping[int, str], terms: Terms
) -> Iterator[tuple[int, int]]:
    """(position, first row) for each other column that may tell of a cancer which its row lacks."""

    def meanings(column: str) -> list[str]:
        cells = grid.column(rivals[column][0]) if column in rivals else [""] * len(grid.body)
        return [terms.meaning(column, cell) for cell in cells]

    rows = list(zip(grid.body, meanings("label"), meanings("side"), strict=True))
    for at, heading in unexplained.items():
        cells, words = grid.column(at), set(heading_words(heading))
        is_flag = usual_meaning("label", heading) in CANCERS or name_key(heading) in _OTHER_BREAST
        has_sides = _are_sides(cells)
        for (number, label, side), cell in zip(rows, cells, strict=True):
            could_lack = label in ("normal", "benign") or (words & _OTHER_BREAST and side != "both")
            if (could_lack and (says_cancer(cell) or (is_flag and cell.lower() in _YES))) or (
                has_sides and {side, usual_meaning("side", cell)} == {"L", "R"}
            ):
                yield at, number
                break


def _are_sides(cells: Iterable[str]) -> bool:
    sides = [usual_meaning("side", cell) for cell in set(cells) if not is_empty(cell)]
    return 2 * sum(side in ("L", "R") for side in sides) >= max(len(sides), 1)


def _missing(table: str, found: Collection[str]) -> list[str]:
    needed = ["label"]
    if _STUDY_KEYS.isdisjoint(found):
        needed += ["patient_id", "date"] if table == "outcomes" else ["patient_id"]
    return [_spoken(column, table) for column in needed if column not in found]


def _spoken(column: str, table: str) -> str:
    return "outcome" if (column, table) == ("label", "outcomes") else column
