"""A loaded model, which inference, evaluation, calibration and `load_model` all predict with."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from shared_ops import __version__
from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.records import Cohort, Skipped
from shared_ops.errors import UserError
from shared_ops.outputs.results import ModelSummary, Provenance, Results
from shared_ops.transforms.loading import Case
from shared_ops.workflow.config import Config
from shared_ops.workflow.devices import gather, rank
from shared_ops.workflow.evaluator import CaseEvaluator
from shared_ops.workflow.faults import diagnosed
from shared_ops.workflow.journal import Journal
from shared_ops.workflow.method import Answer, Method, score_all
from shared_ops.workflow.model import TrainedModel
from shared_ops.workflow.training_data import scanners

logger = logging.getLogger(__name__)

SCANNER_NAMES = {"vendor": "vendor", "model": "scanner model", "software": "software version"}


class Predictor:
    def __init__(self, config: Config) -> None:
        self.model: TrainedModel = config["model"]
        self.point = self.model.point
        if config.foreign_transforms("preprocessing") != self.model.record.own_transforms:
            raise UserError(
                "The preprocessing differs from training's, whose added transforms were "
                f"{self.model.record.own_transforms or 'none'}. Give an overlay that only adds "
                "the same to intensity#transforms."
            )
        self.source = config.canvas_source(self.model.record.settings)
        self.method: Method = config["method"]
        self.evaluator: CaseEvaluator = config["evaluator"]
        self.evaluator.members = self.model.networks(config["network_def"], self.method)
        self.job = repr((__version__, config.shipped["settings"], config.overrides()))

    @property
    def summary(self) -> ModelSummary:
        return self.model.summary(self.method)

    def predict(self, data: str | Path) -> Results:
        """Score a manifest, a folder tree or one image. Nothing is written."""
        with diagnosed():
            return self.predict_cohort(load_cohort(data, strict=False, with_lesions=False))

    def predict_cohort(self, cohort: Cohort, folder: Path | None = None) -> Results:
        cases, left_out = self.method.cases(cohort.images, with_truth=False)
        answers = self.answer(cases, folder)
        scored = score_all(self.method, answers, with_truth=False)
        return self.tabulate(cohort, answers, scored, left_out)

    def answer(
        self,
        cases: Sequence[Case],
        folder: Path | None = None,
        check: Callable[[Answer], None] = lambda _: None,
    ) -> list[Answer]:
        """Answer every case. With a `folder`, keep a journal there and carry on from it."""
        journal, done = None, {}
        if folder is not None:
            job = repr((self.job, self.model.weights_digest, self.evaluator.dtype))
            journal = Journal(folder, job, cases)
            done = gather(journal.recall() if rank() == 0 else {})[0]
        if done:
            logger.info("Carrying on: %d of %d cases are done.", len(done), len(cases))
        for answer in done.values():
            check(answer)

        def on_batch(answers: list[Answer]) -> None:
            for answer in answers:
                check(answer)
            if journal is not None and rank() == 0:
                journal.add(answers)

        places = [at for at in range(len(cases)) if at not in done]
        answers = self.evaluator.answer([cases[at] for at in places], "predicting", on_batch)
        done.update(zip(places, answers, strict=True))
        return [done[at] for at in range(len(cases))]

    def tabulate(
        self,
        cohort: Cohort,
        answers: Sequence[Answer],
        scored: Sequence[Any],
        left_out: Sequence[Skipped],
    ) -> Results:
        cases = self.method.scoring.interpret(scored, self.method.classes, self.point)
        provenance = {
            image.image: Provenance(digest, placement.corrections)
            for one in answers
            for image, digest, placement in zip(
                one.sources, one.digests, one.placements, strict=True
            )
        }
        skipped = [*cohort.skipped, *left_out, *(one for each in answers for one in each.skipped)]
        known = self.model.record.scanners
        notices = [
            f"Training and calibration never saw the {SCANNER_NAMES[name]} {', '.join(new)}. "
            "Scores and flags can shift on such images: check them, or run mammo calibrate."
            for name, values in scanners([one for case in cases for one in case.images]).items()
            if (new := [value for value in values if value not in known.get(name, ())])
        ]
        for notice in notices:
            logger.warning("%s", notice)
        return Results(
            self.summary, cases, skipped, cohort.paths, cohort.images, provenance, tuple(notices)
        )
