"""A bundle made as docs/architecture.md says: a copy of the configs, and a package of its own."""

import json
import shutil
import subprocess
import sys

import pandas as pd
import pytest
import yaml

from shared_ops.cli import main
from shared_ops.workflow.bundles import bundle_folder

NETWORK = """
from torch import nn


class Blobs(nn.Sequential):
    def __init__(self, width):
        super().__init__(nn.Conv2d(1, width, 9, 2, 4), nn.ReLU(), nn.Conv2d(width, 1, 1))
"""
RECIPE = {"canvas": [128, 64], "epochs": 8, "batch_size": 8, "micro_batch": 8}


@pytest.fixture
def toy(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    root = tmp_path / "toy_bundle"
    (root / "blobs").mkdir(parents=True)
    (root / "blobs/__init__.py").write_text(NETWORK)
    (root / "configs").mkdir()
    source = bundle_folder("detector") / "configs"
    shutil.copy(source / "metadata.json", root / "configs")
    configs = {
        job: yaml.safe_load((source / f"{job}.yaml").read_text())
        for job in ("train", "inference", "evaluate")
    }
    train, inference = configs["train"], configs["inference"]
    train["config"]["schema"] = "shared_ops.workflow.config.settings.TrainSettings"
    train["presets"] = {"base": {**RECIPE, "learning_rate": 0.03, "cuda_graphs": False}}
    train["network_def"] = {"_target_": "blobs.Blobs", "width": 8}
    for job in ("inference", "evaluate"):
        configs[job]["network_def"]["architecture"] = "blobs.Blobs"
    train["loss"] = {"_target_": "torch.nn.BCEWithLogitsLoss"}
    train["augmentation"]["transforms"] = []
    del train["targets"]["keep_small"], train["train"]["trainer"]["combine"]
    for config in (train, inference):
        config["method"] |= {"_target_": "shared_ops.methods.marking.Marking", "name": "Blobs"}
    for job, config in configs.items():
        config["config"]["package"] = "blobs"
        (root / f"configs/{job}.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return root


def test_it_trains_evaluates_and_packs(toy, phantoms, few_phantoms, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = list(sys.path)
    main(f"train {toy} {phantoms} --output_dir run --device cpu".split())
    sys.path[:] = path  # as in a new process
    evaluate = f"evaluate run {phantoms} --output_dir test --resamples 100 --report false"
    with pytest.raises(SystemExit, match="--bundle_root"):
        main(evaluate.split())
    main([*evaluate.split(), "--bundle_root", str(toy)])
    assert (
        json.loads((tmp_path / "test/metrics.json").read_text())["sensitivity_at_1"]["value"] > 0.7
    )

    main(f"predict run {few_phantoms} --output_dir own --report false --bundle_root {toy}".split())
    main(f"pack run --output_dir packed --evaluation test --bundle_root {toy}".split())
    shutil.rmtree(toy)
    command = [sys.executable, "-m", "monai.bundle", "run", "--config_file"]
    command += ["packed/toy_bundle/configs/inference.json", "--dataset_dir", few_phantoms]
    subprocess.run([*command, "--output_dir", "out", "--report", "false"], check=True)
    columns = ["image", "score", "flagged"]
    own, packed = (pd.read_csv(f"{one}/predictions.csv")[columns] for one in ("own", "out"))
    pd.testing.assert_frame_equal(own, packed, atol=1e-6)
