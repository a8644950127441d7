"""Studies that Orthanc recycles. The tests' Orthanc keeps two patients."""

import json
import time

import pydicom

from shared_ops.release.orthanc.pilot import Pilot


def uids(files):
    return sorted(pydicom.dcmread(path).SOPInstanceUID for path in files)


def test_a_study_recycled_while_it_waits_is_named_in_the_log(
    server, gateway, classifier, studies, tmp_path, logged, runs
):
    pilot = Pilot(gateway.api, classifier, tmp_path)
    server.send([*studies[0], *studies[1]])
    # While the first woman is fetched, she gets a key object, so the second is now the oldest.
    first = server.id_of(studies[0][0], "Instance")

    def recycle_the_second():
        image = pydicom.dcmread(studies[0][0])
        image.update({"Modality": "KO", "SOPInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.4"})
        image.save_as(tmp_path / "key.dcm")
        server.send([tmp_path / "key.dcm", *studies[2]])

    gateway.faults[f"{first}/file"] = [recycle_the_second]
    pilot.catch_up()
    Pilot(gateway.api, classifier, tmp_path).catch_up()
    assert runs(tmp_path) == [("P21-000", "logged"), ("P21-001", "lost"), ("P21-002", "logged")]
    (lost,) = logged(tmp_path).query("outcome == 'lost'").itertuples()
    assert lost.study_id == pydicom.dcmread(studies[1][0]).StudyInstanceUID
    assert lost.images.split("|") == uids(studies[1])


def test_a_study_recycled_during_its_download_is_lost_and_can_be_sent_again(
    server, gateway, classifier, studies, tmp_path, runs
):
    pilot = Pilot(gateway.api, classifier, tmp_path)
    server.send(studies[0])
    gateway.faults["/file"] = [None, lambda: server.delete(f"/studies/{study}")]
    study = server.id_of(studies[0][0])
    pilot.catch_up()
    server.send(studies[0])
    pilot.catch_up()
    assert runs(tmp_path) == [("P21-000", "lost"), ("P21-000", "logged")]


def test_a_study_recycled_with_its_changes_leaves_a_gap_in_the_log(
    server, classifier, studies, tmp_path, logged, runs
):
    Pilot(server.api, classifier, tmp_path)
    server.send([studies[0][0], studies[1][0], studies[2][0]])
    for _ in range(2):
        Pilot(server.api, classifier, tmp_path).catch_up()
    assert runs(tmp_path) == [("", "lost"), ("P21-001", "logged"), ("P21-002", "logged")]
    # NewInstance, NewSeries, NewStudy and NewPatient
    assert "deleted 4 of its changes" in logged(tmp_path).query("entry == 'gap'")["reason"].item()


def test_a_gap_at_the_end_counts_but_not_one_before_the_first_start(
    server, classifier, studies, tmp_path, runs
):
    def come_and_go():
        server.send(studies[0][:1], settle=False)
        server.delete(f"/studies/{server.id_of(studies[0][0])}")

    server.send(studies[1][:1])
    come_and_go()
    new = Pilot(server.api, classifier, tmp_path / "new")
    every = Pilot(server.api, classifier, tmp_path / "every", backlog=True)
    new.catch_up()
    every.catch_up()
    assert (runs(tmp_path / "new"), runs(tmp_path / "every")) == ([], [("P21-001", "logged")])
    come_and_go()
    new.catch_up()
    assert runs(tmp_path / "new") == [("", "lost")]


def test_a_study_recycled_after_its_results_is_no_loss(server, classifier, studies, tmp_path, runs):
    pilot = Pilot(server.api, classifier, tmp_path, store=True)
    server.send(studies[0])
    pilot.catch_up()
    server.delete(f"/studies/{server.id_of(studies[0][0])}")
    pilot.catch_up()
    assert runs(tmp_path) == [("P21-000", "stored")]


def test_scores_are_kept_and_no_empty_study_is_made_if_it_goes_before_they_are_stored(
    server, classifier, studies, tmp_path, monkeypatch, logged, runs
):
    pilot = Pilot(server.api, classifier, tmp_path, store=True)
    server.send(studies[0])
    predict = classifier.predict

    def slowly(folder):
        server.delete(f"/studies/{server.id_of(studies[0][0])}")
        return predict(folder)

    monkeypatch.setattr(classifier, "predict", slowly)
    pilot.catch_up()
    assert runs(tmp_path) == [("P21-000", "failed")]
    assert list(logged(tmp_path)["entry"]) == ["breast", "breast", "failure"]
    assert server.api.json("/studies") == []


def test_an_image_deleted_while_its_study_waits_is_listed(
    server, gateway, classifier, studies, tmp_path, logged
):
    pilot = Pilot(gateway.api, classifier, tmp_path)
    server.send(studies[0])
    image = server.id_of(studies[0][0], "Instance")
    gateway.faults[f"{image}/file"] = [lambda: server.delete(f"/instances/{image}")]
    pilot.catch_up()
    server.settle()
    Pilot(gateway.api, classifier, tmp_path).catch_up()
    (skipped,) = logged(tmp_path).query("outcome == 'logged' and entry == 'skipped'").itertuples()
    assert [skipped.images] == uids(studies[0][:1])


def test_new_studies_are_found_when_the_list_of_changes_is_cleared(
    server, classifier, studies, tmp_path, runs
):
    server.send(studies[0][:1])
    time.sleep(1)  # Orthanc's dates count whole seconds
    pilot = Pilot(server.api, classifier, tmp_path)
    server.send(studies[1][:1])
    server.delete("/changes")
    pilot.catch_up()
    assert runs(tmp_path) == [("", "lost"), ("P21-001", "logged")]
    assert json.loads((tmp_path / "pilot.json").read_text())["waiting"] == []
