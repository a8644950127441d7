"""The pilot's ordinary course, beside a real Orthanc."""

import signal
import subprocess
import sys

import pydicom
import pytest

from shared_ops.errors import UserError
from shared_ops.release.orthanc.command import main
from shared_ops.release.orthanc.pilot import Pilot
from shared_ops.release.orthanc.server import ServerFault


def test_results_join_the_study_once_and_again_after_a_late_image(
    server, models, studies, tmp_path, logged, runs
):
    pilot = Pilot(server.api, models, tmp_path, store=True)
    server.send(studies[0][:3])
    pilot.catch_up()
    assert server.modalities() == ["MG"] * 3 + ["PR"] * 3 + ["SR"] * 2

    server.settle()
    last = server.api.json("/changes?last")["Last"]
    pilot.catch_up()
    assert server.api.json("/changes?last")["Last"] == last
    assert runs(tmp_path) == [("P21-000", "stored")]

    server.send(studies[0][3:])
    Pilot(server.api, models, tmp_path, store=True).catch_up()
    # The late view informs the marks of its breast's other view, which may then be drawn anew.
    assert server.modalities() in (["MG"] * 4 + ["PR"] * states + ["SR"] * 4 for states in (4, 5))
    assert runs(tmp_path) == [("P21-000", "stored")] * 2
    assert "skipped" not in set(logged(tmp_path)["entry"])  # our own objects are not fetched
    assert {path.suffix for path in tmp_path.rglob("*") if path.is_file()} == {".csv", ".json"}


def test_by_default_only_new_studies_are_logged_and_nothing_is_stored(
    server, classifier, studies, classifier_run, tmp_path, logged, runs
):
    command = [server.url, str(classifier_run), "--once", "--output_dir"]
    server.send(studies[0])
    main([*command, str(tmp_path / "new")])
    server.send(studies[1])
    main([*command, str(tmp_path / "new")])
    assert runs(tmp_path / "new") == [("P21-001", "logged")]
    assert server.api.json("/statistics")["CountInstances"] == 8

    rows = logged(tmp_path / "new").query("entry == 'breast'").set_index("side")
    expected = classifier.predict(studies[1][0].parent).predictions.set_index("side")
    assert dict(rows["p_malignant"]) == pytest.approx(dict(expected["p_malignant"]), abs=1e-6)
    left = [pydicom.dcmread(path).SOPInstanceUID for path in studies[1][:2]]
    assert rows["images"]["L"].split("|") == left

    with pytest.raises(SystemExit, match="Give a new output_dir"):
        main([*command, str(tmp_path / "new"), "--store"])
    main([*command, str(tmp_path / "all"), "--backlog"])
    assert runs(tmp_path / "all") == [("P21-000", "logged"), ("P21-001", "logged")]


def test_a_study_is_awaited_and_not_lost_when_orthanc_restarts(
    server, models, studies, tmp_path, runs
):
    server.stop()
    server.start(stable_age=3600)
    pilot = Pilot(server.api, models, tmp_path)
    server.send(studies[0], settle=False)
    pilot.catch_up()
    server.stop()
    try:
        with pytest.raises(ServerFault):
            pilot.catch_up()
    finally:
        server.start()
    assert runs(tmp_path) == []
    Pilot(server.api, models, tmp_path).catch_up()
    assert runs(tmp_path) == [("P21-000", "logged")]


def failing(monkeypatch, model, *errors):
    """Make the model's next predictions raise these errors."""
    predict, left = model.predict, list(errors)

    def instead(data):
        if left:
            raise left.pop(0)
        return predict(data)

    monkeypatch.setattr(model, "predict", instead)


def test_a_failed_study_is_logged_blocks_no_other_and_can_be_retried(
    server, models, studies, tmp_path, monkeypatch, logged, runs
):
    pilot = Pilot(server.api, models, tmp_path, store=True)
    server.send([*studies[0], *studies[1]])
    failing(monkeypatch, models, RuntimeError("no memory"))
    pilot.catch_up()
    pilot.catch_up()
    assert runs(tmp_path) == [("P21-000", "failed"), ("P21-001", "stored")]
    assert "no memory" in logged(tmp_path).query("entry == 'failure'")["reason"].item()
    assert server.api.json("/statistics")["CountInstances"] == 8 + 6
    assert not list(tmp_path.glob("images-*"))
    pilot.retry_failed()
    pilot.catch_up()
    assert runs(tmp_path)[2:] == [("P21-000", "stored")]


def test_a_study_that_kills_the_process_is_given_up_but_ctrl_c_does_not_count(
    server, models, studies, tmp_path, monkeypatch, runs
):
    Pilot(server.api, models, tmp_path)
    server.send(studies[0])
    ends = [KeyboardInterrupt(), SystemExit(), SystemExit(), SystemExit()]
    failing(monkeypatch, models, *ends)
    for end in ends:
        with pytest.raises(type(end)):
            Pilot(server.api, models, tmp_path).catch_up()
    Pilot(server.api, models, tmp_path).catch_up()
    assert runs(tmp_path) == [("P21-000", "failed")]


def test_other_modalities_are_left_alone_and_unusable_mammograms_are_listed(
    server, models, studies, tmp_path, logged, runs
):
    for (path, *_), changed in zip(
        studies[:2], [{"Modality": "CT"}, {"PresentationIntentType": "FOR PROCESSING"}], strict=True
    ):
        image = pydicom.dcmread(path)
        image.update(changed)
        image.save_as(tmp_path / f"{image.PatientID}.dcm")
    pilot = Pilot(server.api, models, tmp_path, store=True)
    server.send(tmp_path.glob("*.dcm"))
    pilot.catch_up()
    assert runs(tmp_path) == [("P21-001", "stored")]
    assert list(logged(tmp_path)["entry"]) == ["skipped", "skipped"]
    described = [one["MainDicomTags"] for one in server.api.json("/series?expand")]
    reports = [tags["SeriesDescription"] for tags in described if tags["Modality"] == "SR"]
    assert [text.endswith("not analysed") for text in reports] == [True, True]  # with the CAD SR


@pytest.mark.parametrize("earlier", [{"since": 10**6}, {"since": 0, "last_id": "of another"}])
def test_a_replaced_database_is_noticed(server, models, studies, tmp_path, earlier):
    pilot = Pilot(server.api, models, tmp_path)
    server.send(studies[0][:1], settle=False)
    pilot.place.since += earlier["since"] + 1
    pilot.place.last_id = earlier.get("last_id")
    with pytest.raises(UserError, match="has been replaced"):
        pilot.catch_up()


def test_credentials_come_only_from_the_environment(server, tmp_path, monkeypatch):
    monkeypatch.setenv("ORTHANC_PASSWORD", "mistyped")
    for url in (server.url, server.url.replace("//", "//pilot:mistyped@")):
        with pytest.raises(SystemExit, match="ORTHANC_PASSWORD") as error:
            main([url, "models", "--output_dir", str(tmp_path)])
        assert "mistyped" not in str(error.value)


def test_ctrl_c_ends_it_with_one_line_and_leaves_no_images(
    server, gateway, classifier, classifier_run, studies, tmp_path, runs
):
    Pilot(gateway.api, classifier, tmp_path)
    server.send(studies[0])
    module = [sys.executable, "-m", "shared_ops.release.orthanc"]
    gateway.faults["/file"] = [None, lambda: process.send_signal(signal.SIGINT) or "hang up"]
    process = subprocess.Popen(
        [*module, gateway.url, classifier_run, "--once", "--output_dir", tmp_path],
        stderr=subprocess.PIPE,
        text=True,
    )
    lines = process.communicate(timeout=300)[1].splitlines()
    assert "Following" in lines[-2]
    assert lines[-1] == "Stopped. The same command carries on from here."
    assert process.returncode == 130
    assert not list(tmp_path.glob("images-*"))
    Pilot(gateway.api, classifier, tmp_path).catch_up()
    assert runs(tmp_path) == [("P21-000", "logged")]
