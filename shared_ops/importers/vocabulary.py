"""The headings and words of hospitals' tables that have only one meaning."""

import re
import unicodedata
from itertools import product

from shared_ops.cohort.layout import name_key
from shared_ops.cohort.records import CANCERS


def _listed(text: str) -> list[str]:
    return [each.strip() for each in text.split(",")]


def _dates_of(events: str) -> list[str]:
    forms = ("{} date", "date of {}", "{} dt")
    return [form.format(event) for event in _listed(events) for form in forms]


STUDY_DATES = _dates_of("study, exam, examination, mammogram, screening, screen, imaging")
OUTCOME_DATES = _dates_of(
    "outcome, biopsy, bx, diagnosis, dx, pathology, procedure, specimen, collection, sample, "
    "surgery, operation, report, result"
) + _listed("date collected, date reported, date diagnosed")
_SHARED_HEADINGS = {
    "patient_id": _listed(
        "patient_id, patient, MRN, medical record number, patient number, patient no, "
        "patient MRN, med rec no, hospital number, hospital no, pat id, pt id, PID"
    ),
    "accession": _listed("accession, accession number, accession no, accession num, acc no"),
    "study_id": _listed("study_id, study, study UID, Study Instance UID"),
    "side": _listed("side, laterality, breast, breast side, left or right, left/right, L/R")
    + _listed("biopsy side, side of biopsy"),
    "label": _listed(
        "label, outcome, diagnosis, final diagnosis, dx, pathology, final pathology, "
        "pathology result, pathology diagnosis, pathologic diagnosis, pathological diagnosis, "
        "path result, histology, histopathology, histological diagnosis, result, biopsy result, "
        "histologic diagnosis, histology result, final dx, path dx, path diagnosis"
    ),
}
# Table -> column -> its usual headings.
HEADINGS = {
    "labels": _SHARED_HEADINGS
    | {"date": ["date", *STUDY_DATES], "split": ["split"], "annotated": ["annotated"]},
    "outcomes": _SHARED_HEADINGS | {"date": ["date", *OUTCOME_DATES]},
}

_INVASIVE_TYPES = _listed(
    ", ductal, duct, lobular, mammary, breast, tubular, mucinous, medullary, papillary, "
    "micropapillary, cribriform, metaplastic, apocrine, ductal and lobular"
)
_NUMBERED_GRADES = ("", *(f"grade {grade}" for grade in (1, 2, 3, "I", "II", "III")))
_INVASIVE = product(
    ("invasive", "infiltrating"),
    _INVASIVE_TYPES,
    ("carcinoma", "cancer", "ca"),
    ("", "NST", "NOS", "no special type", "of no special type", "with DCIS"),
    ("", "IDC", "ILC"),
    _NUMBERED_GRADES,
)
_GRADES = ("", "low grade", "intermediate grade", "high grade")
_DCIS = (
    "DCIS",
    "ductal carcinoma in situ",
    "ductal carcinoma in situ (DCIS)",
    "intraductal carcinoma",
)
# Risk lesions (ADH, LCIS, papilloma, radial scar, B3) are absent: studies differ on their class.
# So are `positive` and `negative`, which may speak of a recall, and B1, which may be a miss.
_OUTCOMES = {
    "normal": ["normal"],
    "benign": _listed(
        "benign, B2, fibroadenoma, cyst, simple cyst, fibrocystic change, fibrocystic changes, "
        "fibrosis, stromal fibrosis, fat necrosis, adenosis, sclerosing adenosis, hamartoma, "
        "lipoma, duct ectasia, apocrine metaplasia, usual ductal hyperplasia, UDH, PASH, "
        "pseudoangiomatous stromal hyperplasia, mastitis, abscess, benign breast tissue, "
        "negative for malignancy, no evidence of malignancy"
    ),
    "dcis": [*map("".join, product(_GRADES, _DCIS)), *map("".join, product(_DCIS, _GRADES))],
    "malignant": _listed("malignant, cancer, breast cancer, carcinoma, B5"),
    "invasive": [
        *_listed("invasive, IDC, ILC, IDC NST, IDC NOS, IDC with DCIS, IDC+DCIS, B5b"),
        *_listed("tubular carcinoma, mucinous carcinoma, metaplastic carcinoma"),
        *map("".join, _INVASIVE),
    ],
}
_SIDES = {
    "L": _listed("L, lt, left, left breast"),
    "R": _listed("R, rt, right, right breast"),
    "both": _listed("both, B, bilateral, bilat, both breasts"),
    "unknown": ["unknown"],
}
_CANCER_WORD = re.compile(r"\b(invasive|infiltrating|dcis|idc|ilc|malignant)\b|carcinoma", re.I)
_DENIAL = re.compile(r"\b(no|not|non|negative|without|history|previous|prior|family)\b", re.I)


def _spelling(word: str) -> str:
    """Without case, spaces and commas. A question mark or a sign still makes another word."""
    word = unicodedata.normalize("NFKC", word).casefold()
    return re.sub(r"[\s_,().]|(?<=\w)-(?=\w)", "", word)


_MEANINGS = {
    column: {_spelling(word): meaning for meaning, words in known.items() for word in words}
    for column, known in (("label", _OUTCOMES), ("side", _SIDES))
}
_COLUMNS = {
    table: {name_key(heading): column for column, own in known.items() for heading in own}
    for table, known in HEADINGS.items()
}


def usual_meaning(column: str, word: str) -> str:
    """What a `label` or `side` cell means everywhere, or ""."""
    return _MEANINGS[column].get(_spelling(word), "")


def says_cancer(text: str) -> bool:
    """Whether free text may tell of a cancer: a reason to ask, never to label."""
    word = _CANCER_WORD.search(text)
    is_stated = word and not _DENIAL.search(text[: word.start()].rpartition(";")[2])
    return bool(is_stated) or usual_meaning("label", text) in CANCERS


def usual_columns(table: str) -> dict[str, str]:
    """The `name_key` of a heading -> its column, in a table of `labels` or `outcomes`."""
    return _COLUMNS[table]
