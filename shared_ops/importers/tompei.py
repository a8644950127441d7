"""TOMPEI-CMMD (Kashiwada et al., 2024): a second reading of CMMD, with outlines on MLO views."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path

from shared_ops.cohort.tables import read_rows
from shared_ops.errors import UserError
from shared_ops.importers.download import Download
from shared_ops.importers.records import Annotation, Entry, Import
from shared_ops.importers.rows import Row

NOTE = "TOMPEI-CMMD is present, so the known errors of side in CMMD are corrected."
_SHEET = "Imaging Diagnosis Details Sheet"
# The sheet has two rows of headings, with names that repeat.
_POSITIONS = {"id": 0, "side": 1, "class": 3, "exclusion": 4, "density": 5, "birads": 21}
_CLASSES = {name: name for name in ("malignant", "invisible", "benign", "normal", "exclusion")}
_OTHER = {"L": "R", "R": "L"}

# TOMPEI names breasts by their true side. These views carry the other side's tag in CMMD.
_REVERSED = ("D1-0252", "D1-0690", "D1-0711")
_MISTAGGED = {
    "MLO": (*_REVERSED, "D1-0999", "D2-0224", "D2-0229", "D2-0642"),
    "CC": (*_REVERSED, "D2-0041"),
}
# For these patients CMMD's workbook names the other breast.
_MISLISTED = (*_REVERSED, *(f"D2-{number:04}" for number in (48, 132, 153, 212, 282, 458, 637)))


def imaged_side(patient: str, tagged: str, view: str) -> str:
    return _OTHER[tagged] if patient in _MISTAGGED.get(view, ()) else tagged


def biopsied_side(patient: str, listed: str) -> str:
    return _OTHER[listed] if patient in _MISLISTED else listed


@dataclass(frozen=True)
class Review:
    breasts: dict[tuple[str, str], Row]  # by patient and side
    outlines: dict[str, Path]  # by the file's stem

    @property
    def excluded(self) -> set[tuple[str, str]]:
        return {key for key, row in self.breasts.items() if _class(row) == "exclusion"}

    def add(self, entry: Entry, found: Import) -> None:
        """Add a CMMD image to the import as TOMPEI sees it."""
        row = self.breasts.get((entry.patient_id, entry.side))
        if row and _class(row) == "exclusion":
            found.left_out.append((entry.path, f"TOMPEI-CMMD excludes it: {row['exclusion']}"))
            return
        if row:
            columns = {"tompei": _class(row), "density": row["density"], "birads": row["birads"]}
            label = "malignant" if _class(row) == "invisible" else _class(row)
            entry = replace(entry, label=label, columns={**entry.columns, **columns})
        if entry.view == "MLO":
            path = self.outlines.get(f"{entry.patient_id}_MLO_{entry.side}_AnnotationFile")
            annotations = _annotations(path) if path else []
            complete = annotations or entry.label == "normal"
            entry = replace(entry, annotations=annotations, annotated="yes" if complete else "no")
        found.entries.append(entry)


def read_review(download: Download) -> Review | None:
    workbook = download.optional("TOMPEI-CMMD_clinical_data*.xlsx")
    outlines = download.by_stem("*_annotationfile.json")
    if not workbook and not outlines:
        return None
    return Review(_breasts(workbook) if workbook else {}, outlines)


def _breasts(workbook: Path) -> dict[tuple[str, str], Row]:
    breasts = {}
    for number, cells in enumerate(read_rows(workbook, sheet=_SHEET), start=1):
        if re.fullmatch(r"D[12]-\d{4}", cells[0]):
            named = {name: cells[at] for name, at in _POSITIONS.items() if at < len(cells)}
            row = Row(workbook, number, named)
            breasts[row["id"], row.word("side")] = row
    if not breasts:
        raise UserError(f"{workbook}: column A of {_SHEET!r} holds no id such as D1-0001.")
    return breasts


def _class(row: Row) -> str:
    return row.choice("class", _CLASSES)


def _annotations(path: Path) -> list[Annotation]:
    try:
        return [
            Annotation(
                lesion["label"].strip(),
                outline=[(float(point["x"]), float(point["y"])) for point in lesion["cgPoints"]],
            )
            for lesion in json.loads(path.read_bytes())
        ]
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a list of TOMPEI lesions. Download it again.") from error
