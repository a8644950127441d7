"""The evaluation job: predictions on held-out patients, set against the truth."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.records import Cohort, CohortImage, Skipped
from shared_ops.cohort.splits import with_listed_splits
from shared_ops.cohort.tables import read_table
from shared_ops.errors import UserError, refuse_files
from shared_ops.outputs.folder import write_evaluation
from shared_ops.scoring.operating_point import Rule
from shared_ops.scoring.subgroups import check_columns
from shared_ops.workflow.config import Config
from shared_ops.workflow.devices import job_processes, rank
from shared_ops.workflow.inference import data_and_output, remove_stale, writing_results
from shared_ops.workflow.leaks import LeakGuard, with_stored_splits
from shared_ops.workflow.method import Answer, cases_to_score, score_all
from shared_ops.workflow.predictor import Predictor
from shared_ops.workflow.run_folder import HISTORY, read_splits
from shared_ops.workflow.settings import EvaluationSettings

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """The cases of a cohort that a model may be measured on."""

    cohort: Cohort
    images: Sequence[CohortImage]
    note: str
    guard: LeakGuard
    split: str


def evaluate(config: Config) -> None:
    settings: EvaluationSettings = config.settings
    _, folder = data_and_output(settings)
    with job_processes(settings):
        predictor = Predictor(config)
        method = predictor.method
        selection = select(predictor, settings)
        check_columns(selection.images, settings.by)
        with writing_results(folder):
            answers, scored, left_out = score(predictor, selection, folder)
            if rank():
                return
            results = predictor.tabulate(selection.cohort, answers, scored, left_out)
            options = {"by": settings.by, "resamples": settings.resamples, "seed": settings.seed}
            evaluation = method.scoring.evaluate(
                *(scored, results, predictor.point),
                split=selection.split,
                split_note=selection.note,
                cohort=selection.images,
                **options,
            )
            remove_stale(folder)
            history = predictor.model.folders[0] / HISTORY
            asked = {name: getattr(settings, name) for name in ("report", "heat_maps", "dicom")}
            write_evaluation(
                folder,
                evaluation,
                history=read_table(history) if history.exists() else None,
                **asked,
            )


def select(predictor: Predictor, settings: EvaluationSettings, default: str = "test") -> Selection:
    """By the manifest's splits; else by the run's, on its own cohort; else every row."""
    cohort = load_cohort(settings.require("dataset_dir"), strict=True)
    images, origin = with_listed_splits(cohort.images, settings.splits), "the manifest"
    if settings.splits is not None:
        origin = "the given table"
    else:
        stored = read_splits(predictor.model.folders[0])
        images = with_stored_splits(images, stored, predictor.source)
    has_splits = any(image.split for image in images)
    split = settings.split or (default if has_splits else "all")
    if split == "all":
        note = "Every row of the manifest was used."
    else:
        if settings.splits is None and not any(one.split == split for one in cohort.images):
            origin = "the run's own cohort"
        note = f"The {split} split of {origin} was used."
        if unsplit := sum(not image.split for image in images):
            note += f" {unsplit} rows are in no split, and were left out."
        images = [image for image in images if image.split == split]
    if not images:
        raise UserError(
            f"{cohort.source} has no {split} split. Name another, give --split all, or give the "
            "splits that training drew as --splits RUN/splits.csv."
        )
    logger.info("%s", note)

    # Asking for a split by name waives that use alone: tuning does not excuse training.
    seen = [row for row in predictor.model.seen() if row.split != split]
    guard = LeakGuard(
        [] if split == "train" else seen,
        "Use other patients, or ask for that split by name with --split. A packed bundle needs "
        "its run's --splits RUN/splits.csv.",
        other_site=settings.other_site,
    )
    guard.check_patients(images)
    return Selection(cohort, images, note, guard, split)


def score(
    predictor: Predictor, selection: Selection, folder: Path | None = None, rule: Rule | None = None
) -> tuple[list[Answer], list[Any], list[Skipped]]:
    """The answers, their records for `scoring`, and the images that could not be scored."""
    cases, left_out = cases_to_score(predictor.method, selection.images, rule)
    if not cases:
        raise UserError(
            f"No image of {selection.cohort.source} can be scored. "
            f"For {left_out[0].image}: {left_out[0].reason}."
        )
    answers = predictor.answer(
        cases, folder, lambda one: selection.guard.check_pictures(one.sources, one.digests)
    )
    lacking = [one for one in answers if len(one.sources) < len(one.case.views)]
    refuse_files(file for one in lacking for file in one.skipped)
    return answers, score_all(predictor.method, answers, with_truth=True), left_out
