"""What a study's reports say in words, and the document that carries each."""

from typing import NamedTuple

from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from shared_ops.outputs.dicom.identity import MANUFACTURER, RESEARCH_ONLY, instance, printable
from shared_ops.outputs.dicom.sources import can_be_referenced, reference, set_attributes
from shared_ops.outputs.dicom.studies import ReportedBreast, ReportedImage, ReportedStudy
from shared_ops.outputs.results import Mark, ModelSummary

SCHEME = "99MAMMOBUNDLES"
MILLIMETRE = Code("mm", "UCUM", "millimeter")
NOT_FOR_DIAGNOSIS = f"{RESEARCH_ONLY}. Not for diagnosis or patient care."


class Conclusion(NamedTuple):
    outcome: str  # a few words, for a viewer's list of series
    sentences: str
    flagged: bool


def conclusion(study: ReportedStudy) -> Conclusion:
    """Only a whole study has "no findings"."""
    analysed, left_out = len(study.analysed()), len(study.left_out())
    counts = f"Images analysed: {analysed} of {analysed + left_out}."
    if others := len(study.images) - analysed - left_out:
        counts += f" Repeats and other kinds of image, which were not analysed: {others}."
    if not analysed:
        said = f"Not analysed. {counts} This report says nothing about the breasts."
        return Conclusion("not analysed", said, False)
    if missing := study.missing_views:
        named = all(image.side and image.view for image in study.analysed())
        by = " by a model" if study.models[1:] else ""
        counts += (
            f" Standard views not analysed{by}: {', '.join(missing) if named else len(missing)}."
        )

    found = {"Marks": len(study.marks)} if study.detector else {}
    if study.classifier:
        found["Breasts"] = sum(breast.flagged for breast in study.breasts)
    flagged, partly = any(found.values()), bool(left_out or missing)
    if not (flagged or partly):
        said = f"No findings at the model's operating point. {counts}"
        return Conclusion("nothing flagged", said, False)
    where = " on the analysed images" * partly
    said = " ".join(
        [*(f"{name} flagged{where}: {count}." for name, count in found.items()), counts]
    )
    outcome = f"{sum(found.values())} flagged"
    if study.models[1:]:  # a sum of marks and breasts would count nothing
        outcome = "flagged" if flagged else "0 flagged"
    if partly:
        return Conclusion(f"{outcome}, partly analysed", f"Partly analysed. {said}", flagged)
    return Conclusion(outcome, said, True)


def breast_name(breast: ReportedBreast) -> str:
    return {"L": "Left breast", "R": "Right breast"}.get(breast.side, "Breast of unknown side")


def breast_verdict(breast: ReportedBreast) -> str:
    what = "probability of cancer" if breast.calibrated else "uncalibrated score for cancer"
    flag = "flagged" if breast.flagged else "not flagged"
    return f"{breast_name(breast)}: {what} {breast.probabilities[0][1]:.3g}, {flag}"


def sizes(image: ReportedImage, mark: Mark) -> list[tuple[Code, float]]:
    """The box's width and height in millimetres, or nothing if the spacing is unknown."""
    names = codes.SCT.Width, codes.DCM.Height
    return list(zip(names, mark.size_mm(image.spacing) or (), strict=False))


def algorithm(model: ModelSummary) -> sr.AlgorithmIdentification:
    """TID 4019."""
    parameters = [
        f"Preset: {model.preset}",
        f"Fingerprint: {model.fingerprint}",
        f"Training: {model.trained_on}",
        f"Operating point: {model.operating_point}",
    ]
    return sr.AlgorithmIdentification(model.name, model.version, list(map(printable, parameters)))


def document(study: ReportedStudy, content: Dataset, series_number: int) -> Dataset:
    """A Comprehensive SR that an archive files with the study."""
    report = sr.ComprehensiveSR(
        evidence=[reference(one.source) for one in study.images if can_be_referenced(one.source)],
        content=content,
        series_number=series_number,
        is_complete=True,
        coding_schemes=[CodingSchemeIdentificationItem(SCHEME, name=f"{MANUFACTURER} codes")],
        **instance(study.models, conclusion(study).outcome, series_number, study),
    )
    set_attributes(report, study.patient_and_study)
    return report
