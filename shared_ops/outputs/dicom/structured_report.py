"""A study's TID 1500 Measurement Report (PS3.16)."""

import numpy as np
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from shared_ops.outputs.dicom.identity import (
    MANUFACTURER,
    RESEARCH_ONLY,
    derived_uid,
    instance,
    mark_label,
    outline_of,
    printable,
)
from shared_ops.outputs.dicom.sources import can_be_referenced, reference, set_attributes
from shared_ops.outputs.dicom.studies import ReportedBreast, ReportedImage, ReportedStudy
from shared_ops.outputs.results import ModelSummary

SERIES_NUMBER = 9001  # after the images, in viewers that sort by it
SCHEME = "99MAMMOBUNDLES"
STATUS = Code("STATUS", SCHEME, "Analysis status")
ANALYSED = Code("ANALYSED", SCHEME, "Analysed")
NOT_ANALYSED = Code("NOT_ANALYSED", SCHEME, "Not analysed")
FLAGGED = Code("FLAGGED", SCHEME, "Flagged at the operating point")
PREVALENCE = Code("PREVALENCE", SCHEME, "Prevalence of cancer assumed")
MARK_SCORE = Code("SCORE_MARK", SCHEME, "Score of the mark")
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
_LATERALITIES = {"L": codes.SCT.Left, "R": codes.SCT.Right}
_BREASTS = {"L": "Left breast", "R": "Right breast"}
_CONTAINS = sr.RelationshipTypeValues.CONTAINS


def structured_report(model: ModelSummary, study: ReportedStudy) -> Dataset:
    breasts: dict[ReportedBreast, list[ReportedImage]] = {}
    for image in study.images:
        if image.breast:
            breasts.setdefault(image.breast, []).append(image)
    marks = [group for image in study.images for group in _mark_groups(model, image)]
    flagged = len(marks) + sum(breast.flagged for breast in breasts)
    headline, summary = _summary(model, study, flagged)
    identity = instance(model, "report", study)

    observer = sr.DeviceObserverIdentifyingAttributes(
        derived_uid(model, "device"), name=model.name, manufacturer_name=MANUFACTURER
    )
    content = sr.MeasurementReport(
        observation_context=sr.ObservationContext(
            observer_device_context=sr.ObserverContext(codes.DCM.Device, observer)
        ),
        procedure_reported=codes.SCT.Mammography,
        imaging_measurements=[
            *(_breast_group(model, breast, images) for breast, images in breasts.items()),
            *marks,
            *(_image_group(model, image, number) for number, image in enumerate(study.images, 1)),
        ],
    )[0]
    measurements = content.ContentSequence[-1]
    measurements.ContentSequence = sr.ContentSequence(
        [*_algorithm(model), *measurements.ContentSequence]
    )
    evaluations = sr.ContainerContentItem(QUALITATIVE_EVALUATIONS, relationship_type=_CONTAINS)
    evaluations.ContentSequence = sr.ContentSequence(
        [
            _text(codes.DCM.Conclusion, summary),
            _text(codes.DCM.Comment, f"{RESEARCH_ONLY}. Not for diagnosis or patient care."),
        ]
    )
    content.ContentSequence.append(evaluations)

    report = sr.ComprehensiveSR(
        evidence=[reference(one.source) for one in study.images if can_be_referenced(one.source)],
        content=content,
        series_number=SERIES_NUMBER,
        series_description=f"{RESEARCH_ONLY}: {model.name}, {headline}",
        is_complete=True,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name=f"{MANUFACTURER} codes")],
        **identity,
    )
    set_attributes(report, study.patient_and_study)
    return report


def _summary(model: ModelSummary, study: ReportedStudy, flagged: int) -> tuple[str, str]:
    """A few words for the series list, and a sentence. Only a whole study has "no findings"."""
    analysed, left_out = len(study.analysed), len(study.left_out)
    counts = f"Images analysed: {analysed} of {analysed + left_out}."
    if others := len(study.images) - analysed - left_out:
        counts += f" Repeats and other kinds of image, which were not analysed: {others}."
    if not analysed:
        return "not analysed", f"Not analysed. {counts} This report says nothing about the breasts."
    found = f"{'Marks' if model.kind == 'detector' else 'Breasts'} flagged"
    if missing := study.missing_views:
        named = all(image.side and image.view for image in study.analysed)
        counts += f" Standard views not analysed: {', '.join(missing) if named else len(missing)}."
    if left_out or missing:
        return (
            f"{flagged} flagged, partly analysed",
            f"Partly analysed. {found} on the analysed images: {flagged}. {counts}",
        )
    if flagged:
        return f"{flagged} flagged", f"{found}: {flagged}. {counts}"
    return "nothing flagged", f"No findings at the model's operating point. {counts}"


def _algorithm(model: ModelSummary) -> sr.AlgorithmIdentification:
    parameters = [
        f"Preset: {model.preset}",
        f"Fingerprint: {model.fingerprint}",
        f"Training: {model.trained_on}",
        f"Operating point: {model.operating_point}",
    ]
    return sr.AlgorithmIdentification(model.name, model.version, list(map(printable, parameters)))


def _breast_group(
    model: ModelSummary, breast: ReportedBreast, images: list[ReportedImage]
) -> sr.MeasurementsAndQualitativeEvaluations:
    names = CLASS_SCORES | {name: CLASS_PROBABILITIES[name] for name in breast.calibrated}
    measurements = [_number(names[name], value) for name, value in breast.probabilities]
    if breast.calibrated and model.prevalence is not None:
        measurements.append(_number(PREVALENCE, model.prevalence))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(model, "breast", images),
            _BREASTS.get(breast.side, "Breast of unknown side"),
        ),
        finding_sites=_site(breast.side),
        measurements=measurements,
        qualitative_evaluations=[
            sr.QualitativeEvaluation(FLAGGED, codes.SCT.Yes if breast.flagged else codes.SCT.No)
        ],
        source_images=[_source(image) for image in images],
    )
    group[0].ContentSequence.append(_text(codes.DCM.Comment, f"Views used: {breast.views}"))
    return group


def _mark_groups(
    model: ModelSummary, image: ReportedImage
) -> list[sr.PlanarROIMeasurementsAndQualitativeEvaluations]:
    return [
        sr.PlanarROIMeasurementsAndQualitativeEvaluations(
            tracking_identifier=sr.TrackingIdentifier(
                derived_uid(model, "mark", image.uid, mark),
                mark_label(number, image.side, image.view),
            ),
            referenced_region=sr.ImageRegion(
                sr.GraphicTypeValues.POLYLINE,
                np.array(outline_of(mark)),
                sr.SourceImageForRegion(image.source.SOPClassUID, image.uid),
            ),
            finding_type=codes.SCT.Lesion,
            finding_sites=_site(image.side),
            measurements=[_number(MARK_SCORE, mark.score)],
        )
        for number, mark in enumerate(image.marks, 1)
    ]


def _image_group(
    model: ModelSummary, image: ReportedImage, number: int
) -> sr.MeasurementsAndQualitativeEvaluations:
    status = ANALYSED if image.analysed else NOT_ANALYSED
    label = " ".join(filter(None, [f"Image {number}", image.side, image.view]))
    group = sr.MeasurementsAndQualitativeEvaluations(
        tracking_identifier=sr.TrackingIdentifier(
            derived_uid(model, "image", number, image), printable(label)
        ),
        qualitative_evaluations=[sr.QualitativeEvaluation(STATUS, status)],
        source_images=[_source(image)] if can_be_referenced(image.source) else None,
    )
    if not image.analysed or image.put_right:
        remark = f"Put right first: {image.put_right!s}"
        remark = remark if image.analysed else f"Skipped: {image.skipped_because}"
        group[0].ContentSequence.append(_text(codes.DCM.Comment, remark))
    return group


def _site(side: str) -> list[sr.FindingSite]:
    return [sr.FindingSite(codes.SCT.Breast, laterality=_LATERALITIES.get(side))]


def _source(image: ReportedImage) -> sr.SourceImageForMeasurementGroup:
    return sr.SourceImageForMeasurementGroup(image.source.SOPClassUID, image.uid)


def _number(name: Code, value: float) -> sr.Measurement:
    return sr.Measurement(name, float(value), codes.UCUM.NoUnits)


def _text(name: Code, value: str) -> sr.TextContentItem:
    return sr.TextContentItem(name, printable(value), relationship_type=_CONTAINS)
