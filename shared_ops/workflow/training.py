"""The training job: from a cohort to a finished run folder, resuming if it was begun."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from shared_ops.cohort.records import Skipped
from shared_ops.errors import UserError
from shared_ops.scoring.operating_point import Rule
from shared_ops.transforms.loading import Case
from shared_ops.workflow import run_folder, weights
from shared_ops.workflow.config import Config
from shared_ops.workflow.devices import choose_device, gather, job_processes, rank
from shared_ops.workflow.method import Method, cases_to_score, score_all
from shared_ops.workflow.run_folder import RunRecord, read_record, weights_file, write_rows
from shared_ops.workflow.stages import Stage
from shared_ops.workflow.training_data import (
    data_digests,
    decode_all,
    describe,
    read_training_data,
    scanners,
)

logger = logging.getLogger(__name__)

FEW_CASES = 100


def train(config: Config) -> None:
    settings = config.settings
    folder = settings.require("output_dir")
    settings.require("dataset_dir")
    with job_processes(settings):
        rule = settings.rule()
        rule.check_for(config.kind)
        torch.manual_seed(settings.seed)  # for the network's first weights
        method: Method = config["method"]
        trainers = {name: config[f"{name}#trainer"] for name in method.stages}
        config["validate#evaluator"]  # a fault in it should show now, not after an epoch
        record = blank_record(config)
        _earlier_run(folder, record)
        if settings.preset in ("base", "paper") and choose_device(settings.device).type == "cpu":
            logger.warning(
                "The %s preset is made for a GPU, and on real data takes days on a CPU. The first "
                "step will give the expected time. --preset small takes an hour or two.",
                settings.preset,
            )

        source = config.canvas_source(record.settings)
        data = read_training_data(settings, source)
        _, left_out = method.cases(data.images, with_truth=True)
        _report(left_out)
        cases = {name: method.training_cases(name, data.split("train")) for name in trainers}
        validation, _ = method.cases(data.split("val"), with_truth=True)
        fewest = min(map(len, cases.values()))
        if fewest < FEW_CASES or not validation:
            logger.warning(
                "With %d training and %d validation cases, expect a poor and uncertain model.",
                *(fewest, len(validation)),
            )
        rows = decode_all(data, source, settings)
        learnt = {i.image: i for some in cases.values() for case in some for i in case.images}
        record.data = data_digests(data.images, rows)
        record.trained_on, record.label_rule = describe(list(learnt.values())), data.label_rule
        record.scanners = scanners([*learnt.values(), *data.split("val")])
        if settings.init_from is not None:
            _inherit_record(record, settings.init_from)
        if _is_finished(folder, record):
            return

        with run_folder.sole_writer(folder) if rank() == 0 else nullcontext():
            if _is_finished(folder, record):  # another process may have held the lock until now
                return
            resuming = all(gather((folder / run_folder.CHECKPOINT).exists()))
            if not resuming:
                _first_weights(config, method)
            if rank() == 0:
                run_folder.write_record(folder, record)
                write_rows(rows, folder / run_folder.SPLITS)
                seen = [*data.inherited, *(row for row in rows if row.split != "test")]
                write_rows(dict.fromkeys(seen), folder / run_folder.SEEN)
            stages = [Stage(name, one, method, folder, settings) for name, one in trainers.items()]
            _run_stages(config, stages, cases, validation, resuming)
            _finish(config, record, cases_to_score(method, data.split("val"), rule)[0], rule)


def blank_record(config: Config) -> RunRecord:
    """The record of a run with this config, before it has met any data."""
    definition = config.raw["network_def"]
    if not isinstance(definition, dict) or "_target_" not in definition:
        raise UserError("network_def must be a _target_ with arguments, so a run can rebuild it.")
    shipped = config.shipped["network_def"]["_target_"]
    record = RunRecord(
        kind=config["method"].kind,
        settings=config.settings.stored(),
        classes=config["method"].classes,
        network={key: config[f"network_def#{key}"] for key in definition if key[0] != "_"},
        own_architecture=None if definition["_target_"] == shipped else definition["_target_"],
        own_transforms=config.foreign_transforms("validate#preprocessing"),
        overrides=config.overrides(),
        versions=run_folder.library_versions(),
    )
    return RunRecord.model_validate_json(record.model_dump_json())  # as it will read back


def _earlier_run(folder: Path, record: RunRecord) -> RunRecord | None:
    """The run that `folder` already holds, which must be this very run."""
    cure = "Give another output_dir"
    if not (folder / run_folder.RECORD).exists():
        ours = (run_folder.CHECKPOINT, run_folder.HISTORY, run_folder.SPLITS, "models")
        if taken := [name for name in ours if (folder / name).exists()]:
            raise UserError(f"{folder} holds {taken[0]}, but no run that can be resumed. {cure}.")
        return None
    earlier = read_record(folder, record.kind, finished=False)
    was, now = {**earlier.settings, **earlier.overrides}, {**record.settings, **record.overrides}
    changes = [
        f"{name} was {was.get(name, 'as shipped')}, now {now.get(name, 'as shipped')}"
        for name in sorted(was.keys() | now.keys())
        if was.get(name) != now.get(name)
    ]
    if changes:
        raise UserError(f"{folder} holds a run with other settings: {'; '.join(changes)}. {cure}.")
    if record.data and earlier.data != record.data:
        counts = earlier.data.get("images"), record.data["images"]
        aspects = [name for name, digest in record.data.items() if earlier.data.get(name) != digest]
        change = f"the {'; the '.join(aspects or ['parent weights'])} differ"
        if counts[0] != counts[1]:
            change = f"it had {counts[0]} images, and now there are {counts[1]}"
        raise UserError(f"{folder} holds a run on other data: {change}. {cure}.")
    return earlier


def _is_finished(folder: Path, record: RunRecord) -> bool:
    earlier = _earlier_run(folder, record)
    if earlier is not None and earlier.finished:
        logger.info("The run in %s is finished, and was left as it is.", folder)
    return earlier is not None and earlier.finished


def _report(left_out: Sequence[Skipped]) -> None:
    examples = {reason: image for image, reason in left_out}
    for reason, count in Counter(reason for _, reason in left_out).most_common():
        logger.warning("%d images, such as %s, are not scored: %s", count, examples[reason], reason)


def _inherit_record(record: RunRecord, parent_folder: Path) -> None:
    parent = read_record(parent_folder)
    if parent.own_transforms not in ([], record.own_transforms):
        raise UserError(
            f"{parent_folder} was trained with added transforms: {parent.own_transforms}. Give an "
            "overlay that adds the same to intensity#transforms."
        )
    record.scanners = scanners([], record.scanners, parent.scanners)
    record.trained_on += f", starting from a model trained on {parent.trained_on}"
    record.data["parent weights"] = run_folder.file_digest(weights_file(parent_folder))


def _first_weights(config: Config, method: Method) -> None:
    settings, network = config.settings, config["network_def"]
    if settings.init_from is not None:
        path = weights_file(settings.init_from)
        weights.fit_weights(network, method.inherit(network, weights.load(path)), path)
    elif settings.pretrained:
        if not hasattr(network, "load_pretrained"):
            raise UserError("This network has no load_pretrained method. Add --pretrained false.")
        network.load_pretrained(None if settings.pretrained is True else settings.pretrained)


def _score(config: Config, cases: Sequence[Case], epoch: int = 1) -> list[Any]:
    answers = config["validate#evaluator"].answer(cases, "validating", epoch=epoch)
    return score_all(config["method"], answers, with_truth=True)


def _run_stages(
    config: Config,
    stages: Sequence[Stage],
    cases: Mapping[str, Sequence[Case]],
    validation: Sequence[Case],
    resuming: bool,
) -> None:
    method: Method = config["method"]

    def validate(epoch: int) -> dict[str, float | None]:
        scored = _score(config, validation, epoch)
        return dict(method.scoring.validation_metrics(scored, method.classes))

    checkpoint = weights.load(stages[0].folder / run_folder.CHECKPOINT) if resuming else None
    history: list[dict[str, Any]] = []
    for stage in stages:
        if checkpoint is None:
            stage.start(cases[stage.name], history)
        elif checkpoint["progress"]["stage"] == stage.name:
            stage.resume(cases[stage.name], checkpoint)
            checkpoint = None
        else:
            continue
        stage.run(validate)
        history = stage.progress.history
        stage.trainer.optimizer.state.clear()  # the next stage needs the memory


def _finish(config: Config, record: RunRecord, validation: Sequence[Case], rule: Rule) -> None:
    method: Method = config["method"]
    scored = _score(config, validation)
    point = method.scoring.fit(scored, method.classes, rule)
    record.validation = method.scoring.validation_metrics(scored, method.classes)
    record.thresholds, record.finished = point, True
    if rank() == 0:
        run_folder.write_record(config.settings.output_dir, record)
    logger.info("%s\nThe run is in %s.", point.describe(), config.settings.output_dir)
