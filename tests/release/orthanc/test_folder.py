"""A pilot's folder: one of format version 1, and one with the user's files in it."""

import hashlib
import json
import shutil
from datetime import UTC, datetime

import pydicom
import pytest

from shared_ops.release.orthanc.command import main

# As version 1 wrote it into run.json. The fingerprint in pilot.json is a hash of this text.
THRESHOLDS = (
    '{"kind":"detector","rule":{"specificity":null,"recall_rate":null,"false_marks":null,'
    '"prevalence":null,"as_published":false},"outputs":{"marks":{"threshold":-0.5,"curve":'
    '{"scale":0.9,"bias":-1.25},"calibrated":true,"invasive":{"scale":1.0,"bias":0.0},'
    '"kinds_raw":false}},"threshold_basis":"set for 0.5 false marks per image on 185 annotated '
    'images","prevalence":1.0,"fitted_prevalence":1.0,"caveat":""}'
)
OLD_LOG = (
    b"time,patient_id,accession,study_id,outcome,model,entry,images,reason\r\n"
    b"2020-01-01T08:00:00.000+00:00,00712,'=A1,1.2.3,logged,detector,skipped,1.2.4,blank\r\n"
)
DELETED = "-".join(["0123abcd"] * 5)


def short_hash(content):
    return hashlib.sha256(content).hexdigest()[:16]


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / name).write_bytes(text)


def test_a_folder_of_version_1_carries_on(server, detector_run, studies, tmp_path, logged, runs):
    run, trial = tmp_path / "run", tmp_path / "trial"
    shutil.copytree(detector_run / "models", run / "models")
    record = json.loads((detector_run / "run.json").read_text())
    write(run, {"run.json": record | {"thresholds": json.loads(THRESHOLDS)}})
    weights = short_hash((run / "models/model.pt").read_bytes())
    models = {"detector": short_hash((weights + THRESHOLDS).encode())}

    def note(path, **content):
        study = server.id_of(path)
        files = sorted(one["FileUuid"] for one in server.api.json(f"/studies/{study}/instances"))
        return {f"studies/{study}.json": {"revision": short_hash(repr(files).encode()), **content}}

    # One woman has a study that is done, one that failed, and one in hand when it was killed.
    files = {name: tmp_path / f"{name}.dcm" for name in ("done", "failed", "killed")}
    image = pydicom.dcmread(studies[0][0])
    for number, path in enumerate(files.values(), start=1):
        image.update({"StudyInstanceUID": f"1.2.9.{number}", "SOPInstanceUID": f"1.3.{number}"})
        image.save_as(path)
    server.send(files.values())
    setup = {"url": server.url, "models": models, "store": False}
    waiting = [*map(server.id_of, files.values()), DELETED]
    today = f"log/{datetime.now(UTC).date()}.csv"
    write(
        trial,
        {
            "pilot.json": {"setup": setup, "since": server.api.last_change(), "waiting": waiting},
            ".lock": b"",
            today: OLD_LOG,
            f"images-k3_x9a0z/study/{DELETED}": studies[0][0].read_bytes(),
        }
        | note(files["done"], starts=0, failed=False)
        | note(files["failed"], starts=0, failed=True)
        | note(files["killed"], starts=1),
    )
    server.send(studies[1][:1])  # while no pilot ran

    command = [server.url, str(run), "--once", "--output_dir", str(trial)]
    main(command)
    main([*command, "--retry_failed"])
    main(command)
    outcomes = [("00712", "logged"), ("P21-000", "logged"), ("", "lost"), ("P21-001", "logged")]
    assert runs(trial) == [*outcomes, ("P21-000", "logged")]
    log = logged(trial)
    assert list(log.query("patient_id == 'P21-000'")["study_id"].unique()) == ["1.2.9.3", "1.2.9.2"]
    assert DELETED in log.query("outcome == 'lost'")["reason"].item()
    assert (trial / today).read_bytes().splitlines()[1].startswith(OLD_LOG.splitlines()[1])
    assert not list(trial.glob("images-*"))


def test_the_users_files_in_a_pilots_folder_stay(server, classifier_run, studies, tmp_path, runs):
    command = [server.url, str(classifier_run), "--once", "--output_dir", str(tmp_path)]
    main(command)
    own = {
        "images-to-discuss/1.png": b"a picture",
        "images-20270101/study/1.dcm": b"an image",
        "images-list.txt": b"a list",
        "studies/overview.json": b'{"failed": 3}',
    }
    write(tmp_path, own)
    server.send(studies[0][:1])
    main([*command, "--retry_failed"])
    assert runs(tmp_path) == [("P21-000", "logged")]
    assert {name: (tmp_path / name).read_bytes() for name in own} == own


@pytest.mark.parametrize(
    "files", [{".lock": b"", "predictions.csv": b"image"}, {"pilot.json": b"{}"}], ids=str
)
def test_a_folder_of_something_else_is_refused_untouched(server, classifier_run, tmp_path, files):
    write(tmp_path, files)
    with pytest.raises(SystemExit, match="no pilot's"):
        main([server.url, str(classifier_run), "--once", "--output_dir", str(tmp_path)])
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == files
