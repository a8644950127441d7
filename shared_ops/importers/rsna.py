"""The training set of the RSNA Screening Mammography Breast Cancer Detection challenge."""

from pathlib import Path

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.importers.download import Download
from shared_ops.importers.records import Entry, Import
from shared_ops.importers.rows import Row, rows_of
from shared_ops.options import Strict as Options

_REQUIRED = ("patient_id", "image_id", "laterality", "view", "cancer", "biopsy", "invasive")
_KEPT = {"site": "site_id", "machine": "machine_id"} | {
    name: name for name in ("age", "density", "implant", "difficult_negative_case")
}
_FLAG = {"0": "", "1": "yes"}


def read(source: Path, options: Options) -> Import:
    download = Download(source)
    files = {(path.parent.name, path.stem): path for path in download.matching("*.dcm")}
    found = Import(LabelRule(importer="rsna"))
    for row in rows_of(download.one("train.csv"), _REQUIRED, list(_KEPT.values())):
        patient, image = row["patient_id"], row["image_id"]
        entry = Entry(
            files.get((patient, image), source / "train_images" / patient / f"{image}.dcm"),
            patient_id=patient,
            study_id=patient,
            side=row.word("side", "laterality"),
            view=row.word("view"),
            label=_label(row),
            annotated="no",
            columns={name: row[column] for name, column in _KEPT.items()},
        )
        found.entries.append(entry)
    return found


def _label(row: Row) -> str:
    if row.choice("cancer", _FLAG):
        return "invasive" if row.choice("invasive", _FLAG) else "dcis"
    return "benign" if row.choice("biopsy", _FLAG) else "normal"
