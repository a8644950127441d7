"""A loaded model, which predicts on whatever it is given."""

from pathlib import Path
from typing import Any

from shared_ops.faults import diagnosed
from shared_ops.files import claiming
from shared_ops.outputs.folder import write_results
from shared_ops.outputs.results import ModelSummary, Results
from shared_ops.transforms.inputs import Images, as_cohort
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.engines.evaluator import CaseEvaluator
from shared_ops.workflow.runs.model import TrainedModel
from shared_ops.workflow.runs.selection import all_of


class Predictor:
    def __init__(self, config: Config) -> None:
        self.model: TrainedModel = config["model"]
        self.evaluator: CaseEvaluator = config["evaluator"]
        self.embeddings = config.settings.embeddings

    @property
    def summary(self) -> ModelSummary:
        return self.model.summary(self.evaluator.method)

    def predict(self, images: Images, *, embeddings: bool = False) -> Results:
        """Score a folder, a manifest as a file or a DataFrame, or one or several images: paths,
        pydicom data sets or Mammograms. Nothing is written. `embeddings` adds each case's features.
        """
        with diagnosed():
            selection = all_of(as_cohort(images), self.model, self.evaluator.method)
            self.evaluator.embeddings = embeddings or self.embeddings
            answers = self.evaluator.answer(selection.cases)
            return selection.results(answers, selection.method.score(answers, with_truth=False))

    def write(self, results: Results, folder: Path, **options: Any) -> list[Path]:
        """The files of `mammo predict`. The options are `report`, `heat_maps` and `dicom`."""
        with diagnosed(), claiming(Path(folder), "predict"):
            return write_results(Path(folder), results, **options)

    def __repr__(self) -> str:
        summary = self.summary
        return f"<{summary.name}, trained on {summary.trained_on}. {summary.operating_point}>"
