"""A table of labels or outcomes as a hospital keeps it, joined to the patients of the images."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import TypeVar

import pandas as pd

from shared_ops.cohort.cells import is_empty
from shared_ops.cohort.dates import parse_dates
from shared_ops.cohort.identities import Lookalikes, is_rounded
from shared_ops.cohort.layout import name_key
from shared_ops.cohort.manifest import COLUMNS
from shared_ops.cohort.records import CANCERS, LABELS
from shared_ops.errors import UserError
from shared_ops.importers.headings import read_hospital_rows
from shared_ops.importers.personal import may_be_personal
from shared_ops.importers.records import CancerFate, Entry
from shared_ops.importers.rows import Row
from shared_ops.importers.terms import IGNORE, Terms
from shared_ops.importers.vocabulary import HEADINGS

Item = TypeVar("Item")
Parsed = TypeVar("Parsed")

_FAULTS_SHOWN = 20
_SIDES = {"L": ("L",), "R": ("R",), "both": ("L", "R"), "unknown": ()}


@dataclass(frozen=True, slots=True)
class Statement:
    """What one row says of a woman's breasts."""

    row: Row
    patient_id: str  # as her images have it; "" if she has none
    studies: tuple[str, ...]  # those of hers that the row names by accession number or UID
    names_a_study: bool  # even if it has no images
    sides: tuple[str, ...]  # none if unknown
    day: date | None
    label: str  # or `exclude`, or ""
    columns: Mapping[str, str]  # its other cells that may go into the manifest

    def fate(self, fate: str) -> CancerFate:
        patient = self.patient_id or self.row["patient_id"]
        return CancerFate(self.row.table.name, self.row.number, patient, self.label, fate)


class Archive:
    """The patients and studies that have images."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.studies: dict[str, dict[str, date | None]] = defaultdict(dict)  # by patient, then id
        self.named: dict[str, dict[str, set[tuple[str, str]]]] = {
            "accession": defaultdict(set),
            "study_id": defaultdict(set),
        }
        for entry in entries:
            own, study = self.studies[entry.patient_id], (entry.patient_id, entry.study_id)
            own[entry.study_id] = own.get(entry.study_id) or entry.day
            self.named["study_id"][entry.study_id].add(study)
            if accession := entry.columns["accession"]:
                self.named["accession"][accession].add(study)

    def studies_named(self, row: Row) -> set[tuple[str, str]]:
        """(patient, study) for the row's Study Instance UID, or else its accession number."""
        for column in ("study_id", "accession"):
            if not is_empty(row[column]) and row[column] in self.named[column]:
                return self.named[column][row[column]]
        return set()


def read_statements(
    path: Path, table: str, archive: Archive, terms: Terms, date_order: str | None
) -> tuple[list[Statement], list[str]]:
    """The rows of a table of `labels` or `outcomes`, and notes for the summary."""
    rows = read_hospital_rows(path, table, terms, {"patient_id": archive.studies, **archive.named})
    _ask_about_words(rows, terms)
    ignored = [row for row in rows if terms.meaning("label", row["label"]) == IGNORE]
    if not (rows := [row for row in rows if terms.meaning("label", row["label"]) != IGNORE]):
        raise UserError(f"{path}: the terms say to ignore every row.")
    days = _days(rows, date_order)
    by_patient = any(row["patient_id"] in archive.studies for row in rows)
    by_study = any(map(archive.studies_named, rows))
    lookalikes = Lookalikes(archive.studies)
    if not (by_patient or by_study):
        if "patient_id" in rows[0].cells:
            each(rows, lambda row: _check_patient(row, lookalikes))
        raise _no_patient_fits(rows[0], archive)
    carried, withheld = _other_columns(rows, table)

    def read(row: Row) -> Statement:
        label = terms.meaning("label", row["label"])
        named = archive.studies_named(row)
        patient = _patient({owner for owner, _ in named}, row, lookalikes if by_patient else None)
        studies = tuple(sorted(study for owner, study in named if owner == patient))
        is_named = not is_empty(row["study_id"]) or (by_study and not is_empty(row["accession"]))
        day = days[row.number]
        if day and day > date.today():
            raise row.fault(f"the date {row['date']!r} is in the future. Correct its year.")
        if studies and not day:
            day = archive.studies[patient][studies[0]]
        sides, others = _sides(row, label, terms), {name: row[name] for name in carried}
        if patient and label in CANCERS and "side" in row.cells and is_empty(row["side"]):
            raise row.fault("the side is empty. Write L, R, both or unknown.")
        statement = Statement(row, patient, studies, is_named, sides, day, label, others)
        if table == "outcomes":
            _check_outcome(statement, by_patient)
        return statement

    notes = []
    if withheld:
        notes.append(
            f"Columns of {path.name} kept out of the manifest, as they may tell who a woman is: "
            f"{', '.join(withheld)}."
        )
    if ignored:
        notes.append(f"Rows of {path.name} that the terms say to ignore: {len(ignored):,}.")
    if "side" not in rows[0].cells:
        notes.append(f"{path.name} has no column of sides. Add one, to label breasts with cancer.")
    return each(rows, read), notes


def each(items: Iterable[Item], parse: Callable[[Item], Parsed]) -> list[Parsed]:
    """Parse every row, and report the bad ones together."""
    parsed, faults = [], []
    for item in items:
        try:
            parsed.append(parse(item))
        except UserError as error:
            faults.append(str(error))
    if len(faults) > _FAULTS_SHOWN:
        faults[_FAULTS_SHOWN:] = [f"... and {len(faults) - _FAULTS_SHOWN:,} more bad rows."]
    if faults:
        raise UserError("\n".join(faults))
    return parsed


def _ask_about_words(rows: Sequence[Row], terms: Terms) -> None:
    unknown = [
        (row, column)
        for column in ("label", "side")
        for row in rows
        if not is_empty(row[column]) and not terms.meaning(column, row[column])
    ]
    for row, column in unknown:
        terms.ask(column, row[column])
    if unknown:
        row, column = unknown[0]
        more = len({(column, row[column].casefold()) for row, column in unknown}) - 1
        rest = f", nor have {more:,} other words" if more else ""
        raise row.fault(f"{row[column][:80]!r} has no known meaning as a {column}{rest}.")


def _sides(row: Row, label: str, terms: Terms) -> tuple[str, ...]:
    if is_empty(row["side"]):
        return _SIDES["both" if label == "normal" else "unknown"]
    return _SIDES[terms.meaning("side", row["side"])]


def _days(rows: Sequence[Row], order: str | None) -> dict[int, date | None]:
    cells = {row.number: "" if is_empty(row["date"]) else row["date"] for row in rows}
    days = parse_dates(
        pd.Series(cells, dtype=object),
        order=order,
        where=str(rows[0].table),
        cure="Write the dates as YYYY-MM-DD, or give their order: --date_order dmy or mdy.",
    )
    return dict(zip(cells, days, strict=True))


def _patient(owners: set[str], row: Row, lookalikes: Lookalikes | None) -> str:
    """By the row's patient_id, if the table uses the images' ids; else by its study's `owners`."""
    if lookalikes and (row["patient_id"] or not owners):
        patient = _check_patient(row, lookalikes)
        if owners and patient not in owners:
            raise row.fault(
                f"the study that it names is of patient {min(owners)!r}, and not of "
                f"{row['patient_id']!r}. Correct the row; if those are the laboratory's own "
                "numbers, rename their column."
            )
        return patient
    if len(owners) > 1:
        raise row.fault("several patients' images have its accession number. Add patient_id.")
    return min(owners, default="")


def _check_outcome(one: Statement, by_patient: bool) -> None:
    if not one.label and (one.patient_id or not by_patient):
        raise one.row.fault(f"the outcome is empty. Write one of: {', '.join(LABELS)}.")
    if one.patient_id and not one.day:
        raise one.row.fault("the date is empty, and the row names no study. Give one of them.")
    if one.label in CANCERS and not (one.patient_id or by_patient):
        raise one.row.fault(
            "no image has the accession number or study of this cancer, so it may be that of a "
            "woman who would pass for normal. Add the images' patient_id, or delete the row."
        )


def _check_patient(row: Row, lookalikes: Lookalikes) -> str:
    """The patient if she has images. An altered id is refused: its cancer would miss her."""
    patient = row["patient_id"]
    if patient in lookalikes.ids:
        return patient
    if is_empty(patient):
        raise row.fault("patient_id is empty. Every row needs one.")
    if is_rounded(patient):
        raise row.fault(
            f"a spreadsheet has rounded the patient_id {patient!r}. "
            "Export the table again with that column as text."
        )
    if other := lookalikes.of(patient):
        raise row.fault(
            f"no image has the patient_id {patient!r}, but some have {other!r}. Spell it as the "
            "images do (a spreadsheet keeps leading zeros only in a column of text), or delete "
            "the row if she is another woman."
        )
    return ""


def _no_patient_fits(row: Row, archive: Archive) -> UserError:
    example = row["patient_id"] or row["accession"] or row["study_id"]
    return UserError(
        f"{row.table}: none of its patients, such as {example!r}, has an image. Use the Accession "
        f"Number or the Patient ID of the DICOM files, such as {min(archive.studies)!r}."
    )


def _other_columns(rows: Sequence[Row], table: str) -> tuple[list[str], list[str]]:
    """The headings that go into the manifest, and those that are kept out of it."""
    taken = {name_key(name) for name in (*COLUMNS, *HEADINGS[table])}
    patients = [row["patient_id"] or str(row.number) for row in rows]
    others = [name for name in rows[0].cells if name_key(name) not in taken]
    withheld = [
        name for name in others if may_be_personal(name, [row[name] for row in rows], patients)
    ]
    return [name for name in others if name not in withheld], withheld
