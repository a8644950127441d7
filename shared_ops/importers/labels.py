"""Labels from a table with a row per breast and study."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from shared_ops.cohort.records import CANCERS, LABELS
from shared_ops.errors import UserError
from shared_ops.importers.hospital_tables import Archive, Statement, each
from shared_ops.importers.records import LABELLED, NO_PATIENT, NO_SIDE, Entry, Import
from shared_ops.importers.terms import EXCLUDE
from shared_ops.importers.writer import some


def apply_labels(
    found: Import, statements: Sequence[Statement], archive: Archive
) -> tuple[Import, list[Statement]]:
    """The import with its labels; and the table's rows that outcomes must not overrule.

    Those are its cancers, exclusions and findings on an unknown side, each dated by its study.
    """
    table = statements[0].row.table
    imaged = defaultdict(set)
    for entry in found.entries:
        imaged[entry.patient_id, entry.study_id].add(entry.side)
    breasts: dict[tuple[str, str, str], list[Statement]] = defaultdict(list)
    splits: dict[str, Statement] = {}
    doubtful: set[tuple[str, str]] = set()  # studies with a finding on an unknown side
    binding = []

    def assign(one: Statement) -> None:
        one.row.word("annotated")  # a misspelling counts, even where there is no image
        if one.row.word("split") and one.patient_id:
            _agree(one, splits.setdefault(one.patient_id, one), "split", "patient")
        studies = _studies_of(one, archive)
        for study in studies:
            shown = tuple(imaged[one.patient_id, study])
            sides = one.sides or (shown if len(shown) == 1 else ())
            for side in sides:
                same = breasts[one.patient_id, study, side]
                same.append(one)
                _agree(one, same[0], "label", "breast and study")
                _agree(one, same[0], "annotated", "breast and study")
            if one.label in (*CANCERS, EXCLUDE) or (one.label and not sides):
                day = archive.studies[one.patient_id][study]
                binding.append(replace(one, sides=sides, day=day))
            if not sides and one.label:
                doubtful.add((one.patient_id, study))
        if one.label in CANCERS and not studies:
            binding.append(one)

    each(statements, assign)
    if not any(one.label for one in statements):
        raise UserError(f"{table}: the label column is empty. Fill it in, or omit --labels.")
    entries = []
    used: set[int] = set()
    for entry in found.entries:
        own = breasts.get(entry.breast, [])
        if entry.breast[:2] in doubtful:
            own = [one for one in own if one.label in CANCERS]
        used.update(one.row.number for one in own)
        split = splits[entry.patient_id].row.word("split") if entry.patient_id in splits else ""
        entries.append(replace(_labelled(entry, own), split=split))
    if not (used or doubtful):
        raise UserError(
            f"{table}: no row fits the side and the study or date of any image. If its dates are "
            "those of biopsies and not of studies, give it as --outcomes."
        )

    def fate(one: Statement) -> str:
        if one.row.number in used:
            return LABELLED
        if not one.patient_id:
            return NO_PATIENT
        return "no image of that breast in that study" if one.sides else NO_SIDE

    notes = list(found.notes)
    if unused := [f"row {one.row.number}" for one in statements if one.row.number not in used]:
        notes.append(f"Rows of {table.name} that fit no image: {some(unused)}.")
    fates = [one.fate(fate(one)) for one in statements if one.label in CANCERS]
    return replace(found, entries=entries, notes=notes, cancers=fates), binding


def _studies_of(one: Statement, archive: Archive) -> Sequence[str]:
    studies = archive.studies.get(one.patient_id, {})
    if one.names_a_study:
        return one.studies
    if one.day:
        return [study for study, day in studies.items() if day == one.day]
    if len(studies) > 1:
        raise one.row.fault(
            f"patient {one.patient_id!r} has {len(studies)} studies. Say which one is meant, in a "
            "column date (the study's), accession or study_id (its Study Instance UID)."
        )
    return list(studies)


def _agree(one: Statement, earlier: Statement, column: str, subject: str) -> None:
    meanings = {own.label if column == "label" else own.row.word(column) for own in (one, earlier)}
    if len(meanings) > 1:
        raise one.row.fault(
            f"the {column} is {one.row[column]!r}, but row {earlier.row.number} has "
            f"{earlier.row[column]!r} for the same {subject}. Keep one of them."
        )


def _labelled(entry: Entry, own: list[Statement]) -> Entry:
    """The entry with its rows' label, and those of their other cells on which they agree."""
    if not own:
        return entry
    first = own[0]
    agreed = {
        name: cell
        for name, cell in first.columns.items()
        if all(one.columns[name] == cell for one in own)
    }
    label = first.label if first.label in LABELS else ""
    return replace(entry.with_columns(agreed), label=label, annotated=first.row.word("annotated"))
