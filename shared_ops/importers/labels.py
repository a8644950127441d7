"""Labels from a table with a row per breast and study."""

from collections import defaultdict
from dataclasses import replace
from datetime import date
from pathlib import Path

from shared_ops.cohort.cells import is_empty
from shared_ops.cohort.manifest import COLUMNS
from shared_ops.cohort.tables import name_key
from shared_ops.errors import UserError
from shared_ops.importers.hospital_tables import (
    ALIASES,
    check_patients,
    dates_of,
    each_row,
    sides_of,
)
from shared_ops.importers.records import Entry, Import
from shared_ops.importers.rows import Row, rows_of
from shared_ops.importers.writer import some

_ALIASES = (
    ALIASES
    | dict.fromkeys(("study", "study_uid", "study_instance_uid"), "study_id")
    | dict.fromkeys(("study_date", "exam_date"), "date")
    | dict.fromkeys(("diagnosis", "pathology", "outcome", "result"), "label")
)

_Studies = dict[str, str]  # study -> its date


def apply_labels(found: Import, table: Path, date_order: str | None) -> Import:
    optional = ("study_id", "date", "split", "annotated")
    rows = rows_of(table, ("patient_id", "side", "label"), optional, _ALIASES)
    studies: dict[str, _Studies] = defaultdict(dict)
    for entry in found.entries:
        known = studies[entry.patient_id]
        known[entry.study_id] = known.get(entry.study_id) or entry.columns["date"]
    check_patients(rows, studies)
    dates = dates_of(rows, date_order)
    breasts: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
    splits: dict[str, Row] = {}

    def assign(row: Row) -> None:
        patient, sides = row["patient_id"], sides_of(row)
        row.word("label")  # a misspelling counts, even where there is no image
        if row.word("split"):
            _agree(row, splits.setdefault(patient, row), "split", "patient")
        for study in _studies_of(row, dates[row.number], studies.get(patient, {})):
            for side in sides:
                same = breasts[patient, study, side]
                same.append(row)
                _agree(row, same[0], "label", "breast and study")
                _agree(row, same[0], "annotated", "breast and study")

    each_row(rows, assign)
    if not any(row.word("label") for row in rows):
        raise UserError(f"{table}: the label column is empty. Fill it in, or omit --labels.")
    entries = []
    used: set[int] = set()
    for entry in found.entries:
        own = breasts.get(entry.breast, [])
        used.update(row.number for row in own)
        split = splits[entry.patient_id].word("split") if entry.patient_id in splits else ""
        entries.append(replace(_labelled(entry, own), split=split))
    if not used:
        raise UserError(
            f"{table}: no row fits the side and the study_id or date of any image. If its dates "
            "are those of biopsies and not of studies, give it as --outcomes."
        )
    notes = []
    if unused := [f"row {row.number}" for row in rows if row.number not in used]:
        notes.append(f"Rows of {table.name} that fit no image: {some(unused)}.")
    rule = "As a table gives them for each breast and study. Other breasts are unlabelled."
    return Import(rule, entries, found.left_out, notes)


def _studies_of(row: Row, day: date | None, studies: _Studies) -> list[str]:
    if not is_empty(row["study_id"]):
        return [row["study_id"]]
    if day:
        return [study for study, taken in studies.items() if taken == day.isoformat()]
    if len(studies) > 1:
        raise row.fault(
            f"patient {row['patient_id']!r} has {len(studies)} studies. Say which one is meant, "
            "in a column date (the study's) or study_id (its Study Instance UID)."
        )
    return list(studies)


def _agree(row: Row, earlier: Row, column: str, subject: str) -> None:
    if row.word(column) != earlier.word(column):
        raise row.fault(
            f"the {column} is {row[column]!r}, but row {earlier.number} has {earlier[column]!r} "
            f"for the same {subject}. Keep one of them."
        )


def _labelled(entry: Entry, rows: list[Row]) -> Entry:
    """The entry with its rows' label, and those of their other cells on which they agree."""
    if not rows:
        return entry
    taken = {name_key(name) for name in (*COLUMNS, *entry.columns)}
    others = {
        name: cell
        for name, cell in rows[0].cells.items()
        if name_key(name) not in taken and all(row[name] == cell for row in rows)
    }
    label, annotated = rows[0].word("label"), rows[0].word("annotated")
    return replace(entry, label=label, annotated=annotated, columns={**entry.columns, **others})
