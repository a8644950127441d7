"""Results regrouped by DICOM study, with the headers of their source images.

The reprs of these records go into UIDs, so they hold no file name.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

from pydicom import Dataset

from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.geometry.placement import Correction
from shared_ops.outputs.dicom.sources import (
    can_be_referenced,
    is_image,
    is_other_image,
    is_unchanged,
    patient_and_study,
    read_source,
)
from shared_ops.outputs.results import BreastScore, ImageResult, Mark, Results
from shared_ops.reading.dicom_values import text
from shared_ops.reading.views import read_side, read_view

STANDARD_VIEWS = tuple(product("RL", ("CC", "MLO")))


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
    skipped_because: str = ""
    put_right: Correction = Correction.NONE
    marks: tuple[Mark, ...] = ()  # the flagged ones, the highest score first
    breast: ReportedBreast | None = None
    source: Dataset = field(default_factory=Dataset, repr=False, compare=False)

    @property
    def analysed(self) -> bool:
        return not self.skipped_because


@dataclass(frozen=True)
class ReportedStudy:
    uid: str
    patient_and_study: Mapping[str, str]
    images: tuple[ReportedImage, ...]

    @property
    def analysed(self) -> list[ReportedImage]:
        return [image for image in self.images if image.analysed]

    @property
    def left_out(self) -> list[ReportedImage]:
        """The skipped mammograms: not a volume or raw copy, nor a repeat of an analysed view."""
        views = {(image.side, image.view) for image in self.analysed if image.side and image.view}
        return [
            image
            for image in self.images
            if not (image.analysed or (image.side, image.view) in views)
            and not is_other_image(image.source)
        ]

    @property
    def missing_views(self) -> list[str]:
        """The standard views that were not analysed. An image of unknown view may be any one."""
        missing = list(STANDARD_VIEWS)
        for image in sorted(self.analysed, key=lambda one: (not one.side) + (not one.view)):
            fitting = [
                (side, view)
                for side, view in missing
                if image.side in (side, "") and image.view in (view, "")
            ]
            if fitting:
                missing.remove(fitting[0])
        return [" ".join(view) for view in missing]


@dataclass(frozen=True)
class SourceFile:
    path: Path
    outcome: ReportedImage  # without the header, which is read a study at a time
    analysed_as: CohortImage | None = None


def files_by_study(results: Results) -> tuple[dict[str, list[SourceFile]], list[SourceFile]]:
    """Group images by the UID in their header, whatever the manifest calls their study.

    Also returns the files that have no such UID. DICOM objects other than images are in neither.
    """
    studies: dict[str, list[SourceFile]] = defaultdict(list)
    homeless: list[SourceFile] = []
    for file in (*_analysed_files(results), *_skipped_files(results)):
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


def _analysed_files(results: Results) -> list[SourceFile]:
    files: dict[str, SourceFile] = {}
    for case in results.cases:
        for image in case.images:
            put_right = results.provenance_of(image).put_right
            outcome = ReportedImage(side=image.side, view=image.view, put_right=put_right)
            if isinstance(case, ImageResult):
                outcome = replace(outcome, marks=_flagged_marks(case))
            else:
                outcome = replace(outcome, breast=_reported_breast(case))
            files[image.image] = SourceFile(image.path, outcome, image)
    return list(files.values())


def _skipped_files(results: Results) -> list[SourceFile]:
    """Every file without a prediction, whether or not a reason was given."""
    reasons = {file.image: file.reason for file in results.skipped_files}
    listed = {image.image: image for image in results.listed}
    files = []
    for name in sorted(results.paths.keys() - results.images.keys()):
        outcome = ReportedImage(
            skipped_because=reasons.get(name) or "the model gave no result for it"
        )
        if name in listed:
            outcome = replace(outcome, side=listed[name].side, view=listed[name].view)
        files.append(SourceFile(results.paths[name], outcome))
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


def load_study(uid: str, files: Sequence[SourceFile]) -> ReportedStudy:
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
    return ReportedStudy(uid, patient_and_study(named), tuple(ordered))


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
