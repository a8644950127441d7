"""This project's own results, after a reader or a viewer has been at them."""

import numpy as np
import pytest
from highdicom import pr
from pydicom import dcmread

from shared_ops.cohort.records import CohortImage
from shared_ops.importers.annotations.drawings import UNREVIEWED
from shared_ops.outputs.coco import ACCEPTED, write_coco
from shared_ops.outputs.dicom import write_dicom_results
from shared_ops.outputs.results import ImageResult, Mark, ModelSummary, Results
from shared_ops.reading import read_header

FALSE_MARK = (10, 200, 30, 215)


@pytest.fixture
def results(view):
    model = ModelSummary("detector", "Net", "small", "1", "0123abcd", "-", "-", False, None)
    image = CohortImage("R-MLO", view.path, read_header(view.path), side="R", view="MLO")
    case = ImageResult(image, (Mark(FALSE_MARK, 0.9, True),))
    return Results(model, [case], paths={"R-MLO": view.path})


@pytest.fixture
def ours(results, tmp_path):
    files = write_dicom_results(tmp_path / "results", results.model, results)
    return {path.name.partition(".")[0]: dcmread(path) for path in files}


def as_a_viewers(dataset):
    dataset.Manufacturer, dataset.SeriesDescription = "Viewer", "Saved"
    dataset.pop("CodingSchemeIdentificationSequence", None)
    if "ContentLabel" in dataset:
        dataset.ContentLabel = "SAVED"


def groups_of(document):
    containers = [one for one in document.ContentSequence if one.ValueType == "CONTAINER"]
    (measurements,) = [
        one for one in containers if one.ConceptNameCodeSequence[0].CodeValue == "126010"
    ]
    return measurements.ContentSequence


@pytest.mark.parametrize("keeps_tracking", [True, False])
@pytest.mark.parametrize("resaved", [False, True])
def test_a_state_that_a_reader_added_to_gives_her_box_and_not_ours(
    view, ours, drawn, outlined, resaved, keeps_tracking
):
    state = ours["PR"]
    state.ContentCreatorName = "Reader^Two"
    graphics = state.GraphicAnnotationSequence[0].GraphicObjectSequence
    if resaved:
        as_a_viewers(state)
    if not keeps_tracking:
        del graphics[0].TrackingID, graphics[0].TrackingUID
    graphics.append(pr.GraphicObject("POLYLINE", view.ring.astype(float), "PIXEL"))
    state.save_as(drawn / "state.dcm")
    result = outlined()
    lesion = result.has_only(view)
    assert (lesion.model_labelled, lesion.columns["drawn_by"]) == (False, "Reader^Two")
    assert result.fates[:2] == [UNREVIEWED, "used"]
    assert not result.used  # our mark is undecided
    del graphics[0]
    del state.GraphicAnnotationSequence[0].TextObjectSequence[-1]
    state.save_as(drawn / "state.dcm")
    assert outlined().used == {view.path}


@pytest.mark.parametrize("lost", ["anchor", "texts", "all"])
def test_our_box_in_a_state_that_no_longer_names_it_is_no_truth(
    ours, source, drawn, outlined, lost
):
    state = ours["PR"]
    if lost == "all":
        state.save_as(source / "result.dcm")
    if lost != "texts":
        as_a_viewers(state)
    (annotation,) = state.GraphicAnnotationSequence
    del annotation.GraphicObjectSequence[0].TrackingID
    if lost == "anchor":
        annotation.TextObjectSequence[-1].AnchorPoint = [90.0, 90.0]
    else:
        del annotation.TextObjectSequence
    state.save_as(drawn / "state.dcm")
    outlined().refused(UNREVIEWED)


@pytest.mark.parametrize("comment", [None, f"{ACCEPTED}, score 0.9", "mass"])
@pytest.mark.parametrize("in_ours", [True, False])
def test_a_report_that_joins_our_groups_and_a_readers(
    view, ours, report, drawn, outlined, in_ours, comment
):
    report(view)
    hers, own = dcmread(drawn / "report"), groups_of(ours["SR"])
    mark = next(one for one in own if one.ValueType == "CONTAINER")
    if comment:
        mark.ContentSequence[-1].TextValue = comment
    else:
        del mark.ContentSequence[-1]  # version 0.1.0 wrote none
    if in_ours:
        own.append(groups_of(hers)[0])
    else:
        groups_of(hers).extend(one for one in own if one.ValueType == "CONTAINER")
    (ours["SR"] if in_ours else hers).save_as(drawn / "report")
    result = outlined()
    found = {tuple(np.rint(one.box)): one.model_labelled for one in result.lesions}
    assert found == {view.box: False} | ({FALSE_MARK: True} if comment else {})
    assert bool(result.used) == bool(comment)


def test_a_renamed_mark_is_known_by_our_coco_file_in_the_export(
    view, results, source, coco, outlined
):
    write_coco(source, results)
    coco(("R-MLO", [{"bbox": [10, 200, 20, 15]}]))
    assert outlined().has_only(view, FALSE_MARK).model_labelled
