"""What a DICOM mammogram's header says about it."""

import datetime
import math
import re

from pydicom import Dataset

from shared_ops.reading.dicom_kinds import is_secondary, is_synthetic
from shared_ops.reading.dicom_values import numbers, term, text
from shared_ops.reading.mammogram import Header
from shared_ops.reading.views import read_orientation, read_side, read_view


def dicom_header(dataset: Dataset) -> Header:
    side, view = read_side(dataset), read_view(dataset)
    on_its_side, upside_down = read_orientation(dataset, side, view.name)
    return Header(
        rows=dataset.Rows,
        columns=dataset.Columns,
        is_dicom=True,
        side=side,
        view=view.name,
        patient_id=text(dataset, "PatientID"),
        study_id=text(dataset, "StudyInstanceUID"),
        instance_uid=text(dataset, "SOPInstanceUID"),
        spacing=_spacing(dataset),
        date=_date(dataset, "StudyDate"),
        acquired=_acquired(dataset),
        accession=text(dataset, "AccessionNumber"),
        study_description=text(dataset, "StudyDescription"),
        age=_age(dataset),
        institution=text(dataset, "InstitutionName"),
        vendor=text(dataset, "Manufacturer"),
        model=text(dataset, "ManufacturerModelName"),
        software=text(dataset, "SoftwareVersions"),
        synthetic=is_synthetic(dataset),
        implant_displaced=view.implant_displaced,
        partial=view.extra or term(dataset, "PartialView") == "YES",
        secondary=is_secondary(dataset),
        on_its_side=on_its_side,
        upside_down=upside_down,
    )


def _spacing(dataset: Dataset) -> tuple[float, float] | None:
    for keyword in ("PixelSpacing", "ImagerPixelSpacing", "NominalScannedPixelSpacing"):
        spacing = numbers(dataset, keyword)
        if len(spacing) == 2 and all(0 < mm < math.inf for mm in spacing):
            return spacing[0], spacing[1]
    return None


def _date(dataset: Dataset, keyword: str) -> str | None:
    try:  # the dots are ACR-NEMA's
        return datetime.date.fromisoformat(term(dataset, keyword).replace(".", "")).isoformat()
    except ValueError:
        return None


def _acquired(dataset: Dataset) -> str | None:
    if stamp := re.match(r"[0-9]{8,14}", term(dataset, "AcquisitionDateTime")):
        return stamp[0].ljust(14, "0")
    for event in ("Acquisition", "Content", "Series", "Study"):
        time = re.match(r"[0-9]{2,6}", term(dataset, f"{event}Time").replace(":", ""))
        if time and (date := _date(dataset, f"{event}Date") or _date(dataset, "StudyDate")):
            return date.replace("-", "") + time[0].ljust(6, "0")
    return None


def _age(dataset: Dataset) -> int | None:
    if stated := re.fullmatch("([0-9]{1,3})Y?", term(dataset, "PatientAge")):
        years = int(stated[1])
    elif (born := _date(dataset, "PatientBirthDate")) and (seen := _date(dataset, "StudyDate")):
        years = int(seen[:4]) - int(born[:4]) - (seen[4:] < born[4:])
    else:
        return None
    return years if 0 < years < 110 else None  # anonymisers write 0, or a birth in 1900
