"""A study's files, without the pixels of those that the reader refuses by their header."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydicom import Dataset, uid
from pydicom.datadict import dictionary_VR
from pydicom.dataset import FileMetaDataset
from pydicom.valuerep import FLOAT_VR, INT_VR, STR_VR

from shared_ops.errors import UnusableImage
from shared_ops.reading import check_dataset
from shared_ops.reading.quiet import quiet_libraries
from shared_ops.release.orthanc.server import Orthanc, StoredStudy


def download(orthanc: Orthanc, study: StoredStudy, folder: Path) -> None:
    """Write a file for each image, named by Orthanc's id.

    A refused image is written as its header alone. So it is skipped, with the reader's reason,
    and listed in the study's report, just as if it had been fetched.
    """
    for image in study.images:
        tags = orthanc.json(f"/instances/{image.id}/tags")
        if not _write_if_refused(tags, folder / image.id):
            (folder / image.id).write_bytes(orthanc.file(image))


def _write_if_refused(tags: Mapping[str, Any], path: Path) -> bool:
    # pydicom raises many kinds on odd values. The file itself then has the last word.
    with quiet_libraries(), suppress(Exception):
        header = _dataset(tags)
        try:
            check_dataset(header)
        except UnusableImage:
            header.SpecificCharacterSet = "ISO_IR 192"  # Orthanc has decoded the text
            if "7fe0,0010" in tags:
                header.add_new("PixelData", "OW", b"")
            header.preamble, header.file_meta = bytes(128), FileMetaDataset()
            header.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
            header.save_as(path)
            return True
    return False


def _dataset(tags: Mapping[str, Any]) -> Dataset:
    """The standard's text, numbers and sequences. Orthanc withholds bulk data."""
    dataset = Dataset()
    for name, element in tags.items():
        tag, value = int(name.replace(",", ""), 16), element["Value"]
        try:
            vr = dictionary_VR(tag)
        except KeyError:
            continue
        if element["Type"] == "Sequence":
            dataset.add_new(tag, "SQ", [_dataset(item) for item in value])
        elif element["Type"] == "String" and vr in STR_VR:
            with suppress(ValueError):  # such as a dose with a decimal comma
                dataset.add_new(tag, vr, value)
        elif element["Type"] == "String" and value and vr in (INT_VR | FLOAT_VR) - {"AT"}:
            number = int if vr in INT_VR else float
            dataset.add_new(tag, vr, [number(part) for part in value.split("\\")])
        elif element["Type"] != "String" and vr in ("CS", "LO", "SQ", "UI", "US"):
            raise ValueError(f"Orthanc withholds {name}, on which a refusal may depend.")
    return dataset
