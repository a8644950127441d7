"""What a result takes from the header of a source image."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pydicom import Dataset
from pydicom.valuerep import DA, TM

from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UnusableImage
from shared_ops.reading import check_dataset, read_header
from shared_ops.reading.dicom_file import is_dicom, open_dicom
from shared_ops.reading.dicom_values import text
from shared_ops.reading.image import check_unchanged

_UIDS = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID")
_REFERENCE = (*_UIDS, "Rows", "Columns")
_REQUIRED = (  # type 2: present even when empty
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
)
_OPTIONAL = ("IssuerOfPatientID", "StudyDescription")
_PARSERS = {"PatientBirthDate": DA, "StudyDate": DA, "StudyTime": TM}


def read_source(path: Path) -> Dataset | None:
    """The elements before the pixels, or None if the file is not DICOM or cannot be parsed."""
    # Parsers raise every kind on damaged bytes, and skipped.csv already has the reader's reason.
    with suppress(Exception):
        if path.is_file():
            with path.open("rb") as stream:
                if is_dicom(start := stream.read(132)):
                    source = open_dicom(stream, start).dataset
                    _fill_from_file_meta(source)
                    for keyword in _REFERENCE + _REQUIRED:
                        source.get(keyword)  # pydicom parses a value when it is first asked for
                    return source
    return None


def _fill_from_file_meta(source: Dataset) -> None:
    """Some anonymisers leave an image's class only there."""
    for keyword in ("SOPClassUID", "SOPInstanceUID"):
        if not source.get(keyword):
            setattr(source, keyword, getattr(source, "file_meta", {}).get(f"MediaStorage{keyword}"))


def is_unchanged(image: CohortImage) -> bool:
    """Whether the file is still the one that was analysed."""
    try:
        check_unchanged(image.path, image.header)
        return read_header(image.path) == image.header
    except UnusableImage:
        return False


def is_other_image(source: Dataset) -> bool:
    """Whether the header says that it is no standard mammogram: a volume or raw data, say."""
    try:
        check_dataset(source)
    except UnusableImage:
        return "Rows" in source  # or else it is a mammogram whose header is cut short
    return False


def is_image(source: Dataset) -> bool:
    """False for reports and presentation states, our own earlier results among them."""
    sop_class = source.get("SOPClassUID")
    return "Rows" in source or "Image Storage" in getattr(sop_class, "name", "")


def can_be_referenced(source: Dataset) -> bool:
    return all(text(source, keyword) for keyword in _UIDS)


def set_attributes(dataset: Dataset, attributes: Mapping[str, object]) -> None:
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)


def reference(source: Dataset) -> Dataset:
    """As much of an image as highdicom needs in order to refer to it.

    It is given no patient: it refuses dates and sexes that real files hold, and quotes unusual
    names in warnings. `patient_and_study` is laid over the finished object instead.
    """
    image = Dataset()
    set_attributes(image, dict.fromkeys(_REQUIRED, ""))
    set_attributes(image, {keyword: source.get(keyword) for keyword in _REFERENCE})
    image.SamplesPerPixel = 1
    return image


def patient_and_study(source: Dataset) -> dict[str, str]:
    """The attributes by which an archive files an object. An invalid date, time or sex is empty."""
    found = {keyword: text(source, keyword) or "" for keyword in _REQUIRED + _OPTIONAL}
    for keyword, parse in _PARSERS.items():
        found[keyword] = re.sub("[.:-]" if parse is DA else ":", "", found[keyword])
        try:
            parse(found[keyword])
        except ValueError:
            found[keyword] = ""
    if found["PatientSex"] not in ("F", "M", "O"):
        found["PatientSex"] = ""
    return {keyword: value for keyword, value in found.items() if value or keyword in _REQUIRED}
