"""Makes a new run from an old one, with calibration and threshold refitted."""

import logging
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from shared_ops.errors import UserError
from shared_ops.files import replacing, require_empty
from shared_ops.scoring.operating_point import Rule
from shared_ops.workflow import run_folder
from shared_ops.workflow.config import Config
from shared_ops.workflow.evaluation import score, select
from shared_ops.workflow.model import TrainedModel
from shared_ops.workflow.predictor import Predictor
from shared_ops.workflow.run_folder import Row, RunRecord
from shared_ops.workflow.training_data import scanners

logger = logging.getLogger(__name__)


def calibrate(config: Config, targets: Mapping[str, Any]) -> None:
    """`config` is an evaluation's. `targets` are the fields of a `Rule` that the user gave."""
    settings = config.settings
    folder = settings.require("output_dir")
    require_empty(folder)
    if settings.split == "train":
        raise UserError("Scores on training cases are too good to calibrate on. Use other cases.")
    model: TrainedModel = config["model"]
    rule = Rule(**targets)
    rule.check_for(model.record.kind)
    record, seen = model.record.model_copy(), model.seen()
    if settings.dataset_dir is None:
        if rule.targets or rule.prevalence is None:
            raise UserError("Give labelled DATA to refit on. Only --prevalence works without it.")
        record.thresholds = model.point.at_prevalence(rule.prevalence)
    else:
        if not rule.targets:  # the run's own rule, at the new data's prevalence unless one is given
            rule = model.point.rule.model_copy(update={"prevalence": rule.prevalence})
        predictor = Predictor(config)
        method = predictor.method
        selection = select(predictor, settings, default="val")
        answers, scored, _ = score(predictor, selection, rule=rule)
        record.thresholds = point = method.scoring.fit(scored, method.classes, rule)
        record.validation = method.scoring.validation_metrics(scored, method.classes)
        if model.point.calibrated and not point.calibrated:
            logger.warning("The new run is uncalibrated: %s.", point.caveat)
        used = [pair for one in answers for pair in zip(one.sources, one.digests, strict=True)]
        record.scanners = scanners([image for image, _ in used], record.scanners)
        seen += [Row(image.image, image.patient_id, "val", digest) for image, digest in used]
    _write_run(model, record, seen, folder)
    logger.info("%s\nThe new run is in %s.", record.thresholds.describe(), folder)


def _write_run(model: TrainedModel, record: RunRecord, seen: Sequence[Row], folder: Path) -> None:
    copies = {run_folder.weights_file(folder, at): one for at, one in enumerate(model.weight_files)}
    for name in (run_folder.SPLITS, run_folder.HISTORY):
        if (model.folders[0] / name).exists():
            copies[folder / name] = model.folders[0] / name
    for target, source in copies.items():
        with replacing(target, durable=True) as partial:
            shutil.copyfile(source, partial)
    run_folder.write_rows(dict.fromkeys(seen), folder / run_folder.SEEN)
    run_folder.write_record(folder, record)  # last, since it makes the folder a run
