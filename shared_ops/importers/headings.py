"""Which column of a hospital's table is which. Where two could be, the user is asked."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from shared_ops.cohort.cells import is_empty
from shared_ops.cohort.layout import HEADER_WITHIN, Grid, name_key
from shared_ops.cohort.records import CANCERS
from shared_ops.cohort.tables import is_slip, read_grid
from shared_ops.errors import UserError
from shared_ops.importers.personal import has_personal_heading, heading_words
from shared_ops.importers.rows import Row
from shared_ops.importers.terms import IGNORE, Terms
from shared_ops.importers.vocabulary import HEADINGS, usual_columns, usual_meaning

_SAYS_CANCER = re.compile(r"(invasive|infiltrating|dcis|idc|ilc|carcinoma|malignant)\b", re.I)
_STUDY_KEYS = {"accession", "study_id"}


def read_hospital_rows(
    path: Path, table: str, terms: Terms, ids: Mapping[str, Collection[str]]
) -> list[Row]:
    """The rows of a table of `labels` or `outcomes`, with its known columns under their own names.

    `ids` has the images' values of `patient_id`, `accession` and `study_id`.
    """
    place = f"{table} heading"
    grid = read_grid(path, {*usual_columns(table), *terms.headings(place)})
    if not grid.body:
        raise UserError(f"{path} has no rows below its column names.")
    headings = [heading or f"column {at + 1}" for at, heading in enumerate(grid.headings)]
    given = {at: terms.given(place, heading) for at, heading in enumerate(headings)}
    rivals = _candidates(grid, table, given, ids)
    taken = {at for own in rivals.values() for at in own}
    others = [at for at in given if at not in taken and any(grid.column(at))]
    unexplained = {at: headings[at] for at in others if not given[at]}
    for column, at in _lookalikes(grid, table, rivals, unexplained, terms):
        if column == "label" or column not in given.values():
            rivals[column].append(at)

    faults = []
    for column, own in rivals.items():
        if len(own) > 1 or not taken.issuperset(own):
            listed = " and ".join(repr(headings[at]) for at in own)
            faults.append(f"{listed} could be the {_spoken(column, table)}")
            for at in own:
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
    terms: Terms,
) -> list[tuple[str, int]]:
    """(column, position) for each unknown heading that may stand for a known column."""
    is_bare_date = [name_key(grid.headings[at]) for at in rivals.get("date", ())] == ["date"]
    labels = grid.column(rivals["label"][0]) if "label" in rivals else []
    negative = [terms.meaning("label", cell) in ("normal", "benign") for cell in labels]
    known_elsewhere = {key for other in HEADINGS for key in usual_columns(other)}
    found = []
    for at, heading in unexplained.items():
        cells, key = grid.column(at), name_key(heading)
        is_date = "date" in heading_words(heading) and not has_personal_heading(heading)
        if is_bare_date and is_date and key not in known_elsewhere:
            found.append(("date", at))
        if "side" not in rivals and _are_sides(cells):
            found.append(("side", at))
        if any(flag and _says_cancer(cell) for flag, cell in zip(negative, cells, strict=False)):
            found.append(("label", at))
        absent = HEADINGS[table].keys() - rivals.keys()
        found += [(column, at) for column in absent if is_slip(key, name_key(column))]
    return list(dict.fromkeys(found))


def _are_sides(cells: Iterable[str]) -> bool:
    sides = [usual_meaning("side", cell) for cell in set(cells) if not is_empty(cell)]
    return 2 * sum(side in ("L", "R") for side in sides) >= max(len(sides), 1)


def _says_cancer(cell: str) -> bool:
    return bool(_SAYS_CANCER.match(cell)) or usual_meaning("label", cell) in CANCERS


def _missing(table: str, found: Collection[str]) -> list[str]:
    needed = ["label"]
    if _STUDY_KEYS.isdisjoint(found):
        needed += ["patient_id", "date"] if table == "outcomes" else ["patient_id"]
    return [_spoken(column, table) for column in needed if column not in found]


def _spoken(column: str, table: str) -> str:
    return "outcome" if (column, table) == ("label", "outcomes") else column
