"""Turns an evaluator's answers into typed results, and writes them."""

from functools import partial
from typing import Any

from ignite.engine import Events

from shared_ops.cohort.tables import read_table
from shared_ops.errors import UserError
from shared_ops.files import claiming
from shared_ops.outputs.earlier import files_without_a_ledger
from shared_ops.outputs.folder import write_evaluation, write_results
from shared_ops.outputs.results import Results
from shared_ops.scoring.subgroups import check_columns
from shared_ops.workflow.config.settings import InferenceSettings
from shared_ops.workflow.engines.devices import job_processes, rank
from shared_ops.workflow.engines.engine import JobEvents
from shared_ops.workflow.engines.evaluator import CaseEvaluator
from shared_ops.workflow.runs.folder import HISTORY
from shared_ops.workflow.runs.selection import Selection


class WriteResults:
    """Puts the results of `selection` in `state.results`, and in any output_dir of `settings`."""

    job = "predict"

    def __init__(self, selection: Selection, settings: InferenceSettings) -> None:
        self.selection, self.folder = selection, settings.output_dir
        self.settings: Any = settings
        self.options = settings.model_dump(include={"report", "heat_maps", "dicom"})

    def attach(self, evaluator: CaseEvaluator) -> None:
        evaluator.add_event_handler(JobEvents.OPENING, self.open)
        evaluator.add_event_handler(JobEvents.CLOSING, self.close)

    def open(self, evaluator: CaseEvaluator) -> None:
        if not len(evaluator.stream.dataset):
            self.settings.require("dataset_dir")
        evaluator.exits.enter_context(job_processes(self.settings))
        if self.folder is None or rank():
            return
        is_source = self.folder.resolve() == self.selection.cohort.source.resolve()
        if is_source or (self.folder / "manifest.csv").exists():
            raise UserError(f"{self.folder} holds data. Give a folder of its own as output_dir.")
        names = ["predictions.csv", "skipped.csv", *["report.html"] * self.settings.report]
        names += ["detections.csv"] * (evaluator.method.kind == "detector")
        names += ["metrics.json", "evaluation.json"] * evaluator.with_truth
        names += ["embeddings.npy"] * evaluator.embeddings
        recognise = partial(files_without_a_ledger, job=self.job)
        evaluator.exits.enter_context(claiming(self.folder, self.job, names, recognise=recognise))

    def close(self, evaluator: CaseEvaluator) -> None:
        results = evaluator.state.results = self._results(evaluator)
        if self.folder is None or rank():
            return
        nothing = f"Nothing in {self.settings.dataset_dir} could be analysed"
        if not results.cases and (self.folder / "predictions.csv").exists():
            raise UserError(
                f"{nothing}, so the earlier results in {self.folder} are kept. With another "
                "output_dir, skipped.csv will say why."
            )
        write_results(self.folder, results, **self.options)
        if not results.cases:
            raise UserError(f"{nothing}. {self.folder / 'skipped.csv'} says why.")

    def _results(self, evaluator: CaseEvaluator) -> Results:
        return self.selection.results(evaluator.state.answers.values(), evaluator.state.scored)


class WriteEvaluation(WriteResults):
    """The same with the metrics, as an `Evaluation`. It stops at a picture that the model knows."""

    job = "evaluate"

    def open(self, evaluator: CaseEvaluator) -> None:
        self.settings.require("dataset_dir")
        check_columns(self.selection.images, self.settings.by)
        super().open(evaluator)
        evaluator.exits.enter_context(
            evaluator.add_event_handler(
                Events.ITERATION_COMPLETED,
                lambda: self.selection.check_leaks(evaluator.state.new_answers.values()),
            )
        )

    def close(self, evaluator: CaseEvaluator) -> None:
        selection, model = self.selection, self.selection.model
        selection.check(evaluator.state.answers.values())
        if rank():
            return
        evaluation = evaluator.state.results = evaluator.method.scoring.evaluate(
            *(evaluator.state.scored, self._results(evaluator), model.point),
            split=selection.split,
            split_note=selection.note,
            cohort=selection.images,
            **self.settings.model_dump(include={"by", "resamples", "seed"}),
        )
        if self.folder is not None:
            path = model.folders[0] / HISTORY
            history = read_table(path) if path.exists() else None
            write_evaluation(self.folder, evaluation, history=history, **self.options)
