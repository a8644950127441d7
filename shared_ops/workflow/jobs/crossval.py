"""Cross-validation by patient. Each fold is an ordinary run, and so resumes like one."""

import json
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import pandas as pd
from pydantic import Field

from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.splits import draw_folds, draw_splits, with_listed_splits
from shared_ops.cohort.tables import read_table, write_table
from shared_ops.errors import UserError
from shared_ops.files import claiming, write_text
from shared_ops.options import Strict, check
from shared_ops.outputs.folds import fold_table
from shared_ops.scoring.compare import compare
from shared_ops.scoring.operating_point import UNCALIBRATED
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.config.settings import TrainSettings
from shared_ops.workflow.jobs.run import run

logger = logging.getLogger(__name__)

PAPER_FRACTIONS = (0.64, 0.16, 0.2)  # a fifth is the test set


class Protocol(Strict):
    folds: Annotated[int, Field(ge=2, le=20)] = 5
    pooled: bool = False


def cross_validate(kind: str, values: Mapping[str, Any], overlays: Sequence[str] = ()) -> str:
    """Train and evaluate every fold, and return the Markdown table that is also written."""
    protocol = check(Protocol, {k: v for k, v in values.items() if k in Protocol.model_fields})
    values = {name: value for name, value in values.items() if name not in Protocol.model_fields}
    first = Config.load(kind, "train", values, overlays)
    settings, folder = first.settings, first.settings.require("output_dir")
    plans = plan_folds(settings, protocol)
    # What training added to the network or its preprocessing, evaluation needs as well.
    names = ("dataset_dir", "device", "other_site", "seed")
    carried = {name: getattr(settings, name) for name in names}
    carried |= {"intensity": first.tree["intensity"], "cache_dir": first["reader"].source.cache_dir}
    if first.network_target() is None:
        raise UserError("Each fold needs a new network. Give network_def as a _target_.")

    folds = [folder / f"fold_{number + 1}" for number in range(protocol.folds)]
    written = ["crossval.md", *(f"{fold.name}.csv" for fold in folds)]
    with claiming(folder, "crossval", written, again="resume", recognise=_own_files):
        for fold, plan in zip(folds, plans, strict=True):
            logger.info("Fold %s of %d.", fold.name.removeprefix("fold_"), protocol.folds)
            own: dict[str, Any] = {"splits": _keep_plan(plan, folder / f"{fold.name}.csv")}
            training = Config.load(kind, "train", {**values, **own, "output_dir": fold}, overlays)
            run(training)
            # The last file that an evaluation writes, now and in format version 1.
            if not any(
                (fold / "test" / one).exists() for one in ("evaluation.json", "summary.html")
            ):
                own |= {"model_dir": fold, "output_dir": fold / "test"}
                own["network_def"] = training["network_def"]
                run(Config.load(kind, "evaluate", {**carried, **own}))
        tests = [fold / "test" for fold in folds]
        metrics = [json.loads((test / "metrics.json").read_bytes()) for test in tests]
        text = fold_table(metrics, pooled=protocol.pooled)
        if protocol.pooled:
            text += f"\n## Pooled over the held-out folds\n\n{_pooled(tests, folder, settings)}\n"
        write_text(folder / "crossval.md", text)
    return text


def plan_folds(settings: TrainSettings, protocol: Protocol) -> list[dict[str, str]]:
    """For each fold, every patient's split."""
    cohort = load_cohort(settings.require("dataset_dir"), strict=True)
    images, count = with_listed_splits(cohort.images, settings.splits), protocol.folds
    if protocol.pooled:
        if count < 3:
            raise UserError("Pooled results need 3 folds or more: to train, to tune and to test.")
        # The next fold picks the checkpoint and threshold, so the held-out one picks nothing.
        folds = draw_folds(images, count, settings.seed)
        roles = [{at: "test", (at + 1) % count: "val"} for at in range(count)]
        return [{one: role.get(fold, "train") for one, fold in folds.items()} for role in roles]
    drawn = draw_splits(images, seed=settings.seed, by=settings.split_by, fractions=PAPER_FRACTIONS)
    test = {image.patient_id: "test" for image in drawn if image.split == "test"}
    if not test:
        raise UserError(f"{cohort.source} has no test patients. Mark some, or add --pooled true.")
    folds = draw_folds([image for image in drawn if image.split != "test"], count, settings.seed)
    return [
        {patient: "val" if fold == at else "train" for patient, fold in folds.items()} | test
        for at in range(count)
    ]


def _own_files(folder: Path) -> list[Path]:
    patterns = ("crossval.md", "fold_*.csv", "pooled/*.csv")
    is_ours = (folder / "fold_1" / "run.json").exists()
    return [path for pattern in patterns for path in folder.glob(pattern)] if is_ours else []


def _keep_plan(plan: Mapping[str, str], path: Path) -> Path:
    table = pd.DataFrame(sorted(plan.items()), columns=["patient_id", "split"])
    if not path.exists():
        write_table(table, path)
    elif read_table(path).to_numpy().tolist() != table.to_numpy().tolist():
        raise UserError(
            f"{path} is from other patients, folds or another seed, or from the other setting of "
            "--pooled. Give another output_dir."
        )
    return path


def _pooled(tests: Sequence[Path], folder: Path, settings: TrainSettings) -> str:
    pooled = folder / "pooled"
    for name in ("predictions.csv", "detections.csv", "skipped.csv"):
        if (tests[0] / name).exists():
            table = pd.concat(read_table(test / name) for test in tests)
            if name == "predictions.csv":  # evaluation refused whatever a fold had seen
                table = table.assign(seen_in="")
            write_table(table.fillna(""), pooled / name)
    data = settings.require("dataset_dir")
    text = compare(pooled, None, data=data, output_dir=pooled, seed=settings.seed)
    text = text.partition("\n\n")[2]  # its first lines name the folder
    if any(read_table(pooled / "predictions.csv")["calibration"] == UNCALIBRATED):
        text += "\nSome folds are uncalibrated, so the pooled scores are not on one scale.\n"
    return text
