"""VinDr-Mammo (Nguyen et al., 2023): 5,000 four-view studies with boxes and BI-RADS."""

import re
from collections import defaultdict
from pathlib import Path

from shared_ops.cohort.cells import is_empty
from shared_ops.cohort.label_rules import LabelRule
from shared_ops.importers.birads import CATEGORIES
from shared_ops.importers.birads import BiradsOptions as Options
from shared_ops.importers.download import Download
from shared_ops.importers.records import Annotation, Entry, Import
from shared_ops.importers.rows import Row, rows_of

_BOX = ("xmin", "ymin", "xmax", "ymax")
_REQUIRED = (
    *("study_id", "image_id", "laterality", "view_position", "breast_birads", "breast_density"),
    *("finding_categories", *_BOX, "split"),
)
_BIRADS = {f"BI-RADS {category}": category for category in CATEGORIES if category}


def read(source: Path, options: Options) -> Import:
    download = Download(source)
    files = download.by_stem("*.dicom", "*.dcm")
    images = defaultdict(list)
    # This table has a row for every image, also for those without findings.
    for row in rows_of(download.one("finding_annotations.csv"), _REQUIRED):
        images[row["image_id"]].append(row)

    found = Import(LabelRule(importer="vindr", birads_as_label=options.birads_as_label))
    found.notes.append("The data set names no patients, so each study counts as one patient.")
    for image, rows in images.items():
        row = rows[0]
        birads = row.choice("breast_birads", _BIRADS)
        boxes = [_annotation(each) for each in rows if not is_empty(each["xmin"])]
        entry = Entry(
            files.get(image, source / "images" / row["study_id"] / f"{image}.dicom"),
            patient_id=row["study_id"],
            study_id=row["study_id"],
            side=row.word("side", "laterality"),
            view=row.word("view", "view_position"),
            label=options.label(birads),
            split=row.word("split"),
            # From BI-RADS 3 on there is a lesion, which a view without a box may still show.
            annotated="yes" if boxes or birads in ("1", "2") else "no",
            annotations=boxes,
            columns={"birads": birads, "density": row["breast_density"].removeprefix("DENSITY ")},
        )
        found.entries.append(entry)
    return found


def _annotation(row: Row) -> Annotation:
    try:
        x_min, y_min, x_max, y_max = (float(row[name]) for name in _BOX)
    except ValueError as error:
        raise row.fault(f"{', '.join(_BOX)} must be four numbers.") from error
    kind = " and ".join(re.findall(r"\w[\w ]*", row["finding_categories"].lower()))
    return Annotation(kind, corners=[(x_min, y_min), (x_max, y_max)])
