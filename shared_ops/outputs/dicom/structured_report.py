"""A study's TID 1500 Measurement Report (PS3.16), laid out so that OHIF shows all of it.

OHIF 3.12 draws a report titled "Imaging Measurement Report" over the images, and stays black if
any group lacks coordinates. It prints any other report as text. So a report with marks gives the
other groups a caption's place on their image, and one without marks has another title.
"""

from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from shared_ops.outputs.coco import UNREVIEWED
from shared_ops.outputs.dicom.conclusion import (
    MILLIMETRE,
    NOT_FOR_DIAGNOSIS,
    SCHEME,
    algorithm,
    breast_name,
    breast_verdict,
    conclusion,
    document,
    sizes,
)
from shared_ops.outputs.dicom.identity import (
    MANUFACTURER,
    RESEARCH_ONLY,
    derived_uid,
    mark_label,
    mark_uid,
    outline_of,
    printable,
)
from shared_ops.outputs.dicom.sources import can_be_referenced
from shared_ops.outputs.dicom.studies import ReportedBreast, ReportedImage, ReportedStudy
from shared_ops.outputs.results import Mark, ModelSummary

SERIES_NUMBER = 9001  # after the images, in viewers that sort by it
STATUS = Code("STATUS", SCHEME, "Analysis status")
ANALYSED = Code("ANALYSED", SCHEME, "Analysed")
NOT_ANALYSED = Code("NOT_ANALYSED", SCHEME, "Not analysed")
FLAGGED = Code("FLAGGED", SCHEME, "Flagged at the operating point")
PREVALENCE = Code("PREVALENCE", SCHEME, "Prevalence of cancer assumed")
MARK_SCORE = Code("SCORE_MARK", SCHEME, "Score of the mark")
MARK_COUNT = Code("MARKS", SCHEME, "Marks flagged")
SEARCHES = Code("SEARCHES", SCHEME, "Searches for marks")
CAPTION = Code("CAPTION", SCHEME, "Place of the caption")
CLASS_PROBABILITIES = {
    "malignant": codes.DCM.ProbabilityOfCancer,
    "dcis": Code("P_DCIS", SCHEME, "Probability of DCIS"),
    "invasive": Code("P_INVASIVE", SCHEME, "Probability of invasive cancer"),
}
CLASS_SCORES = {
    "malignant": Code("SCORE_CANCER", SCHEME, "Score for cancer, uncalibrated"),
    "dcis": Code("SCORE_DCIS", SCHEME, "Score for DCIS, uncalibrated"),
    "invasive": Code("SCORE_INVASIVE", SCHEME, "Score for invasive cancer, uncalibrated"),
}
QUALITATIVE_EVALUATIONS = Code("C0034375", "UMLS", "Qualitative Evaluations")
# OHIF prints a unit's code, and would make "0.96 1" of a number without one.
_ZERO_TO_ONE = Code("{0:1}", "UCUM", "range: 0:1")
_COUNT = Code("{count}", "UCUM", "count")
_FIRST_CAPTION, _LAST_CAPTION, _CAPTION_HEIGHT = 0.0, 0.85, 0.11  # shares of the image's height
_LATERALITIES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
_CONTAINS = sr.RelationshipTypeValues.CONTAINS

Place = list[sr.CoordinatesForMeasurement] | None


def structured_report(study: ReportedStudy) -> Dataset:
    first, last = study.models[0], study.models[-1]
    groups: list[Any] = [_mark_group(first, *mark) for mark in study.marks]
    for at, (breast, images) in enumerate(study.breasts.items()):
        place = _caption(study, None, _LAST_CAPTION - at * _CAPTION_HEIGHT % _LAST_CAPTION)
        groups.append(_breast_group(last, breast, images, place))
    groups += [_image_group(study, image, at) for at, image in enumerate(study.images, 1)]

    names = " + ".join(model.name for model in study.models)
    observer = sr.DeviceObserverIdentifyingAttributes(
        derived_uid(first, "device", last), name=names, manufacturer_name=MANUFACTURER
    )
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, observer)
        ),
        procedure_reported=codes.SCT.ImagingProcedure,  # CID 100 has no mammography
        imaging_measurements=groups,
        title=None if study.marks else codes.DCM.OncologyMeasurementReport,
    )[0]
    measurements = content.ContentSequence[-1]
    measurements.ContentSequence = sr.ContentSequence(
        [*algorithm(first), *measurements.ContentSequence]
    )
    remarks = [NOT_FOR_DIAGNOSIS, *(model.cannot_find for model in study.models)]
    evaluations = sr.ContainerContentItem(QUALITATIVE_EVALUATIONS, relationship_type=_CONTAINS)
    evaluations.ContentSequence = sr.ContentSequence(
        [_text(codes.DCM.Conclusion, conclusion(study).sentences), *map(_comment, remarks)]
    )
    content.ContentSequence.append(evaluations)
    for element in content.iterall():
        if element.keyword == "ContinuityOfContent":
            element.value = "SEPARATE"  # or OHIF runs the values together, without their names
    return document(study, content, SERIES_NUMBER)


def _mark_group(
    model: ModelSummary, image: ReportedImage, number: int, mark: Mark
) -> sr.PlanarROIMeasurementsAndQualitativeEvaluations:
    outline = (sr.GraphicTypeValues.POLYLINE, np.array(outline_of(mark)), _region_source(image))
    measurements = [_score(MARK_SCORE, mark.score)]
    measurements += [sr.Measurement(*size, MILLIMETRE) for size in sizes(image, mark)]
    group = sr.PlanarROIMeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            mark_uid(model, image.uid, mark), mark_label(number, image.side, image.view)
        ),
        referenced_region=sr.ImageRegion(*outline),
        finding_type=codes.SCT.Lesion,
        finding_sites=_site(image.side),
        measurements=measurements,
    )
    # To make a box editable, OHIF seeks it under the first number, and labels it with the comment.
    score = next(item for item in group[0].ContentSequence if item.name == MARK_SCORE)
    score.ContentSequence = [sr.CoordinatesForMeasurement(*outline)]
    group[0].ContentSequence.append(_comment(f"{UNREVIEWED}, score {mark.score:.2g}"))
    return group


def _breast_group(
    model: ModelSummary, breast: ReportedBreast, images: list[ReportedImage], caption: Place
) -> sr.MeasurementsAndQualitativeEvaluations:
    names = CLASS_SCORES | {name: CLASS_PROBABILITIES[name] for name in breast.calibrated}
    (cancer, score), *kinds = breast.probabilities
    measurements = [_score(names[cancer], score, caption)]
    measurements += [_score(names[name], value) for name, value in kinds]
    if breast.calibrated and model.prevalence is not None:
        measurements.append(_score(PREVALENCE, model.prevalence))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(model, "breast", images), breast_name(breast)
        ),
        algorithm_id=algorithm(model),
        finding_sites=_site(breast.side),
        measurements=measurements,
        qualitative_evaluations=[
            sr.QualitativeEvaluation(FLAGGED, codes.SCT.Yes if breast.flagged else codes.SCT.No)
        ],
        source_images=[_source(image) for image in images],
    )
    remarks = [breast_verdict(breast), f"Views used: {breast.views}"]
    group[0].ContentSequence.extend(map(_comment, remarks))
    return group


def _image_group(
    study: ReportedStudy, image: ReportedImage, number: int
) -> sr.MeasurementsAndQualitativeEvaluations:
    label = " ".join(filter(None, [f"Image {number}", image.side, image.view]))
    remarks = [f"Skipped: {image.skipped_because}"] if image.skipped_because else []
    remarks += [f"Put right first: {image.put_right!s}"] if image.put_right else []
    measurements = None
    if caption := _caption(study, image, _FIRST_CAPTION):  # only a number can have coordinates
        searched = "detector" in image.analysed_by
        name = MARK_COUNT if searched else SEARCHES
        measurements = [
            sr.Measurement(name, len(image.marks), _COUNT, referenced_coordinates=caption)
        ]
        if searched:  # a line each, which OHIF ends with a colon
            remarks.append(f"{RESEARCH_ONLY}. This study: {conclusion(study).outcome}")
            remarks += study.models[0].cannot_find.rstrip(".").split(": ")
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(study.models[0], "image", number, image), printable(label)
        ),
        measurements=measurements,
        qualitative_evaluations=[
            sr.QualitativeEvaluation(STATUS, ANALYSED if image.analysed else NOT_ANALYSED)
        ],
        source_images=[_source(image)] if can_be_referenced(image.source) else None,
    )
    group[0].ContentSequence.extend(map(_comment, remarks))
    return group


def _caption(study: ReportedStudy, image: ReportedImage | None, down: float) -> Place:
    """On the left edge of the image, or else of the one with the top mark, which OHIF shows first.

    It is a line of no length: a point would be drawn as an arrow.
    """
    if not study.marks:
        return None
    if image and not (can_be_referenced(image.source) and image.source.get("Rows")):
        image, down = None, down + _CAPTION_HEIGHT
    image = image or study.marks[0][0]
    points = np.array([(0.0, down * image.source.Rows)] * 2)
    kind = sr.GraphicTypeValues.POLYLINE
    return [sr.CoordinatesForMeasurement(kind, points, _region_source(image), CAPTION)]


def _site(side: str) -> list[sr.FindingSite]:
    return [sr.FindingSite(codes.SCT.Breast, laterality=_LATERALITIES.get(side))]


def _source(image: ReportedImage) -> sr.SourceImageForMeasurementGroup:
    return sr.SourceImageForMeasurementGroup(image.source.SOPClassUID, image.uid)


def _region_source(image: ReportedImage) -> sr.SourceImageForRegion:
    return sr.SourceImageForRegion(image.source.SOPClassUID, image.uid)


def _score(name: Code, value: float, place: Place = None) -> sr.Measurement:
    return sr.Measurement(name, float(value), _ZERO_TO_ONE, referenced_coordinates=place)


def _comment(value: str) -> sr.TextContentItem:
    return _text(codes.DCM.Comment, value)


def _text(name: Code, value: str) -> sr.TextContentItem:
    return sr.TextContentItem(name, printable(value), relationship_type=_CONTAINS)
