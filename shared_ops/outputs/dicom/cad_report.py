"""A study's Mammography CAD SR (PS3.16 TID 4000), which mammography workstations draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from highdicom import sr
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code
from pydicom.uid import MammographyCADSRStorage

from shared_ops.outputs.dicom.conclusion import (
    MILLIMETRE,
    NOT_FOR_DIAGNOSIS,
    algorithm,
    breast_verdict,
    conclusion,
    document,
    sizes,
)
from shared_ops.outputs.dicom.identity import mark_label, mark_uid, outline_of, printable
from shared_ops.outputs.dicom.sources import can_be_referenced
from shared_ops.outputs.dicom.studies import ReportedImage, ReportedStudy
from shared_ops.outputs.results import Mark, ModelSummary

SERIES_NUMBER = 9003
DCM, SCT = codes.DCM, codes.SCT
_MASS = SCT.MammographyBreastDensity  # CID 6014's word for a mass that is seen in one view
_PERCENT = Code("%", "UCUM", "Percent")
# pydicom's spelling of these two has an invisible character after the stroke.
_IMPRESSION = Code("111034", "DCM", "Individual Impression/Recommendation")
_ANALYSIS = Code("111234", "DCM", "Overall Impression / Recommendation Analysis")
_SIDES = {"L": SCT.LeftBreast, "R": SCT.RightBreast}
_VIEWS = {"CC": SCT.CranioCaudal, "MLO": SCT.MedioLateralObliqueProjection}
_LIBRARY = (1, 2)  # its place in the tree: the root's second child
_CONTAINS, _MODIFIER, _PROPERTY = "CONTAINS", "HAS CONCEPT MOD", "HAS PROPERTIES"
_INFERRED, _ACQUISITION, _OBSERVATION = "INFERRED FROM", "HAS ACQ CONTEXT", "HAS OBS CONTEXT"

Places = Mapping[str, int]  # of the images in the library, by SOP Instance UID


def cad_report(detector: ModelSummary, study: ReportedStudy) -> Dataset:
    images = [image for image in study.images if can_be_referenced(image.source)]
    places = {image.uid: at for at, image in enumerate(images, 1)}
    root = sr.ContainerContentItem(DCM.MammographyCADReport, False, template_id="4000")
    language = sr.LanguageOfContentItemAndDescendants(sr.templates.DEFAULT_LANGUAGE)
    library: Any = _container(DCM.ImageLibrary, _CONTAINS, *map(_library_entry, images))
    root.ContentSequence = sr.ContentSequence([*language, library])
    report = document(study, root, SERIES_NUMBER)
    # highdicom knows neither this class nor items that refer to others, so they come after it.
    report.SOPClassUID = report.file_meta.MediaStorageSOPClassUID = MammographyCADSRStorage
    del report.CodingSchemeIdentificationSequence
    for entry in report.ContentSequence[-1].ContentSequence:
        del entry.ConceptNameCodeSequence  # which highdicom demands, and TID 4020 does not have
    return _with(
        report,
        *report.ContentSequence,
        _overall_impression(detector, study, places),
        _performed(DCM.SummaryOfDetections, detector, study, places),
        _performed(DCM.SummaryOfAnalyses, study.classifier, study, places),
    )


def _library_entry(image: ReportedImage) -> Dataset:
    """TID 4020. A workstation turns the marks with the image by its orientation."""
    entry = sr.ImageContentItem(
        SCT.Source, image.source.SOPClassUID, image.uid, relationship_type=_CONTAINS
    )
    context: list[Dataset] = []
    if side := _SIDES.get(image.side):
        context.append(sr.CodeContentItem(DCM.ImageLaterality, side, _ACQUISITION))
    if view := _VIEWS.get(image.view):
        context.append(sr.CodeContentItem(DCM.ImageView, view, _ACQUISITION))
    orientation = image.source.get("PatientOrientation") if image.analysed else None
    if orientation and not isinstance(orientation, str) and all(orientation):
        names = (DCM.PatientOrientationRow, DCM.PatientOrientationColumn)
        for name, way in zip(names, orientation, strict=False):
            context.append(sr.TextContentItem(name, printable(way), _ACQUISITION))
    if image.spacing:
        names = (DCM.HorizontalPixelSpacing, DCM.VerticalPixelSpacing)
        for name, mm in zip(names, image.spacing[::-1], strict=True):
            context.append(_number(name, mm, MILLIMETRE, _ACQUISITION))
    return _with(entry, *context) if context else entry


def _overall_impression(detector: ModelSummary, study: ReportedStudy, places: Places) -> Dataset:
    """TID 4001. A flagged breast counts as a finding, though it has no mark to draw."""
    said = conclusion(study)
    if not study.analysed():
        summary = DCM.NoAlgorithmsSucceededWithoutFindings
    elif any(_failed(model, study) for model in study.models):
        summary = (
            DCM.NotAllAlgorithmsSucceededWithFindings
            if said.flagged
            else DCM.NotAllAlgorithmsSucceededWithoutFindings
        )
    elif said.flagged:
        summary = DCM.AllAlgorithmsSucceededWithFindings
    else:
        summary = DCM.AllAlgorithmsSucceededWithoutFindings
    sentences = [
        said.sentences,
        *(f"{breast_verdict(breast)}." for breast in study.breasts),
        *(model.cannot_find for model in study.models),
        NOT_FOR_DIAGNOSIS,
    ]
    return _with(
        sr.CodeContentItem(DCM.CADProcessingAndFindingsSummary, summary, _CONTAINS),
        sr.TextContentItem(DCM.ImpressionDescription, printable(" ".join(sentences)), _PROPERTY),
        *_algorithm(detector),
        *(_individual_impression(detector, *mark, places) for mark in study.marks),
    )


def _individual_impression(
    model: ModelSummary, image: ReportedImage, number: int, mark: Mark, places: Places
) -> Dataset:
    """TID 4003, with one TID 4006 Single Image Finding."""

    def geometry(name: Code, kind: str, points: Sequence[Sequence[float]]) -> Dataset:
        item = sr.ScoordContentItem(name, kind, np.array(points), relationship_type=_PROPERTY)
        return _with(item, _reference("SELECTED FROM", places[image.uid]))

    left, top, right, bottom = mark.box
    required = DCM.PresentationRequiredRenderingDeviceIsExpectedToPresent
    intent = sr.CodeContentItem(DCM.RenderingIntent, required, _MODIFIER)
    label, uid = mark_label(number, image.side, image.view), mark_uid(model, image.uid, mark)
    finding = _with(
        sr.CodeContentItem(DCM.SingleImageFinding, _MASS, _CONTAINS),
        intent,
        sr.TextContentItem(DCM.TrackingIdentifier, label, _OBSERVATION),
        sr.UIDRefContentItem(DCM.TrackingUniqueIdentifier, uid, _OBSERVATION),
        *_algorithm(model),
        _number(DCM.CertaintyOfFinding, round(100 * mark.score, 6), _PERCENT, _PROPERTY),
        geometry(DCM.Center, "POINT", [((left + right) / 2, (top + bottom) / 2)]),
        geometry(DCM.Outline, "POLYLINE", outline_of(mark)),
        *(_number(*size, MILLIMETRE, _PROPERTY) for size in sizes(image, mark)),
    )
    return _container(_IMPRESSION, _INFERRED, intent, finding)


def _performed(
    summary: Code, model: ModelSummary | None, study: ReportedStudy, places: Places
) -> Dataset:
    """TID 4015 for a detector, or TID 4016 for a classifier: where it succeeded and failed."""
    if model is None:
        return sr.CodeContentItem(summary, DCM.NotAttempted, _CONTAINS)
    if model.kind == "detector":
        headings = DCM.SuccessfulDetections, DCM.FailedDetections
        task = DCM.DetectionPerformed, _MASS
    else:
        headings = DCM.SuccessfulAnalyses, DCM.FailedAnalyses
        task = DCM.AnalysisPerformed, _ANALYSIS
    analysed = study.analysed(model)
    failed = [image for image in _failed(model, study) if image.uid in places]
    outcomes = []
    for heading, images in zip(headings, (analysed, failed), strict=True):
        if references := [_reference(_PROPERTY, places[image.uid]) for image in images]:
            attempt = _with(sr.CodeContentItem(*task, _CONTAINS), *_algorithm(model), *references)
            outcomes.append(_container(heading, _INFERRED, attempt))
    status = DCM.Failed if not analysed else DCM.PartiallySucceeded if failed else DCM.Succeeded
    return _with(sr.CodeContentItem(summary, status, _CONTAINS), *outcomes)


def _failed(model: ModelSummary, study: ReportedStudy) -> Sequence[ReportedImage]:
    return study.left_out(model) if study.analysed(model) else study.images


def _algorithm(model: ModelSummary) -> list[Dataset]:
    items = list(algorithm(model))
    for item in items:
        item.RelationshipType = _PROPERTY
    return items


def _reference(relationship: str, place: int) -> Dataset:
    item = Dataset()
    item.RelationshipType = relationship
    item.ReferencedContentItemIdentifier = [*_LIBRARY, place]
    return item


def _number(name: Code, value: float, unit: Code, relationship: str) -> Dataset:
    return sr.NumContentItem(name, float(value), unit, relationship_type=relationship)


def _container(name: Code, relationship: str, *children: Dataset) -> Dataset:
    return _with(sr.ContainerContentItem(name, False, relationship_type=relationship), *children)


def _with(parent: Dataset, *children: Dataset) -> Dataset:
    parent.add_new("ContentSequence", "SQ", list(children))
    return parent
