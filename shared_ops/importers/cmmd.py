"""CMMD (Cui et al., 2021), with TOMPEI-CMMD's outlines and corrections where they are present."""

import re
from pathlib import Path

from tqdm import tqdm

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.errors import UnusableImage
from shared_ops.importers import tompei
from shared_ops.importers.download import Download
from shared_ops.importers.records import Entry, Import
from shared_ops.importers.rows import rows_of
from shared_ops.importers.writer import some
from shared_ops.options import Strict as Options
from shared_ops.reading import read_header

_KEPT = ("age", "abnormality", "subtype")


def read(source: Path, options: Options) -> Import:
    download = Download(source)
    review = tompei.read_review(download)
    workbook = download.one("CMMD_clinicaldata*.xlsx")
    breasts = {}
    for row in rows_of(workbook, ("ID1", "LeftRight", "classification", *_KEPT)):
        patient, side = row["ID1"], row.word("side", "LeftRight")
        breasts[patient, tompei.biopsied_side(patient, side) if review else side] = row

    found = Import(LabelRule(importer="cmmd", tompei=bool(review and review.breasts)))
    for path in tqdm(download.matching("*.dcm"), "Reading headers", disable=None, delay=2):
        try:
            header = read_header(path)
        except UnusableImage as error:
            found.left_out.append((path, error.reason))
            continue
        folders = [part for part in path.parts if re.fullmatch(r"D[12]-\d{4}", part)]
        patient = folders[-1] if folders else header.patient_id or ""
        if not (patient and header.side and header.view):
            found.left_out.append((path, "its header lacks the patient, the side or the view"))
            continue
        side = tompei.imaged_side(patient, header.side, header.view) if review else header.side
        known = breasts.get((patient, side))
        entry = Entry(
            path,
            patient_id=patient,
            study_id=patient,
            side=side,
            view=header.view,
            label=known.word("label", "classification") if known else "",
            annotated="no",
            columns={"cohort": patient[:2]} | {name: known[name] for name in _KEPT if known},
            header=header,
        )
        if review:
            review.add(entry, found)
        else:
            found.entries.append(entry)

    imaged = {(entry.patient_id, entry.side) for entry in found.entries}
    if absent := sorted(breasts.keys() - imaged - (review.excluded if review else set())):
        found.notes.append(f"Labelled breasts without an image: {some(map(' '.join, absent))}.")
    if review:
        found.notes.append(tompei.NOTE)
    found.notes.append(
        "The cohort gives the label away: D1 is half benign, and D2's labelled breasts are nearly "
        "all malignant. Read results by the column cohort too."
    )
    return found
