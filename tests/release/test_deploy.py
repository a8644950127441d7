"""The application on the real App SDK, whose environment `.ci/deploy-env` makes."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pydicom
import pytest

from shared_ops import cli
from shared_ops.errors import UserError
from shared_ops.phantoms import write_phantoms
from shared_ops.release import deploy
from shared_ops.release.deploy import command, container
from shared_ops.release.deploy.models import find_models, load_models
from shared_ops.release.deploy.status import recording_status

KINDS = ("detector", "classifier")
VOLUME = {"SOPClassUID": pydicom.uid.BreastTomosynthesisImageStorage}
RAW = {"PresentationIntentType": "FOR PROCESSING"}
# Starting the SDK is slow, so all the awkward cases share one process.
SEVERAL_RUNS = """
import json, runpy, sys
from pathlib import Path
from holoscan_cli.packager.config_reader import ApplicationConfiguration
from holoscan_cli.packager.parameters import PackageBuildParameters

folder, config = map(Path, sys.argv[1:])
packaging = ApplicationConfiguration()
packaging.read(config)
json.dumps(packaging.populate_package_manifest(PackageBuildParameters()).data)
ends = {}
for name, words in json.loads((folder / "runs.json").read_text()).items():
    sys.argv = ["app", *words]
    if name == "stopped":  # on a signal, Holoscan may return with the work undone
        from shared_ops.release.deploy.operators import STUDIES, MammographyOperator

        MammographyOperator.compute = lambda _, given, *others: given.receive(STUDIES) and None
    try:
        runpy.run_path(str(config.parent), run_name="__main__")  # as the container does
        ends[name] = None
    except SystemExit as error:
        ends[name] = error.code
(folder / "ends.json").write_text(json.dumps(ends))
"""


@pytest.fixture(scope="module")
def python():
    path = os.environ.get("MAMMO_DEPLOY_PYTHON")
    if not path:
        pytest.skip("MAMMO_DEPLOY_PYTHON does not name the python made by .ci/deploy-env")

    def run(*words, cwd):
        command = [str(Path(path).absolute()), *map(str, words)]
        environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(
            command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=600
        )
        assert done.returncode == 0, done.stderr[-4000:]
        return done.stderr

    return run


@pytest.fixture(scope="module")
def bundles(detector_run, classifier_run, tmp_path_factory):
    """Both runs, as they go into a container."""
    folder = tmp_path_factory.mktemp("container")
    (runs := folder / "runs").mkdir()
    for kind, run in zip(KINDS, (detector_run, classifier_run), strict=True):
        (runs / f"my {kind}").symlink_to(run)
    container.main([str(runs), "--output_dir", str(folder / "models")])
    return folder / "models"


def status_in(folder, name="status.json"):
    return json.loads((folder / name).read_text())


def write_study(folder, seed, one_series=False, **attributes):
    scratch = folder.with_name(f"{folder.name}-cohort")
    write_phantoms(scratch, patients=1, seed=seed, lesion_rate=1, one_series=one_series)
    (scratch / f"P{seed}-000").rename(folder)
    shutil.rmtree(scratch)
    for path in folder.iterdir():
        change(path, **attributes)
    return folder


def change(path, **attributes):
    image = pydicom.dcmread(path)
    image.update(attributes)
    image.save_as(path)


@pytest.fixture(scope="module")
def deployed(python, bundles, tmp_path_factory):
    """Three studies and a stray file, through both bundles."""
    folder = tmp_path_factory.mktemp("deployed")
    (studies := folder / "studies").mkdir()
    write_study(studies / "four-series", 11)
    write_study(studies / "one-series", 12, one_series=True)
    write_study(studies / "one-position", 13, one_series=True, ImagePositionPatient=[0, 0, 0])
    (studies / "notes.txt").write_text("not an image")
    words = ["-i", studies, "-o", folder / "out", "-m", bundles]
    return folder, python("-m", "shared_ops.release.deploy", *words, cwd=folder)


def test_scores_and_dicom_objects_are_those_of_mammo_predict(
    deployed, detector_run, classifier_run, tmp_path
):
    folder, _ = deployed
    flags = ["--output_dir", tmp_path, "--dicom", "true", "--report", "false", "--device", "cpu"]
    runs = f"{detector_run},{classifier_run}"
    cli.main(["predict", *map(str, [runs, folder / "studies", *flags])])
    tables = {f"detector/{table.name}": table for table in tmp_path.glob("*.csv")}
    for name, table in (tables | {"classifier/predictions.csv": tmp_path / "breasts.csv"}).items():
        ours = pd.read_csv(folder / "out" / name)
        pd.testing.assert_frame_equal(ours, pd.read_csv(table), atol=1e-6)
    for kind, rows in zip(KINDS, (4, 2), strict=True):
        table = pd.read_csv(folder / "out" / kind / "predictions.csv")
        assert list(table.groupby("study_id").size()) == [rows] * 3
    names = sorted(path.name for path in (folder / "out").rglob("*.dcm"))
    assert len(names) == 3 * (1 + 4 + 1)  # a report, four states and a CAD SR for each study
    assert names == sorted(path.name for path in (tmp_path / "dicom").iterdir())  # hashes


def test_what_the_loader_drops_is_analysed_or_listed(deployed):
    folder, log = deployed
    assert "left out 4 of 13 files" in log
    analysed = pd.read_csv(folder / "out/detector/predictions.csv")["image"]
    assert analysed.str.startswith("one-position/").sum() == 4
    assert list(pd.read_csv(folder / "out/detector/skipped.csv")["image"]) == ["notes.txt"]
    status = status_in(folder / "out")
    assert (status["status"], status["exit_status"]) == ("succeeded", 0)
    counts = [(one["images_analysed"], one["files_skipped"]) for one in status["models"].values()]
    assert counts == [(12, 1), (12, 1)]


@pytest.fixture(scope="module")
def awkward(python, bundles, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    damaged = write_study(folder / "damaged", 14)
    # A sequence of undefined length that breaks off, which pydicom cannot parse.
    whole = (damaged / "L-CC.dcm").read_bytes()
    start = whole[: whole.index(b"\xe0\x7f\x10\x00")]
    (damaged / "L-CC.dcm").write_bytes(start + b"\x54\x00\x22\x02SQ\0\0\xff\xff\xff\xff\xfe\xff")
    (damaged / "loop").symlink_to(damaged)
    write_study(folder / "raw", 15, **RAW)
    change(write_study(folder / "two-women", 16) / "L-CC.dcm", PatientID="another")
    whole = write_study(folder / "whole", 17)
    for number, attributes in enumerate([VOLUME, RAW]):
        copy = shutil.copy(whole / "L-CC.dcm", whole / f"{number}.dcm")
        change(copy, SOPInstanceUID=f"1.2.3.{number}", **attributes)
    inputs = {name: name for name in ("damaged", "raw", "two-women", "whole")}
    runs = {
        name: ["-i", study, "-o", f"{name}-out", "-m", str(bundles / "classifier")]
        for name, study in (inputs | {"misspelt": "whole", "stopped": "whole"}).items()
    }
    pair = f"{bundles / 'classifier'},{bundles / 'detector'}"
    runs = {"pair": ["-i", "whole", "-o", "pair-out", "-m", pair], **runs}  # "stopped" is last
    runs["misspelt"].append("--gpu")
    (folder / "runs.json").write_text(json.dumps(runs))
    config = Path(deploy.__file__).with_name("app.yaml")
    log = python("-c", SEVERAL_RUNS, folder, config, cwd=folder)
    return folder, json.loads((folder / "ends.json").read_text()), log


def test_a_file_that_stops_the_loader_is_listed_and_the_rest_are_analysed(awkward):
    folder, ends, log = awkward
    assert ends["damaged"] is None
    assert "loader failed" in log
    written = sorted(path.name for path in (folder / "damaged-out").iterdir())
    assert written == ["classifier", "status.json"]
    out = folder / "damaged-out/classifier"
    assert list(pd.read_csv(out / "skipped.csv")["image"]) == ["L-CC.dcm", "loop"]
    assert sorted(pd.read_csv(out / "predictions.csv")["views"]) == ["CC+MLO", "MLO"]


def test_a_study_that_cannot_be_analysed_fails_and_its_report_says_so(awkward):
    folder, ends, _ = awkward
    assert "could be analysed" in ends["raw"]
    (report,) = (folder / "raw-out/classifier/dicom").iterdir()
    assert pydicom.dcmread(report).SeriesDescription.endswith("not analysed")


def test_two_runs_may_be_named_with_a_comma(awkward):
    folder, ends, _ = awkward
    assert ends["pair"] is None
    assert list(status_in(folder / "pair-out")["models"]) == list(KINDS)


def test_a_volume_and_a_raw_copy_leave_a_study_whole(awkward):
    folder, ends, _ = awkward
    assert ends["whole"] is None
    (report,) = (folder / "whole-out/classifier/dicom").iterdir()
    assert pydicom.dcmread(report).SeriesDescription.endswith("flagged")


@pytest.mark.parametrize(
    ("name", "exit_status", "message"),
    [
        ("raw", 1, "could be analysed"),
        ("two-women", 1, "DICOM"),
        ("misspelt", 2, "--gpu"),
        ("stopped", 130, "Stopped"),
    ],
)
def test_missing_or_partial_results_never_pass_for_success(awkward, name, exit_status, message):
    folder, ends, _ = awkward
    status = status_in(folder / f"{name}-out")
    assert (status["status"], status["exit_status"]) == ("failed", exit_status)
    assert message in status["message"]
    assert ends[name] in (exit_status, f"Error: {status['message']}")


@pytest.fixture
def start(tmp_path, monkeypatch, detector_run):
    """Start the application in this process, where its SDK cannot be imported."""
    (tmp_path / "input").mkdir()
    (tmp_path / "models").symlink_to(detector_run)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setitem(sys.modules, "monai.deploy.conditions", None)

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["app", *words])
        with pytest.raises((SystemExit, ImportError)):
            command.main()

    return run


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-i", "absent"], "absent is not a folder"),
        (["--model=absent"], "absent is not a folder"),
        (["-i", "listed"], "would choose the files"),
        ([], "ModuleNotFoundError"),
    ],
)
def test_an_early_failure_has_a_status_too(start, tmp_path, monkeypatch, words, message):
    (tmp_path / "listed").mkdir()
    (tmp_path / "listed/manifest.csv").write_text("image\nL-CC.dcm\n")
    monkeypatch.setenv("HOLOSCAN_OUTPUT_PATH", "out")
    for _ in range(2):  # the status of a failed start does not make the folder a used one
        start(*words)
        status = status_in(tmp_path / "out")
        assert (status["status"], status["exit_status"]) == ("failed", 1)
        assert message in status["message"]


def test_an_earlier_success_does_not_pass_for_this_run_and_a_kill_for_none(start, tmp_path):
    with recording_status(out := tmp_path / "output"):
        assert status_in(out)["status"] == "unfinished"
        (out / "SR.1.dcm").write_text("an earlier patient's")
    assert status_in(out)["status"] == "succeeded"
    start()
    assert status_in(out)["status"] == "failed"
    assert "is not empty" in status_in(out)["message"]
    assert (out / "SR.1.dcm").read_text() == "an earlier patient's"


def test_another_programs_status_file_stays(start, tmp_path):
    (out := tmp_path / "output").mkdir()
    (out / "status.json").write_text("[1]")
    start()
    assert (out / "status.json").read_text() == "[1]"
    assert status_in(out, "status-2.json")["status"] == "failed"


def test_a_containers_models_name_no_patient_and_no_path(bundles, detector_run, phantoms):
    private = [*pd.read_csv(detector_run / "splits.csv")["patient_id"].unique(), str(phantoms)]
    files = sorted(path for path in bundles.rglob("*") if path.is_file())
    names = [path.relative_to(bundles).as_posix() for path in files]
    assert names == [
        f"{k}/{name}" for k in sorted(KINDS) for name in ("models/model.pt", "run.json")
    ]
    content = b"".join(path.read_bytes() for path in files)
    assert [text for text in private if text.encode() in content] == []
    with pytest.raises(SystemExit, match="not empty"):
        container.main([str(detector_run), "--output_dir", str(bundles)])


def test_the_models_folder_holds_one_model_of_a_kind(detector_run, tmp_path):
    with pytest.raises(UserError, match="holds no model"):
        load_models(tmp_path)
    for name in ("old", "new"):
        (tmp_path / name).symlink_to(detector_run)
    with pytest.raises(UserError, match="both detectors"):
        load_models(tmp_path)


def test_the_shipped_detector_may_be_one_of_a_pair(classifier_run):
    found = find_models(Path(f"shipped,{classifier_run}"))
    assert (found["detector"].name, found["classifier"]) == ("mime_vit_detection", classifier_run)
