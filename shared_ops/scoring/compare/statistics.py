"""Putting one or two submissions on the same cases, and building each one's statistic."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from shared_ops.cohort.pairing import pair_views
from shared_ops.cohort.records import Breast, Cohort, CohortImage
from shared_ops.cohort.selection import annotated_images, class_names
from shared_ops.errors import UserError
from shared_ops.metrics.statistic import Statistic, combined, withheld
from shared_ops.outputs.results import patient_of
from shared_ops.scoring import cases
from shared_ops.scoring.breasts.scored import Calls
from shared_ops.scoring.breasts.statistics import call_statistic, true_classes
from shared_ops.scoring.compare.submission import (
    KIND_COLUMNS,
    Submission,
    boxes_of,
    breast_images,
    images_of,
    numbers,
    rows_of_breasts,
)
from shared_ops.scoring.marks.matching import (
    Matches,
    flagged_mark_calibration,
    image_statistic,
    lesion_statistic,
    match_marks,
)
from shared_ops.scoring.operating_point import DEFAULT_SPECIFICITY

_SPECIFICITIES = (DEFAULT_SPECIFICITY,)
_CURE = "Score both on the same cases, or name the split that they share."


@dataclass(frozen=True)
class PairedStatistics:
    statistics: list[Statistic]  # one for each submission, over the same patients
    patients: int
    notes: list[str]  # what was scored; no id, path or date


def mark_statistics(
    submissions: Sequence[Submission], cohort: Cohort, held_out: Sequence[CohortImage]
) -> PairedStatistics:
    outlined = set(annotated_images(held_out)[0])
    eligible = [image for image in held_out if image in outlined or image.label]
    marked = [images_of(each, cohort) for each in submissions]
    listed = [set(images_of(each.analysed, cohort)) for each in submissions if each.analysed]
    if listed:
        _require_same("patients", *(_patients(each & outlined) for each in listed))
        images = [image for image in eligible if all(image in each for each in listed)]
    else:
        # A table of marks does not say which images drew none, so the split has to.
        images = [image for image in eligible if image.split == "test"] or eligible
    if not images:
        raise UserError(
            f"{cohort.source} has no annotated or labelled image to score, among the patients who "
            f"neither trained nor tuned a model. {_CURE}"
        )

    names = _patients(images)
    patients = cases.Patients(names)
    what = "annotated images" if len(outlined) == len(eligible) else "annotated or labelled images"
    notes, statistics = [_coverage(what, images, eligible)], []
    for submission, owners in zip(submissions, marked, strict=True):
        own = _patients(set(owners).intersection(eligible))
        if stray := (
            _patients(outlined.intersection(owners)) - names if own else _patients(owners)
        ):
            raise UserError(
                f"{submission.path} has marks for {len(stray):,} patients, such as {min(stray)!r}, "
                f"who are not among the {len(names):,} to score. {_CURE}"
            )
        if not submission.analysed and names - own:
            notes.append(
                f"A table has no mark for {len(names - own):,} of the patients. They count as "
                "looked at and found clear."
            )
        statistics.append(_mark_statistic(submission, owners, images, patients, cohort))
    return PairedStatistics(statistics, len(patients), notes)


def _mark_statistic(
    submission: Submission,
    owners: Sequence[CohortImage],
    images: Sequence[CohortImage],
    patients: cases.Patients,
    cohort: Cohort,
) -> Statistic:
    rows = defaultdict(list)
    for row, image in enumerate(owners):
        rows[image].append(row)
    boxes, score, flagged = boxes_of(submission, owners), submission.score, submission.flagged
    own = {image: rows[image] for image in images}
    marked = [match_marks(image, boxes[at], score[at], flagged[at]) for image, at in own.items()]
    outlined = set(annotated_images(images)[0])
    matches = Matches.of([each for each in marked if each.image in outlined])
    calibration = flagged_mark_calibration(matches, patients)
    return combined(
        lesion_statistic(matches, patients, **submission.lacks),
        withheld(calibration, submission.no_probabilities or submission.no_flags),
        image_statistic(matches, patients, _SPECIFICITIES, **submission.lacks),
        cases.study_statistic(
            Matches.of(marked).studies(cohort.images), patients, _SPECIFICITIES, **submission.lacks
        ),
    )


def breast_statistics(
    submissions: Sequence[Submission], cohort: Cohort, held_out: Sequence[CohortImage]
) -> PairedStatistics:
    breasts, _ = pair_views(cohort.images, strict=True)
    first = {breast: breast_images(breast)[0] for breast in breasts}
    allowed = set(held_out)
    eligible = [breast for breast in breasts if breast.label and first[breast] in allowed]
    rows = [rows_of_breasts(each, cohort, breasts) for each in submissions]
    covered = [[first[breast] for breast in eligible if breast in each] for each in rows]
    _require_same("patients", *map(_patients, covered))
    _require_same("breasts", *({image.image for image in each} for each in covered))
    scored = [breast for breast in eligible if breast in rows[0]]
    if not scored:
        raise UserError(
            f"{cohort.source} has no label for any breast to score, among the patients who neither "
            f"trained nor tuned a model. {_CURE}"
        )

    labels = [breast.label for breast in scored]
    by_kind = "malignant" not in labels and all(
        set(KIND_COLUMNS) <= set(each.table) for each in submissions
    )
    classes = class_names("three_class" if by_kind else "binary")
    patients = cases.Patients(_patients(covered[0]))
    patient = patients.rows(map(patient_of, covered[0]))

    def statistic(submission: Submission, own: dict[Breast, list[int]]) -> Statistic:
        calls = _calls(submission, [own[breast] for breast in scored], by_kind)
        studies = cases.studies(covered[0], labels, calls.score, calls.flagged, cohort.images)
        per_study = cases.study_statistic(studies, patients, _SPECIFICITIES, **submission.lacks)
        if any(each.per_study for each in submissions):
            return per_study
        per_breast = call_statistic(
            patient,
            true_classes(labels, classes),
            calls,
            classes,
            _SPECIFICITIES,
            no_probabilities=submission.no_probabilities,
            **submission.lacks,
        )
        return combined(combined(per_breast, prefix="breast/"), per_study)

    notes = [_coverage("labelled breasts", covered[0], [first[breast] for breast in eligible])]
    if any(len(each) > 1 for own in rows for each in own.values()):
        notes.append(
            "A table scores single images. A breast takes its highest score, and any flag."
        )
    return PairedStatistics(list(map(statistic, submissions, rows)), len(patients), notes)


def _calls(submission: Submission, rows: Sequence[list[int]], by_kind: bool) -> Calls:
    best = np.array([own[submission.score[own].argmax()] for own in rows])
    score = submission.score[best]
    flagged = np.array([submission.flagged[own].any() for own in rows])
    probabilities = np.column_stack([1 - score, score])
    if by_kind:
        columns = [numbers(submission.path, submission.table, name) for name in KIND_COLUMNS]
        probabilities = np.column_stack(columns)[best]
    return Calls(score, probabilities, flagged * (1 + probabilities[:, 1:].argmax(axis=1)))


def _patients(images: Collection[CohortImage]) -> set[str]:
    return set(map(patient_of, images))


def _require_same(what: str, first: set[str], second: set[str] | None = None) -> None:
    if second is not None and first != second:
        raise UserError(
            f"The two results are not of the same {what}: {len(first - second):,} are only in the "
            f"first and {len(second - first):,} only in the second, such as "
            f"{min(first ^ second)!r}. {_CURE}"
        )


def _coverage(what: str, scored: Sequence[CohortImage], eligible: Sequence[CohortImage]) -> str:
    """Such as "Scored 150 of the 210 labelled breasts in the test split, from 140 patients"."""
    sizes = Counter(image.split for image in eligible)
    parts = [
        f"{count:,} of the {sizes[split]:,} {what}{f' in the {split} split' if split else ''}"
        for split, count in sorted(Counter(image.split for image in scored).items())
    ]
    return f"Scored {' and '.join(parts)}, from {len(_patients(scored)):,} patients."
