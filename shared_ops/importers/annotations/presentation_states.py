"""The graphics of a softcopy presentation state (PS3.3 C.10.4 to C.10.6)."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from pydicom import Dataset

from shared_ops.cohort.outlines import Points
from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.importers.annotations.dicom_objects import origin, referenced
from shared_ops.importers.annotations.drawings import Drawing, Shape, as_points, dicom_graphic
from shared_ops.importers.annotations.kinds import choose_kind, is_telling
from shared_ops.importers.annotations.matching import ImageIndex
from shared_ops.reading.dicom_values import items, number, numbers, term, text

_IMAGES = "ReferencedImageSequence"
_COMPOUND = "CompoundGraphicInstanceID"
_OVERLAY_DATA = [0x60003000 + (group << 16) for group in range(0, 32, 2)]


def read(state: Dataset, images: ImageIndex) -> Iterator[Drawing]:
    shared = origin(state)
    # A CAD's state lies in an archive for every study, and shows each mark whether true or not.
    shared = replace(shared, unreviewed=shared.model_labelled)
    series = items(state, "ReferencedSeriesSequence")
    everywhere = [uid for one in series for uid in referenced(one, _IMAGES)]
    for at, annotation in enumerate(items(state, "GraphicAnnotationSequence"), 1):
        find = partial(_image_of, referenced(annotation, _IMAGES) or everywhere, state, images)
        graphics = items(annotation, "GraphicObjectSequence")
        texts = items(annotation, "TextObjectSequence")
        words = [text(one, "UnformattedTextValue") or "" for one in texts if len(graphics) == 1]
        names = list(filter(is_telling, [*words, text(annotation, "GraphicLayer") or ""]))
        # A compound graphic comes with simple ones that render it, such as an arrow's head.
        compounds = {
            one.get(_COMPOUND): term(one, "CompoundGraphicType")
            for one in items(annotation, "CompoundGraphicSequence")
        }
        for count, graphic in enumerate(graphics, 1):
            kind = choose_kind(text(graphic, "TrackingID"), *names)
            is_pointer = compounds.get(graphic.get(_COMPOUND)) not in (None, "RECTANGLE", "ELLIPSE")
            drawing = replace(shared, name=f"annotation {at}, graphic {count}", kind=kind)
            yield drawing.placed(find, partial(_shape, graphic, state, is_pointer))
        for compound in compounds.keys() - {graphic.get(_COMPOUND) for graphic in graphics}:
            drawing = replace(shared, name=f"annotation {at}, compound graphic {compound}")
            yield drawing.placed(find, partial(_unread, "a compound graphic without simple ones"))
        for count in range(1, len(texts) + 1):
            yield replace(shared, name=f"annotation {at}, text {count}", reason="it is text")
    if any(tag in state for tag in _OVERLAY_DATA):
        find = partial(_image_of, everywhere, state, images)
        yield replace(shared, name="overlay").placed(find, partial(_unread, "a bitmap overlay"))


def _image_of(uids: list[str], state: Dataset, images: ImageIndex) -> CohortImage:
    if uids[1:]:
        raise UserError("it is drawn on several images at once, and a lesion is on one")
    return images.by_uid(uids[0] if uids else None, text(state, "PatientID"))


def _unread(what: str, _: CohortImage) -> None:
    raise UserError(f"{what} is not read; save it as a simple graphic")


def _shape(graphic: Dataset, state: Dataset, is_pointer: bool, image: CohortImage) -> Shape:
    points = as_points(numbers(graphic, "GraphicData"))
    units = term(graphic, "GraphicAnnotationUnits")
    if units == "DISPLAY":
        points = _from_display(points, state, image)
    elif units != "PIXEL":  # which are stored pixels, however the state turns the image
        raise UserError("its units are neither PIXEL nor DISPLAY")
    if is_pointer:
        return Shape("line", [points])
    is_filled = term(graphic, "GraphicFilled") == "Y"
    return dicom_graphic(term(graphic, "GraphicType"), points, is_closed=is_filled)


def _from_display(points: Points, state: Dataset, image: CohortImage) -> Points:
    """From fractions of the displayed area, which was turned clockwise and then flipped."""
    areas = [
        area
        for area in items(state, "DisplayedAreaSelectionSequence")
        if _IMAGES not in area or image.header.instance_uid in referenced(area, _IMAGES)
    ]
    turns, rest = divmod(number(state, "ImageRotation") or 0, 90)
    if len(areas) != 1 or rest:
        raise UserError("it is relative to the display, and the state does not say what that shows")
    across, down = points.T
    if term(state, "ImageHorizontalFlip") == "Y":
        across = 1 - across
    for _ in range(int(turns) % 4):
        across, down = down, 1 - across
    # Both corners are stored pixels, counted from 1, and belong to the area.
    corners = as_points(
        numbers(areas[0], "DisplayedAreaTopLeftHandCorner")
        + numbers(areas[0], "DisplayedAreaBottomRightHandCorner")
    )
    low, high = corners.min(axis=0) - 1, corners.max(axis=0)
    return low + np.c_[across, down] * (high - low)
