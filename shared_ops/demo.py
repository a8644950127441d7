"""Both bundles from end to end on phantoms, with nothing downloaded."""

import logging
from pathlib import Path
from typing import Any

from shared_ops.api import evaluate, predict, train
from shared_ops.files import claiming
from shared_ops.phantoms import write_phantoms

logger = logging.getLogger(__name__)

PATIENTS = 100
TRAINING = {"detector": {"epochs": 3}, "classifier": {}}
HEADLINES = {
    "detector": ("sensitivity_at_1", "lesions found at one false mark per image"),
    "classifier": ("joint/auroc", "AUROC from both views"),
}


def run_demo(folder: Path) -> str:
    """Train, evaluate and predict under `folder`, and return a summary."""
    data, new_studies = folder / "phantoms", folder / "new_studies"
    if not (data / "manifest.csv").exists():
        with claiming(folder, "demo", again="refuse"):
            write_phantoms(new_studies, patients=4, seed=1)
            for table in ("manifest.csv", "lesions.csv"):  # leave a bare folder, as a PACS would
                (new_studies / table).unlink()
            write_phantoms(data, patients=PATIENTS)
    lines = ["These are phantom results, and say nothing about real mammograms."]
    for kind, (metric, meaning) in HEADLINES.items():
        run, evaluation, inference = (folder / kind / n for n in ("run", "evaluation", "inference"))
        logger.info("\nTraining the %s on %d phantom studies.", kind, PATIENTS)
        tiny: dict[str, Any] = {"preset": "tiny", "precision": "float32", **TRAINING[kind]}
        train(kind, data, output_dir=run, cache_dir=folder / "cache", **tiny)
        measured = evaluate(run, data, output_dir=evaluation, cache_dir=folder / "cache")
        predict(run, new_studies, output_dir=inference)
        value = measured.metrics[metric].value
        lines += [
            f"{kind.capitalize()}: {value:.2f} {meaning}",
            f"  evaluation  {evaluation / 'report.html'}",
            f"  worklist    {inference / 'report.html'}",
        ]
    return "\n".join(lines)
