"""No command replaces or deletes a file that the same job did not write."""

import errno
import signal
import subprocess
import sys

import pytest

from shared_ops import load_model
from shared_ops.cli import main
from shared_ops.workflow.runs import folder as run_folder


@pytest.fixture
def mammo(detector_run, few_phantoms, tmp_path):
    lines = {
        "predict": f"predict {detector_run} {few_phantoms}/P1-000",
        "evaluate": f"evaluate {detector_run} {few_phantoms} --resamples 100 --report false",
        "train": f"train detector {few_phantoms} --preset tiny --epochs 1",
        "crossval": f"crossval detector {few_phantoms} --preset tiny --epochs 1 --folds 2",
        "calibrate": f"calibrate {detector_run} --prevalence 0.01",
        "pack": f"pack {detector_run} --name b",
    }
    return lambda job, *flags: main([*lines[job].split(), *flags, f"--output_dir={tmp_path}"])


def plant(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("mine")


@pytest.mark.parametrize(
    ("job", "name"),
    [
        ("predict", "predictions.csv"),
        ("predict", "report.html"),
        ("evaluate", "metrics.json"),
        ("train", "seen.csv"),
        ("train", "models/model.pt"),
        ("crossval", "crossval.md"),
        ("calibrate", "history.csv"),
        ("pack", "b.zip"),
        ("pack", "b/LICENSE"),
    ],
)
def test_a_file_of_the_user_stops_the_job_before_it_writes(job, name, mammo, tmp_path, contents):
    plant(tmp_path, name)
    with pytest.raises(SystemExit, match=f"{name}.* would be lost"):
        mammo(job)
    assert contents(tmp_path) == {tmp_path / name: b"mine"}


def test_predicting_again_removes_only_its_own_stale_files(mammo, tmp_path):
    names = ["metrics.json", "summary.html", "heat_maps/00001_mine.png"]
    plant(tmp_path, *names)
    mammo("predict", "--heat_maps=true")
    mammo("predict", "--report=false")
    assert all((tmp_path / name).read_text() == "mine" for name in names)
    assert len(list(tmp_path.glob("heat_maps/*"))) == 1 and not (tmp_path / "report.html").exists()


def test_a_prediction_does_not_replace_an_evaluation(mammo, tmp_path, contents):
    mammo("evaluate")
    before = contents(tmp_path)
    with pytest.raises(SystemExit, match="was not written by `mammo predict`"):
        mammo("predict")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(("job", "model"), [("calibrate", "."), ("pack", "b")])
def test_the_leftovers_of_a_full_disk_are_accepted(job, model, mammo, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(SystemExit, match="disk is full"):
        patch.setattr(run_folder, "write_record", full)
        mammo(job)
    assert (tmp_path / model / "models/model.pt").exists()
    mammo(job)
    assert load_model(tmp_path / model).summary.calibrated
    with pytest.raises(SystemExit, match="is not empty"):
        mammo(job)


def test_ctrl_c_gets_one_line(few_phantoms, tmp_path):
    command = [sys.executable, "-u", "-m", "shared_ops.cli", "train", "detector", few_phantoms]
    command += ["--output_dir", tmp_path, "--preset", "tiny", "--epochs", "999", "--workers", "1"]
    with subprocess.Popen(command, stdout=-1, stderr=-1, text=True) as process:
        next(line for line in process.stdout if "epoch 1/" in line)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert process.returncode == 130
    assert errors.startswith("Interrupted.") and errors.count("\n") == 1
