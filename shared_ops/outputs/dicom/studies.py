"""Results regrouped by DICOM study, with the headers of their source images.

The reprs of these records go into UIDs, so they hold no file name.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom import Dataset

from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.geometry.placement import Correction
from shared_ops.outputs.combined import CombinedResults
from shared_ops.outputs.dicom.sources import (
    can_be_referenced,
    is_image,
    is_other_image,
    is_unchanged,
    patient_and_study,
    read_source,
)
from shared_ops.outputs.results import BreastScore, ImageResult, Kind, Mark, ModelSummary
from shared_ops.outputs.studies import missing_views
from shared_ops.reading.dicom_values import text
from shared_ops.reading.views import read_side, read_view


@dataclass(frozen=True)
class ReportedBreast:
    side: str
    views: str
    probabilities: tuple[tuple[str, float], ...]  # malignant first, then its kinds, if any
    calibrated: tuple[str, ...]  # those of them that are true probabilities
    flagged: bool
    image_uids: tuple[str | None, ...]  # tell apart two breasts with the same scores


@dataclass(frozen=True)
class ReportedImage:
    """What became of one image."""

    uid: str = ""
    side: str = ""
    view: str = ""
    spacing: tuple[float, float] | None = None
    analysed_by: tuple[Kind, ...] = ()
    skipped_because: str = ""  # by one model, or by all
    put_right: Correction = Correction.NONE
    marks: tuple[Mark, ...] = ()  # the flagged ones, the highest score first
    breast: ReportedBreast | None = None
    source: Dataset = field(default_factory=Dataset, repr=False, compare=False)

    @property
    def analysed(self) -> bool:
        return bool(self.analysed_by)


@dataclass(frozen=True)
class ReportedStudy:
    uid: str
    patient_and_study: Mapping[str, str]
    models: tuple[ModelSummary, ...]  # a detector's first
    images: tuple[ReportedImage, ...]

    @property
    def detector(self) -> ModelSummary | None:
        return self.models[0] if self.models[0].kind == "detector" else None

    @property
    def classifier(self) -> ModelSummary | None:
        return self.models[-1] if self.models[-1].kind == "classifier" else None

    @property
    def marks(self) -> list[tuple[ReportedImage, int, Mark]]:
        """Each with its number on its image, the highest score first."""
        marks = [(image, *one) for image in self.images for one in enumerate(image.marks, 1)]
        return sorted(marks, key=lambda one: -one[2].score)

    @property
    def breasts(self) -> dict[ReportedBreast, list[ReportedImage]]:
        breasts = defaultdict(list)
        for image in self.images:
            if image.breast:
                breasts[image.breast].append(image)
        return dict(breasts)

    @property
    def missing_views(self) -> list[str]:
        """The standard views that a model did not analyse."""
        views = ([(one.side, one.view) for one in self.analysed(model)] for model in self.models)
        return list(dict.fromkeys(view for own in views for view in missing_views(own)))

    def analysed(self, model: ModelSummary | None = None) -> list[ReportedImage]:
        """By this model, or by any."""
        return [
            image
            for image in self.images
            if (model.kind in image.analysed_by if model else image.analysed)
        ]

    def left_out(self, model: ModelSummary | None = None) -> list[ReportedImage]:
        """The skipped mammograms: not a volume or raw copy, nor a repeat of an analysed view."""
        analysed = self.analysed(model)
        views = {(image.side, image.view) for image in analysed if image.side and image.view}
        return [
            image
            for image in self.images
            if not (image in analysed or (image.side, image.view) in views)
            and not is_other_image(image.source)
        ]


@dataclass(frozen=True)
class SourceFile:
    path: Path
    outcome: ReportedImage  # without the header, which is read a study at a time
    analysed_as: CohortImage | None = None


def files_by_study(
    results: CombinedResults,
) -> tuple[dict[str, list[SourceFile]], list[SourceFile]]:
    """Group images by the UID in their header, whatever the manifest calls their study.

    Also returns the files that have no such UID. DICOM objects other than images are in neither.
    """
    studies: dict[str, list[SourceFile]] = defaultdict(list)
    homeless: list[SourceFile] = []
    reasons = dict(results.skipped_files)
    for file in (*_analysed_files(results, reasons), *_skipped_files(results, reasons)):
        if file.analysed_as:
            uid = file.analysed_as.header.study_id
        elif (source := read_source(file.path)) is None:
            uid = None
        elif is_image(source):
            uid = text(source, "StudyInstanceUID")
        else:
            continue
        (studies[uid] if uid else homeless).append(file)
    return dict(studies), homeless


def _analysed_files(results: CombinedResults, reasons: Mapping[str, str]) -> list[SourceFile]:
    outcomes = {
        name: ReportedImage(
            side=image.side,
            view=image.view,
            spacing=image.header.spacing,
            analysed_by=tuple(part.model.kind for part in results.parts if name in part.images),
            skipped_because=reasons.get(name, ""),
            put_right=results.provenance_of(image).put_right,
        )
        for name, image in results.images.items()
    }
    for case in results.cases:
        for name in (image.image for image in case.images):
            if isinstance(case, ImageResult):
                outcomes[name] = replace(outcomes[name], marks=_flagged_marks(case))
            else:
                outcomes[name] = replace(outcomes[name], breast=_reported_breast(case))
    return [SourceFile(image.path, outcomes[name], image) for name, image in results.images.items()]


def _skipped_files(results: CombinedResults, reasons: Mapping[str, str]) -> list[SourceFile]:
    """Every file without a prediction, whether or not a reason was given."""
    paths = results.parts[0].paths
    listed = {image.image: image for image in results.parts[0].listed}
    files = []
    for name in sorted(paths.keys() - results.images.keys()):
        outcome = ReportedImage(
            skipped_because=reasons.get(name) or "the model gave no result for it"
        )
        if name in listed:
            outcome = replace(outcome, side=listed[name].side, view=listed[name].view)
        files.append(SourceFile(paths[name], outcome))
    return files


def _flagged_marks(result: ImageResult) -> tuple[Mark, ...]:
    marks = [replace(mark, score=_rounded(mark.score)) for mark in result.marks if mark.flagged]
    return tuple(sorted(marks, key=lambda mark: (mark.score, mark.box), reverse=True))


def _reported_breast(breast: BreastScore) -> ReportedBreast:
    scores = {"malignant": breast.score, **breast.kinds}
    calibrated = ("malignant",) if breast.calibration.kinds_raw else tuple(scores)
    return ReportedBreast(
        breast.images[0].side,
        "+".join(image.view or "unknown" for image in breast.images),
        tuple((name, _rounded(score)) for name, score in scores.items()),
        calibrated if breast.calibration.calibrated else (),
        breast.flagged,
        tuple(image.header.instance_uid for image in breast.images),
    )


def _rounded(score: float) -> float:
    """Four significant digits, so that noise in a float's last bits seldom makes new UIDs."""
    return float(f"{score:.4g}")


def load_study(
    uid: str, files: Sequence[SourceFile], models: Sequence[ModelSummary]
) -> ReportedStudy:
    """Read the headers of a study's images. Refuses one whose results could be misfiled."""
    images: dict[str, ReportedImage] = {}
    # Analysed files come first: a skipped file with the same UID is a copy, and is not listed.
    for file in files:
        image = _with_header(uid, file)
        if images.setdefault(image.uid or str(file.path), image) != image and image.analysed:
            raise UserError(
                f"{file.path} shares its SOP Instance UID with another image, whose results "
                "differ. Give each image a UID of its own."
            )
    ordered = sorted(
        images.values(), key=lambda one: (not one.analysed, one.side, one.view, one.uid)
    )
    sources = [image.source for image in ordered if can_be_referenced(image.source)]
    if not sources:
        raise UserError("Its images lack series, class or instance UIDs. Export them again.")
    if len({text(source, "PatientID") for source in sources} - {None}) > 1:
        raise UserError(
            "Its images have different Patient IDs. Give each patient her own study UID."
        )
    named = next((source for source in sources if text(source, "PatientID")), sources[0])
    return ReportedStudy(uid, patient_and_study(named), tuple(models), tuple(ordered))


def _with_header(study_uid: str, file: SourceFile) -> ReportedImage:
    source = read_source(file.path)
    if (
        source is None
        or text(source, "StudyInstanceUID") != study_uid
        or (file.analysed_as and not is_unchanged(file.analysed_as))
    ):
        raise UserError(f"{file.path} has changed or gone since it was read. Predict again.")
    image = replace(file.outcome, uid=text(source, "SOPInstanceUID") or "", source=source)
    if not image.analysed:
        with suppress(Exception):  # a damaged image is listed all the same
            side, view = read_side(source) or "", read_view(source).name or ""
            image = replace(image, side=image.side or side, view=image.view or view)
    elif not can_be_referenced(source):
        raise UserError(f"{file.path} lacks a series, class or instance UID. Export it again.")
    return image
