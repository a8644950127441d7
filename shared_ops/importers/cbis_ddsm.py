"""CBIS-DDSM (Lee et al., 2017): scanned films with a mask for each abnormality."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from itertools import product
from pathlib import Path, PurePosixPath

from tqdm import tqdm

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.cohort.outlines import from_mask
from shared_ops.cohort.records import worst
from shared_ops.errors import UserError
from shared_ops.importers.download import Download
from shared_ops.importers.records import Annotation, Entry, Import
from shared_ops.importers.rows import Row, rows_of
from shared_ops.importers.writer import some
from shared_ops.options import Strict as Options
from shared_ops.reading import Header, read_header, read_mask

_IMAGE, _CROP, _MASK = "image file path", "cropped image file path", "ROI mask file path"
_SIDE, _VIEW, _KIND = "left or right breast", "image view", "abnormality type"
_REQUIRED = ("patient_id", "breast_density", _SIDE, _VIEW, _KIND, "pathology", _IMAGE, _CROP, _MASK)
_LABELS = {"MALIGNANT": "malignant", "BENIGN": "benign", "BENIGN_WITHOUT_CALLBACK": "benign"}

_Folders = dict[str, list[Path]]  # a folder's name -> the pictures under it


def read(source: Path, options: Options) -> Import:
    download = Download(source)
    views, patients = defaultdict(list), defaultdict(set)
    for kind, split in product(("mass", "calc"), ("train", "test")):
        for row in rows_of(download.one(f"{kind}_case_description_{split}_set.csv"), _REQUIRED):
            views[row["patient_id"], row.word("side", _SIDE), row.word("view", _VIEW)].append(row)
            patients[split].add(row["patient_id"])
    folders: _Folders = defaultdict(list)
    for path in download.matching("*.dcm", "*.jpg", "*.png"):
        for name in path.relative_to(source).parts[:-1]:
            folders[name].append(path)

    found, unmasked = Import(LabelRule(importer="cbis-ddsm")), []
    for (patient, side, view), rows in tqdm(views.items(), "Reading masks", disable=None, delay=2):
        films = _files(folders, *(row[_IMAGE] for row in rows)) or [source / rows[0][_IMAGE]]
        found.left_out.extend((copy, "a second copy of a film that is used") for copy in films[1:])
        entry = Entry(
            films[0],
            patient_id=patient,
            study_id=patient,
            side=side,
            view=view,
            label=worst(row.choice("pathology", _LABELS) for row in rows),
            split="test" if patient in patients["test"] else "train",
            columns={"density": rows[0]["breast_density"].strip("0")},  # 0 stands for unknown
        )
        try:
            header = read_header(entry.path)
        except UserError:
            found.entries.append(entry)  # its label counts; the writer lists it as left out
            continue
        annotations = [each for row in rows if (each := _annotation(row, folders, header))]
        if len(annotations) < len(rows):
            unmasked.append(f"{patient} {side} {view}")
        annotated = "yes" if len(annotations) == len(rows) else "no"
        found.entries.append(
            replace(entry, annotated=annotated, annotations=annotations, header=header)
        )
    if shared := sorted(patients["train"] & patients["test"]):
        found.notes.append(f"Patients in both official splits, now in test only: {some(shared)}.")
    if unmasked:
        found.notes.append(
            "Images kept from the detector, since a mask is missing, empty or of another shape: "
            f"{some(unmasked)}."
        )
    return found


def _files(folders: _Folders, *cells: str) -> list[Path]:
    """The files for paths such as case/study/series/000000.dcm, whose last part means nothing.

    TCIA's download keeps the case's name, and Kaggle's copy the series'.
    """
    found = []
    for listed in map(PurePosixPath, cells):
        found += folders.get(listed.parent.name) or folders.get(str(listed).split("/")[0], [])
    return list(dict.fromkeys(found))


def _annotation(row: Row, folders: _Folders, header: Header) -> Annotation | None:
    masks = {}
    for file in _files(folders, row[_MASK], row[_CROP]):
        with suppress(UserError):  # a crop need not read as a mask
            masks[file] = read_mask(file)
    # Only its size tells the mask from the crop beside it.
    path = max(masks, key=lambda path: masks[path].size, default=None)
    if path is None or 2 * len(masks[path]) <= header.rows:
        return None
    try:
        outlines = from_mask(row[_KIND], masks[path], (header.rows, header.columns)).outlines
    except UserError:
        return None
    if len(outlines) > 1:
        return Annotation(row[_KIND], mask=path)
    # As an outline, the lesion loads without decoding a mask as large as the film.
    return Annotation(row[_KIND], outline=outlines[0].tolist())
