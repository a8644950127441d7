"""Every file under a folder of annotations, told by its content and given to its reader."""

import json
from collections.abc import Iterable, Iterator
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
from shared_ops.importers.annotations.dicom_objects import origin
from shared_ops.importers.annotations.drawings import Drawing, damaged
from shared_ops.importers.annotations.matching import ImageIndex
from shared_ops.importers.records import AnnotationFate, Import
from shared_ops.outputs.coco import FILE as OUR_COCO
from shared_ops.outputs.dicom.sources import is_image, read_source
from shared_ops.reading.dicom_file import is_dicom
from shared_ops.reading.dicom_values import term, text
from shared_ops.reading.quiet import quiet_libraries

MAX_BYTES = 2**30
_DICOM_READERS = {"SR": reports.read, "PR": presentation_states.read, "SEG": segmentations.read}
_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm")
_REPLACED = "a later report replaces this one"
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
    left_out, own_results = _images_and_results(path for path, _ in found.left_out)
    index = ImageIndex(images, left_out, source)
    known = {*(image.path for image in images), *left_out}
    root = given if given.is_dir() else given.parent
    entries = sorted(walk(given)) if given.is_dir() else [(given, "")]
    # Our marks in the export are read too, since a viewer may have saved them again.
    entries += [(path, "") for path in sorted(own_results - {path for path, _ in entries})]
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
        except Exception as error:  # parsers raise every kind on damaged bytes
            reason = str(error) if isinstance(error, UserError) else damaged(error)
            lost = Drawing("the whole file", file=path, reason=reason, in_doubt=True)
            if not isinstance(error, UserError) and (image := _named_by(path, root, index)):
                drawings.append(replace(lost, image=image))
            else:
                others.append(AnnotationFate(path_cell(path), fate=reason))
    for at, one in enumerate(drawings):
        if uids.get(one.file) in replaced and not one.unreviewed:
            drawings[at] = replace(one, lesions=(), in_doubt=False, reason=_REPLACED)
    return drawings, others


def _images_and_results(paths: Iterable[Path]) -> tuple[list[Path], set[Path]]:
    """Of the files that a cohort leaves out: the DICOM images, and this project's results."""
    images, results = [], set()
    for path in paths:
        with suppress(Exception), quiet_libraries():  # skipped.csv says what is wrong with it
            if path.name == OUR_COCO:
                results.add(path)
            if (source := read_source(path)) is None:
                continue
            if term(source, "Modality") not in _DICOM_READERS and is_image(source):
                images.append(path)
            elif origin(source).unreviewed:
                results.add(path)
    return images, results


def _named_by(path: Path, root: Path, index: ImageIndex) -> CohortImage | None:
    """The image whose outlines a damaged file of Slicer's held."""
    with suppress(UserError):
        if path.name.lower().endswith((".mrk.json", ".seg.nrrd")):
            return slicer.image_of(path, root, index)
    return None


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
        length = element.length if isinstance(element, RawDataElement) else 0
        if length and len(element.value or b"") < length < _UNDEFINED_LENGTH:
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
