"""Faults of Orthanc, or of a gateway before it."""

import pytest

from shared_ops.release.orthanc import command
from shared_ops.release.orthanc import pilot as pilots
from shared_ops.release.orthanc.pilot import Pilot

REQUESTS = ("last", "since", "/study$", "/series$", "studies/[^/]+$", "/tags", "/file", "POST")
LASTING = 1000


def test_a_passing_fault_of_any_kind_on_any_request_leaves_no_trace(
    server, gateway, classifier_run, studies, tmp_path, runs
):
    server.send(studies[0])
    faults = [502, 503, 429, 408, "web page", "cut short", 500, "hang up"]
    for at, request in enumerate(REQUESTS):
        gateway.faults[request] = [faults[at], faults[at - 1]]
    options = ["--once", "--store", "--backlog", "--output_dir", str(tmp_path)]
    command.main([gateway.url, str(classifier_run), *options])
    assert not any(gateway.faults.values())
    assert runs(tmp_path) == [("P21-000", "stored")]
    assert server.modalities() == ["MG"] * 4 + ["SR"]


@pytest.mark.parametrize("fault", [500, 404, 401, "web page"])
def test_the_pilot_outlasts_an_outage_that_begins_amid_a_study(
    running, gateway, classifier_run, studies, tmp_path, monkeypatch, runs, fault
):
    running.holding(studies[0])
    polls = []

    def sleep(seconds):
        if seconds == command.POLL_SECONDS:
            polls.append(runs(tmp_path))
            if len(polls) == 5:
                gateway.faults.clear()
            if len(polls) == 7:
                raise KeyboardInterrupt

    def break_down():
        gateway.faults = {"": [fault] * LASTING}
        return fault

    gateway.faults["/file"] = [None, break_down]
    monkeypatch.setattr(command.time, "sleep", sleep)
    with pytest.raises(KeyboardInterrupt):
        command.main([gateway.url, str(classifier_run), "--backlog", "--output_dir", str(tmp_path)])
    assert polls == [[]] * 5 + [[("P21-000", "logged")]] * 2


@pytest.mark.parametrize(
    ("route", "fault"), [("file", 500), ("file", "hang up"), ("file", "web page"), ("tags", 503)]
)
def test_a_study_with_a_lasting_fault_is_logged_once_blocks_no_other_and_is_not_given_up(
    running, gateway, classifier, studies, tmp_path, monkeypatch, runs, route, fault
):
    running.holding([*studies[0], *studies[1]])
    pilot = Pilot(gateway.api, classifier, tmp_path, backlog=True)
    bad = f"{running.id_of(studies[0][0], 'Instance')}/{route}"
    gateway.faults[bad] = [fault] * LASTING
    monkeypatch.setattr(pilots, "POLL_SECONDS", 0)
    for _ in range(pilots.MAX_STARTS + 2):
        pilot.catch_up()
    assert runs(tmp_path) == [("P21-000", "delayed"), ("P21-001", "logged")]
    gateway.faults.clear()
    pilot.catch_up()
    assert runs(tmp_path)[2:] == [("P21-000", "logged")]


def test_a_delayed_study_is_not_asked_for_at_every_poll_and_fails_a_single_pass(
    server, gateway, classifier, classifier_run, studies, tmp_path, monkeypatch
):
    monkeypatch.setattr(pilots, "POLL_SECONDS", 1000)
    pilot = Pilot(gateway.api, classifier, tmp_path)
    server.send(studies[0][:1])
    gateway.faults["/file"] = [500] * LASTING
    pilot.catch_up()
    pilot.catch_up()
    assert len(gateway.faults["/file"]) == LASTING - 3
    with pytest.raises(SystemExit, match=r"delayed by .*: 1\."):
        command.main([gateway.url, str(classifier_run), "--once", "--output_dir", str(tmp_path)])


def test_a_fault_does_not_unsettle_a_study_that_has_its_results(
    server, gateway, classifier, studies, tmp_path, runs
):
    pilot = Pilot(gateway.api, classifier, tmp_path, store=True)
    server.send(studies[0][:1])
    gateway.faults["POST"] = [lambda: gateway.faults.update({"/series$": [500] * LASTING})]
    pilot.catch_up()  # its own report puts the study on the list again
    pilot.catch_up()
    assert len(pilot.delays) == 1
    assert runs(tmp_path) == [("P21-000", "stored")]


def test_an_image_whose_study_cannot_be_asked_for_does_not_hold_up_the_changes(
    server, gateway, classifier, studies, tmp_path, runs
):
    pilot = Pilot(gateway.api, classifier, tmp_path)
    server.send([studies[0][0], studies[1][0]])
    image = server.id_of(studies[0][0], "Instance")
    gateway.faults[f"{image}/study"] = [500] * LASTING
    pilot.catch_up()
    assert runs(tmp_path) == [("P21-000", "logged"), ("P21-001", "logged")]
    assert pilot.place.instances == [image]
    gateway.faults.clear()
    pilot.catch_up()
    assert (pilot.place.instances, len(runs(tmp_path))) == ([], 2)


@pytest.mark.parametrize(
    ("status", "outcomes"), [(507, ["delayed", "stored"]), (403, ["failed"])], ids=str
)
def test_scores_are_logged_when_results_cannot_be_stored(
    server, gateway, classifier, studies, tmp_path, logged, runs, status, outcomes
):
    pilot = Pilot(gateway.api, classifier, tmp_path, store=True)
    server.send(studies[0])
    gateway.faults["POST"] = [status] * LASTING
    pilot.catch_up()
    assert list(logged(tmp_path)["entry"]) == ["breast", "breast", "failure"]
    gateway.faults.clear()
    server.settle()
    Pilot(gateway.api, classifier, tmp_path, store=True).catch_up()
    assert [outcome for _, outcome in runs(tmp_path)] == outcomes
