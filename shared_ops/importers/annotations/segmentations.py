"""DICOM segmentations (PS3.3 A.51): binary, fractional or a label map."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset
from pydicom.pixels import pixel_array

from shared_ops.cohort.outlines import trace
from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.importers.annotations.dicom_objects import meaning, origin, referenced
from shared_ops.importers.annotations.drawings import Drawing, Shape
from shared_ops.importers.annotations.kinds import choose_kind
from shared_ops.importers.annotations.matching import ImageIndex
from shared_ops.reading.dicom_values import items, number, term, text

_LEARNT = re.compile("intelligence|neural|learning", re.I)  # families of algorithm


def read(seg: Dataset, images: ImageIndex) -> Iterator[Drawing]:
    """A drawing for each segment on each image."""
    shared = origin(seg)
    is_map = term(seg, "SegmentationType") == "LABELMAP"
    frames: dict[int | None, dict[str | None, list[int]]] = defaultdict(lambda: defaultdict(list))
    for frame in range(int(number(seg, "NumberOfFrames") or 1)):
        named = _group(seg, frame, "SegmentIdentificationSequence")
        frames[None if is_map else named[0].ReferencedSegmentNumber][
            _source_uid(seg, frame)
        ].append(frame)
    for segment in seg.SegmentSequence:
        value = segment.SegmentNumber
        if is_map and value == (number(seg, "PixelPaddingValue") or 0):
            continue  # the background
        label = text(segment, "SegmentLabel") or ""
        kind = choose_kind(label, meaning(segment, "SegmentedPropertyTypeCodeSequence"))
        drawing = replace(shared, name=f"segment {value} {label}".strip(), kind=kind)
        # SEMIAUTOMATIC is also what viewers write for a brush with a threshold.
        if term(segment, "SegmentAlgorithmType") == "AUTOMATIC" or any(
            _LEARNT.search(meaning(one, "AlgorithmFamilyCodeSequence"))
            for one in items(segment, "SegmentationAlgorithmIdentificationSequence")
        ):
            algorithm = text(segment, "SegmentAlgorithmName") or ""
            drawing = replace(drawing, drawn_by=algorithm, model_labelled=True)
        placed = [
            drawing.placed(
                partial(images.by_uid, uid, text(seg, "PatientID")),
                partial(_shape, seg, own_frames, value if is_map else None),
            )
            for uid, own_frames in frames[None if is_map else value].items()
        ]
        drawn = [one for one in placed if one.shape or one.in_doubt]
        yield from drawn or [replace(drawing, reason="it is empty")]


def _group(seg: Dataset, frame: int, keyword: str) -> list[Dataset]:
    own = items(seg, "PerFrameFunctionalGroupsSequence")[frame : frame + 1]
    groups = [*own, *items(seg, "SharedFunctionalGroupsSequence")]
    return next((found for group in groups if (found := items(group, keyword))), [])


def _sources(seg: Dataset, frame: int) -> list[Dataset]:
    derivations = _group(seg, frame, "DerivationImageSequence")
    return [source for one in derivations for source in items(one, "SourceImageSequence")]


def _source_uid(seg: Dataset, frame: int) -> str | None:
    """The frame's own image, or else the only one that the whole object refers to."""
    uids = {text(source, "ReferencedSOPInstanceUID") for source in _sources(seg, frame)} or {
        uid
        for series in items(seg, "ReferencedSeriesSequence")
        for uid in referenced(series, "ReferencedInstanceSequence")
    }
    return uids.pop() if len(uids) == 1 else None


def _shape(seg: Dataset, frames: list[int], value: int | None, image: CohortImage) -> Shape:
    kept = {term(one, "SpatialLocationsPreserved") for at in frames for one in _sources(seg, at)}
    is_same_size = (seg.Rows, seg.Columns) == (image.header.rows, image.header.columns)
    if not is_same_size or kept & {"NO", "REORIENTED_ONLY"} or frames[1:]:
        raise UserError("its pixels are not those of the image: it is cropped, resized or turned")
    levels = _frame(seg, frames[0])
    if value is not None:
        return Shape("outline", trace(levels == value))
    top = number(seg, "MaximumFractionalValue") or 1
    if levels.any() and levels.max() < top / 2:
        raise UserError("none of its pixels reaches half of the maximum fractional value")
    return Shape("outline", trace(levels >= top / 2))


def _frame(seg: Dataset, frame: int) -> NDArray:
    if seg.BitsAllocated != 1 or seg["PixelData"].is_undefined_length:
        return pixel_array(seg, index=frame)
    # Frames follow each other bit by bit, so one may begin in the middle of a byte.
    size = seg.Rows * seg.Columns
    start, skip = divmod(frame * size, 8)
    packed = np.frombuffer(seg.PixelData, np.uint8, (skip + size + 7) // 8, start)
    return np.unpackbits(packed, bitorder="little")[skip : skip + size].reshape(seg.Rows, -1)
