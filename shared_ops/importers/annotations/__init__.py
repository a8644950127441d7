"""Outlines from viewers and labelling tools: a module for each format, and one account of all."""

from dataclasses import replace
from pathlib import Path

from shared_ops.errors import UserError
from shared_ops.importers.annotations.files import read_drawings
from shared_ops.importers.annotations.merging import merge
from shared_ops.importers.records import Import


def add_annotations(found: Import, source: Path, given: Path, *, lesion_free: bool) -> Import:
    """Give the images under `source` the lesions that the file or folder `given` outlines."""
    drawings, other_files = read_drawings(given, found, source)
    if not any(given in (one.file, *one.file.parents) for one in drawings):
        why = f" {other_files[0].file}: {other_files[0].fate}." if other_files else ""
        raise UserError(
            f"{given} holds no annotations.{why} Give DICOM reports, presentation states or "
            "segmentations, COCO JSON, or 3D Slicer's .mrk.json and .seg.nrrd files."
        )
    found = merge(found, drawings, lesion_free=lesion_free)
    return replace(found, annotation_fates=[*found.annotation_fates, *other_files])
