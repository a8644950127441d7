"""The inference job: tables, a report and, on request, heat maps and DICOM objects."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.records import Cohort
from shared_ops.errors import UserError
from shared_ops.outputs import folder as writers
from shared_ops.outputs.results import Results
from shared_ops.workflow.config import Config
from shared_ops.workflow.devices import job_processes, rank
from shared_ops.workflow.journal import Journal
from shared_ops.workflow.predictor import Predictor
from shared_ops.workflow.run_folder import sole_writer
from shared_ops.workflow.settings import InferenceSettings

logger = logging.getLogger(__name__)

# Left by an earlier job in the same folder, these would pass for this one's.
OPTIONAL_RESULTS = (
    "detections.csv",
    "metrics.json",
    "evaluation.json",
    "subgroups.csv",
    "report.html",
    "summary.html",
    "heat_maps/index.csv",
    "heat_maps/[0-9][0-9][0-9][0-9][0-9]*.png",
    "heat_maps/[0-9][0-9][0-9][0-9][0-9]*.nii.gz",
    "dicom/[SP]R.2.25.*.dcm",
)


def infer(config: Config) -> None:
    settings: InferenceSettings = config.settings
    data, folder = data_and_output(settings)
    with job_processes(settings):
        predictor = Predictor(config)
        cohort = _outside(folder, load_cohort(data, strict=False, with_lesions=False))
        with writing_results(folder):
            results = predictor.predict_cohort(cohort, folder)
            if results.predictions.empty and (folder / "predictions.csv").exists():
                raise UserError(
                    f"Nothing in {data} could be analysed, so the earlier results in {folder} are "
                    "kept. With another output_dir, skipped.csv will say why."
                )
            if rank() == 0:
                write_results(predictor, results, settings)
    if results.predictions.empty:
        raise UserError(f"Nothing in {data} could be analysed. {folder / 'skipped.csv'} says why.")


def data_and_output(settings: InferenceSettings) -> tuple[Path, Path]:
    data, folder = settings.require("dataset_dir"), settings.require("output_dir")
    if (data.is_dir() and data.resolve() == folder.resolve()) or (folder / "manifest.csv").exists():
        raise UserError(f"{folder} holds data. Give a folder of its own as output_dir.")
    return data, folder


@contextmanager
def writing_results(folder: Path) -> Iterator[None]:
    """Hold `folder`, and drop its journal once all is written."""
    with sole_writer(folder) if rank() == 0 else nullcontext():
        yield
        if rank() == 0:
            Journal(folder, "", []).discard()


def write_results(predictor: Predictor, results: Results, settings: InferenceSettings) -> None:
    folder = settings.require("output_dir")
    remove_stale(folder)
    asked = {name: getattr(settings, name) for name in ("report", "heat_maps", "dicom")}
    writers.write_results(folder, results, **asked)


def remove_stale(folder: Path) -> None:
    for stale in [path for pattern in OPTIONAL_RESULTS for path in folder.glob(pattern)]:
        stale.unlink()


def _outside(folder: Path, cohort: Cohort) -> Cohort:
    """Leave out our own earlier results, when the output folder lies inside the data's."""
    source, folder = cohort.source.resolve(), folder.resolve()
    if cohort.has_manifest or not folder.is_relative_to(source):
        return cohort
    prefix = f"{folder.relative_to(source).as_posix()}/"
    return replace(
        cohort,
        images=tuple(one for one in cohort.images if not one.image.startswith(prefix)),
        skipped=tuple(one for one in cohort.skipped if not one.image.startswith(prefix)),
    )
