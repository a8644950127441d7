"""One report for two models, and the layout that OHIF was seen to need."""

from dataclasses import replace

import pydicom
import pytest

from shared_ops.cohort.records import Skipped
from shared_ops.outputs.combined import combine
from shared_ops.outputs.dicom import write_studies
from tests.outputs.dicom.helpers import (
    BREASTS,
    CLASSIFIER,
    assert_valid,
    children,
    classified,
    detected,
    edit,
    groups,
    needs_validators,
    numbers,
    read_back,
    texts,
    uid_of,
    write_study,
)

MARKS = [("A/L-CC", 5, 6, 7, 8, 0.6, True), ("A/R-MLO", 10, 20, 50, 80, 0.875, True)]


def test_two_models_give_one_set_that_says_what_each_cannot_find(tmp_path):
    paths, _ = write_study(tmp_path)
    marks = detected(paths, MARKS)
    files = write_studies(tmp_path / "both", combine(classified(paths, BREASTS), marks))
    assert sorted(path.name.split(".")[0] for path in files) == ["CAD", *["PR"] * 4, "SR"]
    report, states = read_back(files)
    assert len(report.content.get_planar_roi_measurement_groups()) == 2
    scores = [numbers(group)["Probability of cancer"] for group in groups(report, "breast")]
    assert scores == [0.0004, 0.625]
    assert "Marks flagged: 2. Breasts flagged: 1." in texts(report)
    assert report.SeriesDescription == "Research use only: MIME-ViT + MVPT-NET, flagged"
    assert marks.model.cannot_find in texts(report) and CLASSIFIER.cannot_find in texts(report)
    assert all(marks.model.cannot_find in texts(state) for state in states.values())
    alone = write_studies(tmp_path / "alone", combine(marks))
    shared_names = {path.name for path in alone} & {path.name for path in files}
    assert [name[:2] for name in shared_names] == ["PR"] * 4


def test_a_breast_that_one_model_left_out_makes_the_study_partly_analysed(tmp_path):
    paths, _ = write_study(tmp_path)
    scores = classified(paths, BREASTS[:1])
    scores = replace(scores, skipped_files=[Skipped("A/R-CC", "It has no partner.")])
    report, _ = read_back(write_studies(tmp_path, combine(detected(paths), scores)))
    assert report.SeriesDescription.endswith("0 flagged, partly analysed")
    assert "not analysed by a model: R CC, R MLO." in texts(report)
    assert "Skipped: Classifier: It has no partner." in texts(report)


@needs_validators
def test_long_names_leave_room_for_the_outcome(tmp_path):
    paths, _ = write_study(tmp_path)
    results = detected(paths, MARKS, {"A/L-CC": "It is blank."})
    results = replace(results, model=replace(results.model, name="Net" * 20))
    files = write_studies(tmp_path, combine(results))
    assert read_back(files)[0].SeriesDescription.endswith("1 flagged, partly analysed")
    assert_valid(files)


@needs_validators
@pytest.mark.parametrize("lacking", [{}, {"SeriesInstanceUID": None}, {"Rows": None}])
def test_beside_marks_every_group_has_coordinates_under_its_first_number(tmp_path, lacking):
    paths, _ = write_study(tmp_path)
    scores = classified(paths, BREASTS[1:])
    edit(paths["A/L-MLO"], **lacking)
    files = write_studies(tmp_path, combine(detected(paths, MARKS, {"A/L-MLO": "cut"}), scores))
    assert_valid(files[:1])
    report = pydicom.dcmread(files[0])
    assert report.ConceptNameCodeSequence[0].CodeValue == "126000"
    found = children(report, "Imaging Measurements", "Measurement Group")
    assert len(found) == 2 + 1 + 4
    places = []
    for group in found:
        (place,) = next(
            one for one in group.ContentSequence if one.ValueType == "NUM"
        ).ContentSequence
        image = place.ContentSequence[0].ReferencedSOPSequence[0].ReferencedSOPInstanceUID
        places.append((image, place.GraphicData))
    top = uid_of(paths["A/R-MLO"])
    assert places[0] == (top, [10, 20, 50, 20, 50, 80, 10, 80, 10, 20])
    assert places[2][0] == top  # the breast's score is on the image that is shown first
    assert all(points[:2] == points[2:] for _, points in places[2:])  # a caption draws nothing
    (label,) = children(found[0], "Comment")
    assert label.TextValue == "unreviewed model-labelled mark, score 0.88"


def test_without_marks_the_report_is_text(tmp_path):
    paths, _ = write_study(tmp_path)
    report = pydicom.dcmread(write_studies(tmp_path, combine(detected(paths)))[0])
    assert report.ConceptNameCodeSequence[0].CodeValue == "126001"
    values = {(one.keyword, one.value) for one in report.iterall() if one.VR == "CS"}
    assert not values & {("ValueType", "SCOORD"), ("ContinuityOfContent", "CONTINUOUS")}
