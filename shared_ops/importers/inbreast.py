"""INbreast (Moreira et al., 2012): 410 digital mammograms with outlines and BI-RADS."""

import plistlib
from pathlib import Path
from xml.parsers.expat import ExpatError

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.errors import UserError
from shared_ops.importers.birads import CATEGORIES
from shared_ops.importers.birads import BiradsOptions as Options
from shared_ops.importers.download import Download
from shared_ops.importers.records import Annotation, Entry, Import
from shared_ops.importers.rows import rows_of

_REQUIRED = ("File Name", "Laterality", "View", "Acquisition date", "ACR", "Bi-Rads")


def read(source: Path, options: Options) -> Import:
    download = Download(source)
    # <file name>_<patient>_MG_<side>_<view>_ANON.dcm; the table's own patient column is blanked.
    files = {stem.split("_")[0]: path for stem, path in download.by_stem("*_*_mg_*.dcm").items()}
    outlines = {
        path.stem: path
        for path in download.matching("*.xml")
        if path.parent.name.lower() == "allxml"
    }
    found = Import(LabelRule(importer="inbreast", birads_as_label=options.birads_as_label))
    # Never INbreast.xls: its second sheet holds identifiers that should not have been published.
    for row in rows_of(download.one("INbreast.csv"), _REQUIRED):
        name = row["File Name"]
        if name not in files:
            found.left_out.append((source / "AllDICOMs" / name, "no file's name starts with this"))
            continue
        patient = files[name].name.split("_")[1]
        birads = row.choice("Bi-Rads", {category: category for category in CATEGORIES})
        annotations = _annotations(outlines[name]) if name in outlines else []
        entry = Entry(
            files[name],
            patient_id=patient,
            study_id=f"{patient}-{row['Acquisition date']}",
            side=row.word("side", "Laterality"),
            view=row.word("view", "View"),
            label=options.label(birads),
            annotated="yes" if annotations or birads == "1" else "no",
            annotations=annotations,
            columns={"birads": birads, "density": row["ACR"]},
        )
        found.entries.append(entry)
    return found


def _annotations(path: Path) -> list[Annotation]:
    try:
        regions = plistlib.loads(path.read_bytes())["Images"][0]["ROIs"]
        return [
            Annotation(each["Name"].strip().lower(), outline=list(map(_point, each["Point_px"])))
            for each in regions
            if each["Point_px"]
        ]
    except (ExpatError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not an OsiriX list of regions. Download it again.") from error


def _point(text: str) -> tuple[float, float]:
    x, y = text.strip("() ").split(",")
    return float(x), float(y)
