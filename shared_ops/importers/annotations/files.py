"""Every file under a folder of annotations, told by its content and given to its reader."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from pydicom import Dataset, dcmread
from pydicom.dataelem import RawDataElement
from tqdm import tqdm

from shared_ops.cohort.paths import path_cell, walk
from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.importers.annotations import (
    coco,
    presentation_states,
    reports,
    segmentations,
    slicer,
)
from shared_ops.importers.annotations.drawings import Drawing, damaged
from shared_ops.importers.annotations.matching import ImageIndex
from shared_ops.importers.records import AnnotationFate, Import
from shared_ops.outputs.dicom.sources import is_image, read_source
from shared_ops.reading.dicom_file import is_dicom
from shared_ops.reading.dicom_values import term, text
from shared_ops.reading.quiet import quiet_libraries

MAX_BYTES = 2**30
_DICOM_READERS = {"SR": reports.read, "PR": presentation_states.read, "SEG": segmentations.read}
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm")
_UNDEFINED_LENGTH = 0xFFFFFFFF


def read_drawings(
    given: Path, found: Import, source: Path
) -> tuple[list[Drawing], list[AnnotationFate]]:
    """All annotations; and the files without any, other than the images themselves."""
    images = [
        CohortImage(entry.name or str(entry.path), entry.path, entry.header)
        for entry in found.entries
        if entry.header
    ]
    left_out = [path for path, _ in found.left_out if _is_mammogram_like(path)]
    index = ImageIndex(images, left_out, source)
    known = {*(image.path for image in images), *left_out}
    root = given if given.is_dir() else given.parent
    entries = sorted(walk(given)) if given.is_dir() else [(given, "")]
    drawings, others = [], []
    uids: dict[Path, str | None] = {}
    replaced: set[str] = set()
    for path, fault in tqdm(entries, "Reading annotations", unit="file", delay=2, disable=None):
        if path in known:
            continue
        try:
            if fault:
                raise UserError(fault)
            with quiet_libraries():
                if dataset := _dicom_object(path):
                    own = list(_DICOM_READERS[term(dataset, "Modality")](dataset, index))
                    uids[path] = text(dataset, "SOPInstanceUID")
                    replaced.update(reports.replaced_reports(dataset))
                else:
                    own = list(_read_other(path, root, index))
            if not own:
                raise UserError("it holds no annotation")
            drawings += [replace(drawing, file=path) for drawing in own]
        except UserError as error:
            others.append(AnnotationFate(path_cell(path), fate=str(error)))
        except Exception as error:  # parsers raise every kind on damaged bytes
            others.append(AnnotationFate(path_cell(path), fate=damaged(error)))
    outdated = {"lesions": (), "in_doubt": False, "reason": "a later report replaces this one"}
    return [
        replace(one, **outdated) if uids.get(one.file) in replaced and not one.unreviewed else one  # type: ignore[arg-type]
        for one in drawings
    ], others


def _is_mammogram_like(path: Path) -> bool:
    source = read_source(path)
    return source is not None and is_image(source) and term(source, "Modality") != "SEG"


def _dicom_object(path: Path) -> Dataset | None:
    """None if the file is not DICOM."""
    if path.stat().st_size > MAX_BYTES:
        raise UserError(f"it is over {MAX_BYTES // 2**30} GiB; export fewer images at a time")
    with path.open("rb") as stream:
        if not is_dicom(stream.read(132)):
            return None
    if (source := read_source(path)) and term(source, "Modality") not in _DICOM_READERS:
        raise UserError("DICOM, but no report, presentation state or segmentation")
    dataset = dcmread(path, force=True)
    for element in dataset.values():  # pydicom takes what there is of a file that was cut short
        is_raw = isinstance(element, RawDataElement) and element.length != _UNDEFINED_LENGTH
        if is_raw and len(element.value or b"") < element.length:
            raise EOFError("the file is cut short")
    return dataset


def _read_other(path: Path, root: Path, index: ImageIndex) -> Iterator[Drawing]:
    suffix = path.suffix.lower()
    find = cache(partial(slicer.image_of, path, root, index))
    if suffix == ".nrrd":
        return slicer.read_segmentation(path, find)
    if suffix == ".json":
        content = json.loads(path.read_bytes())
        with suppress(TypeError):
            if "markups" in content:
                return slicer.read_markups(content, path, find)
            if "images" in content and "annotations" in content:
                return coco.read(content, path, index)
        raise UserError("JSON, but neither COCO nor Slicer's markups; export it as COCO")
    if suffix in (".zip", ".mrb"):
        raise UserError("an archive; unpack it first")
    raise UserError("a picture" if suffix in _PICTURES else "not in a format that is read")
