"""Training, evaluation and prediction from Python.

`overlays` are files or the names of a bundle's own. `settings` are those of the commands, and
overrides of parts, such as `network_def=my_module` or `**{"loss#gamma": 1}`.
"""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path, PosixPath
from typing import TYPE_CHECKING, Any

import pandas as pd

from shared_ops.errors import UserError
from shared_ops.faults import diagnosed
from shared_ops.options import check
from shared_ops.outputs.evaluation import Evaluation
from shared_ops.transforms.inputs import Images
from shared_ops.workflow.bundles import PACKAGES, bundle_of
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.config.settings import InferenceSettings
from shared_ops.workflow.engines.devices import job_processes
from shared_ops.workflow.jobs.predictor import Predictor
from shared_ops.workflow.jobs.run import run as run_job
from shared_ops.workflow.runs.folder import HISTORY, RECORD, read_record

Runs = str | Path | Sequence[str | Path]
NativePath = PosixPath if TYPE_CHECKING else type(Path())


class Run(NativePath):  # type: ignore[misc, valid-type]
    """The path of a run folder, which shows its training in a notebook."""

    @property
    def history(self) -> pd.DataFrame:
        return pd.read_csv(self / HISTORY)

    def _repr_html_(self) -> str | None:
        if not (self / RECORD).is_file():
            return None
        record = read_record(self)
        point = record.thresholds.describe() if record.thresholds else ""
        text = f"A {record.kind} in {self}, trained on {record.trained_on}. {point}"
        table = self.history.to_html(index=False, na_rep="", float_format="{:.3g}".format)
        return f"<p>{escape(text)}</p>{table}"


def train(kind: str | Path, data: str | Path, overlays: Sequence[str] = (), **settings: Any) -> Run:
    """Train the `detector`, the `classifier` or the bundle in a folder, into `output_dir`."""
    config = Config.load(kind, "train", {**settings, "dataset_dir": data}, overlays)
    folder = config.settings.require("output_dir")
    run_job(config)
    return Run(folder)


def evaluate(
    run: Runs, data: str | Path, overlays: Sequence[str] = (), **settings: Any
) -> Evaluation:
    """Measure a model on held-out patients. Files are written only if there is an `output_dir`."""
    config = config_for(run, "evaluate", {**settings, "dataset_dir": data}, overlays)
    evaluation: Evaluation = run_job(config)
    return evaluation


def predict(run: Runs, images: Images, overlays: Sequence[str] = (), **settings: Any) -> Any:
    """Load one or two models, and predict. Files are written only if there is an `output_dir`."""
    if isinstance(images, str | Path) and len(_by_kind(run)) == 1:
        return run_job(config_for(run, "inference", {**settings, "dataset_dir": images}, overlays))
    model = load_model(run, overlays, **settings)
    with job_processes(model.settings):
        return model.predict(images)


def load_model(run: Runs = "shipped", overlays: Sequence[str] = (), **settings: Any) -> Predictor:
    """Load a run or a packed bundle; by default the shipped detector.

    Several of one kind are an ensemble. A detector and a classifier read each study together.
    """
    with diagnosed():
        kinds = _by_kind(run)
        return Predictor(*(config_for(runs, "inference", settings, overlays) for runs in kinds))


def config_for(
    run: Runs, job: str, settings: Mapping[str, Any], overlays: Sequence[str] = ()
) -> Config:
    """The config for `job` of whichever bundle trained `run`."""
    folders, *others = _by_kind(run)
    if others:
        raise UserError("A detector and a classifier can only predict together. Give one of them.")
    place = check(InferenceSettings, {"bundle_root": settings.get("bundle_root")}).bundle_root
    bundle = bundle_of(read_record(folders[0]).package, place)
    return Config.load(bundle, job, {**settings, "model_dir": folders}, overlays)


def _by_kind(run: Runs) -> list[list[Path]]:
    """The detectors' folders, then the classifiers'."""
    folders = check(InferenceSettings, {"model_dir": run}).model_dir
    if not folders:
        raise UserError("No run is given. Give the output_dir of a training, or `shipped`.")
    kinds = ([one for one in folders if read_record(one).kind == kind] for kind in PACKAGES)
    return [alike for alike in kinds if alike]
