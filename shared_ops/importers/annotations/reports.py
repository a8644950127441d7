"""TID 1500 Measurement Reports (PS3.16).

highdicom puts a region in its measurement group. OHIF puts it under each of the group's
measurements, and highdicom's reader finds none there, so this one walks the tree.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from pydicom import Dataset, uid

from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.importers.annotations.dicom_objects import (
    OUR_LABEL,
    by_reader,
    meaning,
    origin,
    person,
    referenced,
)
from shared_ops.importers.annotations.drawings import (
    UNREVIEWED,
    Drawing,
    Shape,
    as_points,
    dicom_graphic,
)
from shared_ops.importers.annotations.kinds import (
    choose_kind,
    is_no_lesion,
    is_of_model,
    is_telling,
    names_a_lesion,
)
from shared_ops.importers.annotations.matching import ImageIndex
from shared_ops.outputs.dicom.conclusion import SCHEME
from shared_ops.outputs.dicom.structured_report import MARK_SCORE
from shared_ops.reading.dicom_values import items, numbers, term, text, values

_GROUP, _REGION, _FINDING, _TRACKING = "125007", "111030", "121071", "112039"
_PERSON, _DEVICE, _DEVICE_NAME, _ALGORITHM = "121008", "121012", "121013", "111001"
_COMMENT = "121106"  # where later versions of OHIF keep a label
_OUTSIDE = "it is in no measurement group of TID 1500"
_SEGMENTS = {"121191", "121214"}
_FREE_TEXT = "CORNERSTONEFREETEXT"  # the code under which OHIF keeps a label


def read(report: Dataset, images: ImageIndex) -> Iterator[Drawing]:
    shared = origin(report)
    if report.get("SOPClassUID") == uid.MammographyCADSRStorage:
        yield replace(shared, name="CAD report", model_labelled=True, reason=UNREVIEWED)
        return
    # While our own groups can be told by their codes, any other in our report is a reader's.
    is_extended = shared.unreviewed and bool(_our_codes(report))
    groups = _groups(report, by_reader(report) if is_extended else shared, is_extended)
    for number, (group, drawing) in enumerate(groups, 1):
        if not _is(group, _GROUP):
            for graphic in _graphics([group]):
                find = partial(_image_of, graphic, report, images)
                yield replace(drawing, name=f"item {number}").refused(find, _OUTSIDE)
            continue
        children = items(group, "ContentSequence")
        tracking, ours = _text_of(children, _TRACKING), _our_codes(group)
        labels = [
            meaning(item, "ConceptCodeSequence")
            for item in children
            if _code(item, "ConceptCodeSequence") == _FREE_TEXT
        ]
        labels += [meaning(one, "ConceptCodeSequence") for one in children if _is(one, _FINDING)]
        labels = [*filter(is_telling, [_text_of(children, _COMMENT)]), *labels]
        is_tool = "cornerstone" in tracking.lower()  # then it names the tool, not the lesion
        kind = choose_kind(*labels, "" if is_tool else tracking)
        name = f"group {number} {tracking}".strip()
        drawing = replace(drawing, name=name, kind=kind, may_be_resaved=is_tool)
        if MARK_SCORE.value in ours or OUR_LABEL.fullmatch(tracking):
            is_judged = names_a_lesion(kind) or is_no_lesion(kind)
            by = drawing.drawn_by if is_judged or not is_extended else shared.drawn_by
            drawing = replace(drawing, drawn_by=by, model_labelled=True, unreviewed=not is_judged)
        elif ours:
            continue  # an image's status or a breast's score
        graphics = _graphics(children)
        if is_tool:  # without the handles of a spline, where the spline itself is there
            graphics = [g for g in graphics if term(g, "GraphicType") != "MULTIPOINT"] or graphics
        for graphic in graphics:
            is_closed = _is(graphic, _REGION) or "RECTANGLE" in tracking.upper()
            find = partial(_image_of, graphic, report, images)
            yield drawing.placed(find, partial(_shape, graphic, is_closed))
        if not graphics and not drawing.unreviewed:
            in_segment = any(_code(item) in _SEGMENTS for item in children)
            reason = "it refers to a segmentation, which is read from its own file"
            reason = reason if in_segment else "it has no coordinates"
            by_model = drawing.model_labelled or is_of_model(kind)
            yield replace(drawing, reason=reason, model_labelled=by_model)


def replaced_reports(report: Dataset) -> Iterator[str]:
    """The SOP Instance UIDs of the reports that this one is a later version of."""
    for study in items(report, "PredecessorDocumentsSequence"):
        for series in items(study, "ReferencedSeriesSequence"):
            yield from referenced(series, "ReferencedSOPSequence")


def _groups(
    container: Dataset, drawing: Drawing, is_ours: bool
) -> Iterator[tuple[Dataset, Drawing]]:
    """Each measurement group or stray graphic, with its observer: the nearest one above."""
    children = items(container, "ContentSequence")
    people = [person(item, "PersonName") for item in children if _is(item, _PERSON)]
    algorithm = _text_of(children, _ALGORITHM)
    if people:
        drawing = replace(drawing, drawn_by="; ".join(filter(None, people)) or drawing.drawn_by)
    by_device = algorithm or (not people and any(_is(item, _DEVICE) for item in children))
    if by_device and (not is_ours or _is(container, _GROUP)):
        name = algorithm or _text_of(children, _DEVICE_NAME)
        drawing = replace(drawing, drawn_by=name, model_labelled=True)
    if _is(container, _GROUP):
        yield container, drawing
        return
    for item in children:
        if term(item, "ValueType") == "CONTAINER":
            yield from _groups(item, drawing, is_ours)
        elif _graphics([item]):
            yield item, drawing


def _our_codes(container: Dataset) -> set[str]:
    return {
        _code(item)
        for item in _all(items(container, "ContentSequence"))
        for name in items(item, "ConceptNameCodeSequence")
        if term(name, "CodingSchemeDesignator") == SCHEME
    }


def _graphics(content: list[Dataset]) -> list[Dataset]:
    """Each once, though a tool repeats it under every measurement."""
    found = {
        (tuple(numbers(item, "GraphicData")), *_image_uids(items(item, "ContentSequence"))): item
        for item in reversed(list(_all(content)))
        if term(item, "ValueType") in ("SCOORD", "SCOORD3D")
    }
    return list(found.values())[::-1]


def _image_of(graphic: Dataset, report: Dataset, images: ImageIndex) -> CohortImage:
    if term(graphic, "ValueType") == "SCOORD3D":
        raise UserError("it is in a patient's 3D coordinates, which a mammogram does not have")
    sources = [_followed(item, report) for item in items(graphic, "ContentSequence")]
    uids = set(_image_uids(sources))
    return images.by_uid(uids.pop() if len(uids) == 1 else None, text(report, "PatientID"))


def _shape(graphic: Dataset, is_closed: bool, _: CohortImage) -> Shape:
    points = as_points(numbers(graphic, "GraphicData"))
    graphic_type = term(graphic, "GraphicType")
    if graphic_type == "POINT" and len(points) > 1:  # OHIF's arrow: its tip, then its tail
        return Shape("line", [points[:1]])
    return dicom_graphic(graphic_type, points, is_closed=is_closed or graphic_type == "POLYGON")


def _followed(item: Dataset, report: Dataset) -> Dataset:
    """The item, or the one that it stands for by its position in the tree."""
    if position := values(item, "ReferencedContentItemIdentifier"):
        item = report
        for number in position[1:]:
            item = item.ContentSequence[number - 1]
    return item


def _image_uids(sources: list[Dataset]) -> list[str]:
    return [one for item in sources for one in referenced(item, "ReferencedSOPSequence")]


def _all(content: list[Dataset]) -> Iterator[Dataset]:
    for item in content:
        yield item
        yield from _all(items(item, "ContentSequence"))


def _code(item: Dataset, keyword: str = "ConceptNameCodeSequence") -> str:
    codes = items(item, keyword)
    return term(codes[0], "CodeValue") or term(codes[0], "LongCodeValue") if codes else ""


def _is(item: Dataset, concept: str) -> bool:
    return _code(item) == concept


def _text_of(children: list[Dataset], concept: str) -> str:
    return next((text(item, "TextValue") or "" for item in children if _is(item, concept)), "")
