"""Makes a new run from an old one, with calibration and threshold refitted."""

import logging
from collections.abc import Sequence
from pathlib import Path

from shared_ops.cohort.description import scanners
from shared_ops.errors import UserError
from shared_ops.files import check_claim, claiming, copy_file
from shared_ops.scoring.operating_point import Rule
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.runs import folder as files
from shared_ops.workflow.runs.folder import RunRecord, SeenImage
from shared_ops.workflow.runs.model import TrainedModel
from shared_ops.workflow.runs.selection import to_evaluate
from shared_ops.workflow.runs.training import FILES

logger = logging.getLogger(__name__)


def calibrate(config: Config, data: str | None, rule: Rule) -> None:
    """`config` is an evaluation's, without data. `rule` holds the targets that the user gave."""
    folder = config.settings.require("output_dir")
    check_claim(folder, "calibrate", FILES, "refuse", lambda _: ())
    if config.settings.split == "train":
        raise UserError("Scores on training cases are too good to calibrate on. Use other cases.")
    model: TrainedModel = config["model"]
    rule.check_for(model.record.kind)
    record, seen = model.record.model_copy(), model.seen()
    if data is None:
        if rule.targets or rule.prevalence is None:
            raise UserError("Give labelled DATA to refit on. Only --prevalence works without it.")
        record.thresholds = model.point.at_prevalence(rule.prevalence)
    else:
        if not rule.targets:  # the run's own rule, at the new data's prevalence unless one is given
            rule = model.point.rule.model_copy(update={"prevalence": rule.prevalence})
        method = config["method"]
        settings = config.settings.model_copy(update={"dataset_dir": data})
        selection = to_evaluate(model, method, settings, rule)
        answers = config["evaluator"].answer(selection.cases)
        selection.check(answers)
        scored = method.score(answers, with_truth=True)
        record.thresholds = point = method.scoring.fit(scored, method.classes, rule)
        record.validation = method.validation_metrics(scored)
        if model.point.calibrated and not point.calibrated:
            logger.warning("The new run is uncalibrated: %s.", point.caveat)
        readings = (answer.reading for answer in answers)
        used = [pair for one in readings for pair in zip(one.sources, one.digests, strict=True)]
        record.scanners = scanners([image for image, _ in used], record.scanners)
        seen += [SeenImage(image.image, image.patient_id, "val", digest) for image, digest in used]
    _write_run(model, record, seen, folder)
    logger.info("%s\nThe new run is in %s.", record.thresholds.describe(), folder)


def _write_run(
    model: TrainedModel, record: RunRecord, seen: Sequence[SeenImage], folder: Path
) -> None:
    with claiming(folder, "calibrate", FILES, again="refuse"):
        for member, source in enumerate(model.weight_files):
            copy_file(source, files.weights_file(folder, member))
        for name in (files.SPLITS, files.HISTORY):
            if (model.folders[0] / name).exists():
                copy_file(model.folders[0] / name, folder / name)
        files.write_rows(dict.fromkeys(seen), folder / files.SEEN)
        files.write_record(folder, record)  # last, since it makes the folder a run
