"""Loaded models, which predict on whatever they are given."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from shared_ops.cohort.records import Cohort
from shared_ops.errors import UserError
from shared_ops.faults import diagnosed
from shared_ops.outputs.combined import combine
from shared_ops.outputs.results import ModelSummary, Results, study_of
from shared_ops.transforms.inputs import Images, as_cohort
from shared_ops.transforms.sharing import decoded_in_turn
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.engines.devices import decoding_threads, rank
from shared_ops.workflow.engines.engine import progress_bar
from shared_ops.workflow.engines.evaluator import CaseEvaluator
from shared_ops.workflow.handlers.journal import Journal
from shared_ops.workflow.runs.selection import all_of


class Predictor:
    """One model, or a detector and a classifier, from their inference `configs`."""

    def __init__(self, *configs: Config) -> None:
        self.configs, self.settings = configs, configs[0].settings
        if any(one[part] for one in configs for part in ("handlers", "postprocessing")):
            raise UserError(
                "A loaded model, or two at once, would pass over handlers and postprocessing. Give "
                "them to `predict`, with one kind of model and a folder or a manifest."
            )
        self.evaluator: CaseEvaluator
        self.evaluator, *_ = (config["evaluator"] for config in configs)  # which loads the weights
        self.summaries = [config["model"].summary(config["method"]) for config in configs]
        self.summary: ModelSummary = self.summaries[0]

    def predict(self, images: Images, *, embeddings: bool = False) -> Any:
        """Score a folder, a manifest as a file or a DataFrame, or one or several images: paths,
        pydicom data sets or Mammograms. `embeddings` adds each case's features.

        Gives `Results`, or two models' `CombinedResults`, and writes them to any output_dir.
        """
        destination = None if rank() else self.settings.destination
        with diagnosed(), ExitStack() as held:
            cohort = as_cohort(images)
            if destination:
                kinds = [summary.kind for summary in self.summaries]
                held.enter_context(destination.claimed("predict", kinds, cohort.source))
            shares = [_Share(config, cohort, embeddings) for config in self.configs]
            self._answer(shares)
            results = combine(*map(_Share.results, shares)) if shares[1:] else shares[0].results()
            if destination:
                destination.write_results(results, cohort.source)
                shares[0].journal.discard()
        return results

    def _answer(self, shares: Sequence["_Share"]) -> None:
        """Study by study, so that each file is decoded once and few canvases wait."""
        files: dict[str, dict[str, Any]] = defaultdict(dict)
        for study, cases in (pair for share in shares for pair in share.waiting.items()):
            files[study] |= {image.image: image for case in cases.values() for image in case.images}
        readers = [config["reader"] for config in self.configs]
        with progress_bar(len(files), "predicting", "study") as bar:
            for study in decoded_in_turn(files, readers, decoding_threads(self.settings.workers)):
                for share in shares:
                    share.answer(study)
                bar.update()


class _Share:
    """One model's share of a prediction."""

    def __init__(self, config: Config, cohort: Cohort, embeddings: bool) -> None:
        self.evaluator, folder = config["evaluator"], config.settings.output_dir
        self.evaluator.embeddings = embeddings or config.settings.embeddings
        self.selection = all_of(cohort, config["model"], config["method"], folder)
        self.journal = Journal(config["model"])
        self.answers = self.journal.recall(self.evaluator, self.selection.cases)
        self.waiting: dict[str, dict[int, Any]] = defaultdict(dict)  # study -> index -> case
        for index, case in enumerate(self.selection.cases):
            if index not in self.answers:
                self.waiting[study_of(case.images[0])][index] = case

    def answer(self, study: str) -> None:
        cases = self.waiting[study]
        new = dict(zip(cases, self.evaluator.answer([*cases.values()], quiet=True), strict=True))
        self.journal.add(new)
        self.answers |= new

    def results(self) -> Results:
        answers = [self.answers[index] for index in sorted(self.answers)]
        scored = self.selection.method.score(answers, with_truth=False)
        return self.selection.results(answers, scored)
