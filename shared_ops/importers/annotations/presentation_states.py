"""The graphics of a softcopy presentation state (PS3.3 C.10.4 to C.10.6)."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from pydicom import Dataset

from shared_ops.cohort.outlines import Points
from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.importers.annotations.dicom_objects import OUR_LABEL, by_reader, origin, referenced
from shared_ops.importers.annotations.drawings import Drawing, Shape, as_points, dicom_graphic
from shared_ops.importers.annotations.kinds import choose_kind, is_telling
from shared_ops.importers.annotations.matching import ImageIndex
from shared_ops.outputs.dicom.identity import RESEARCH_ONLY
from shared_ops.reading.dicom_values import items, number, numbers, term, text

_IMAGES = "ReferencedImageSequence"
_COMPOUND = "CompoundGraphicInstanceID"
_UNREAD = "{} is not read; save it as a simple graphic"
_OUR_CAPTION = re.compile(rf"{RESEARCH_ONLY}: .*, (\d+|nothing) flagged")
_OUR_SCORE = re.compile(r"\d+: [\d.e-]+(, \d+ x \d+ mm)?")  # anchored at a corner of its box
_OVERLAY_DATA = [0x60003000 + (group << 16) for group in range(0, 32, 2)]


def read(state: Dataset, images: ImageIndex) -> Iterator[Drawing]:
    shared, reader = origin(state), replace(by_reader(state), may_be_resaved=True)
    is_a_models = _models_graphics(state, shared)
    # A CAD's state lies in an archive for every study, and shows each mark whether true or not.
    shared = replace(shared, unreviewed=shared.model_labelled)
    series = items(state, "ReferencedSeriesSequence")
    everywhere = [uid for one in series for uid in referenced(one, _IMAGES)]
    for at, annotation in enumerate(items(state, "GraphicAnnotationSequence"), 1):
        find = partial(_image_of, referenced(annotation, _IMAGES) or everywhere, state, images)
        graphics = items(annotation, "GraphicObjectSequence")
        texts = items(annotation, "TextObjectSequence")
        has_our_words = any(_OUR_CAPTION.fullmatch(_words(one)) for one in texts)
        words = [_words(one) for one in texts if len(graphics) == 1 and not has_our_words]
        names = list(filter(is_telling, [*words, text(annotation, "GraphicLayer") or ""]))
        # A compound graphic comes with simple ones that render it, such as an arrow's head.
        compounds = {
            one.get(_COMPOUND): term(one, "CompoundGraphicType")
            for one in items(annotation, "CompoundGraphicSequence")
        }
        for count, graphic in enumerate(graphics, 1):
            kind = choose_kind(text(graphic, "TrackingID"), *names)
            is_pointer = compounds.get(graphic.get(_COMPOUND)) not in (None, "RECTANGLE", "ELLIPSE")
            drawing = replace(shared, unreviewed=True) if is_a_models(graphic) else reader
            drawing = replace(drawing, name=f"annotation {at}, graphic {count}", kind=kind)
            yield drawing.placed(find, partial(_shape, graphic, state, is_pointer))
        for compound in compounds.keys() - {graphic.get(_COMPOUND) for graphic in graphics}:
            drawing = replace(shared, name=f"annotation {at}, compound graphic {compound}")
            yield drawing.refused(find, _UNREAD.format("a compound graphic without simple ones"))
        for count in range(1, len(texts) + 1):
            yield replace(shared, name=f"annotation {at}, text {count}", reason="it is text")
    if any(tag in state for tag in _OVERLAY_DATA):
        find = partial(_image_of, everywhere, state, images)
        yield replace(shared, name="overlay").refused(find, _UNREAD.format("a bitmap overlay"))


def _models_graphics(state: Dataset, shared: Drawing) -> Callable[[Dataset], bool]:
    """Tells a model's marks from what a reader drew. She may have saved both in one state."""
    annotations = items(state, "GraphicAnnotationSequence")
    graphics = [one for own in annotations for one in items(own, "GraphicObjectSequence")]
    texts = [one for own in annotations for one in items(own, "TextObjectSequence")]
    scores = [one for one in texts if _OUR_SCORE.fullmatch(_words(one))]
    has_caption = any(_OUR_CAPTION.fullmatch(_words(one)) for one in texts)
    anchors = np.reshape([at for one in scores for at in numbers(one, "AnchorPoint")], (-1, 1, 2))

    def is_labelled(graphic: Dataset) -> bool:
        return bool(OUR_LABEL.fullmatch(text(graphic, "TrackingID") or ""))

    def is_ours(graphic: Dataset) -> bool:
        points = np.array(numbers(graphic, "GraphicData"))
        is_in_pixels = term(graphic, "GraphicAnnotationUnits") == "PIXEL" and not len(points) % 2
        is_anchored = is_in_pixels and (abs(points.reshape(-1, 2) - anchors) <= 1).all(-1).any()
        return bool(is_anchored) or is_labelled(graphic)

    if any(map(is_labelled, graphics)):
        return is_ours
    if has_caption and sum(map(is_ours, graphics)) >= len(scores):
        return is_ours
    if has_caption or shared.unreviewed:  # any rectangle may be ours
        return lambda one: (
            term(one, "GraphicType") == "POLYLINE" and len(numbers(one, "GraphicData")) <= 10
        )
    return lambda _: shared.model_labelled


def _words(text_object: Dataset) -> str:
    return text(text_object, "UnformattedTextValue") or ""


def _image_of(uids: list[str], state: Dataset, images: ImageIndex) -> CohortImage:
    if uids[1:]:
        raise UserError("it is drawn on several images at once, and a lesion is on one")
    return images.by_uid(uids[0] if uids else None, text(state, "PatientID"))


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
