import numpy as np
import pytest
from pydicom import DataElement, Dataset, config
from pydicom.sr.coding import Code

from shared_ops.outputs.coco import ACCEPTED, UNREVIEWED


def item(value_type, concept=None, children=(), **values):
    dataset = Dataset()
    dataset.update({"ValueType": value_type, **values})
    if concept:
        dataset.ConceptNameCodeSequence = [code(concept)]
    if children:
        dataset.ContentSequence = list(children)
    return dataset


def code(value, meaning=""):
    dataset = Dataset()
    dataset.add(DataElement("CodeValue", "SH", value, validation_mode=config.IGNORE))
    dataset.CodingSchemeDesignator, dataset.CodeMeaning = "DCM", meaning
    return dataset


@pytest.fixture
def ohif(report, drawn):
    """The tree that Cornerstone writes: each measurement of a tool repeats its coordinates."""

    def labelled(label, as_finding):
        if as_finding:
            return item("CODE", "121071", ConceptCodeSequence=[code("CORNERSTONEFREETEXT", label)])
        return item("TEXT", "121106", TextValue=label)

    def write(view, *tools, as_finding=False):
        source = Dataset()
        source.ReferencedSOPInstanceUID = view.uid
        groups = []
        for tool, form, points, *label in tools:
            image = item("IMAGE", ReferencedSOPSequence=[source])
            data = np.ravel(points).astype(float).tolist()
            graphic = item("SCOORD", None, [image], GraphicType=form, GraphicData=data)
            children = [
                item("TEXT", "112039", TextValue=f"Cornerstone3DTools@^0.1.0:{tool}"),
                *(labelled(one, as_finding) for one in label),
                item("NUM", "131191004", [graphic]),
                item("NUM", "G-A166", [graphic]),
            ]
            groups.append(item("CONTAINER", "125007", children))
        document = Dataset(report(view))
        observer = item("PNAME", "121008", PersonName="unknown^unknown")
        document.ContentSequence = [observer, item("CONTAINER", "126010", groups)]
        document.save_as(drawn / "report", implicit_vr=True)

    return write


def test_a_box_by_highdicom_lands_on_the_lesion_with_its_author(either, report, outlined):
    report(either)
    lesion = outlined().has_only(either)
    assert (lesion.kind, lesion.is_box, lesion.model_labelled) == ("mass", True, False)
    assert lesion.columns["drawn_by"] == "Reader^One"


@pytest.mark.parametrize(
    ("form", "points", "box"),
    [
        ("POLYLINE", [(20, 30), (60, 40), (30, 90)], (20, 30, 60, 90)),
        ("CIRCLE", [(50, 60), (53, 64)], (45, 55, 55, 65)),
        ("ELLIPSE", [(50, 20), (50, 80), (40, 50), (60, 50)], (40, 20, 60, 80)),
        # Half axes (12, 16) and (-4, 3) reach 12.65 across and 16.28 down.
        ("ELLIPSE", [(38, 34), (62, 66), (54, 47), (46, 53)], (37.35, 33.72, 62.65, 66.28)),
    ],
)
def test_each_kind_of_region(view, report, outlined, form, points, box):
    report(view, (form, points))
    assert not outlined().has_only(view, box, within=0.02).is_box


def test_a_point_is_a_calcification_but_not_a_mass(view, report, outlined):
    report(view, ("POINT", [(20.5, 30.5)]), finding=Code("129748009", "SCT", "Calcifications"))
    outlined().has_only(view, (20, 30, 21, 31))
    report(view, ("POINT", [(20.5, 30.5)]))
    outlined().refused("how large")


def test_another_models_report_is_model_labelled(view, report, outlined):
    report(view, by=None)
    lesion = outlined().has_only(view)
    assert (lesion.model_labelled, lesion.columns["drawn_by"]) == (True, "OtherNet")


@pytest.mark.parametrize("as_finding", [False, True])
def test_ohifs_repeated_coordinates_are_one_lesion(either, ohif, outlined, as_finding):
    corners = either.ring[[0, 1, 3, 2]]
    ohif(either, ("RectangleROI", "POLYLINE", corners, "Spiculated mass"), as_finding=as_finding)
    result = outlined()
    lesion = result.has_only(either)
    assert (lesion.kind, lesion.columns["drawn_by"]) == ("spiculated mass", "")
    assert result.fates == ["used"]


def test_our_marks_that_ohif_saves_again_count_once_they_are_renamed(view, ohif, outlined):
    ohif(view, ("RectangleROI", "POLYLINE", view.ring, f"{UNREVIEWED}, score 0.91"))
    outlined().refused("no reader has accepted")
    ohif(view, ("RectangleROI", "POLYLINE", view.ring, f"{ACCEPTED}, score 0.91"))
    lesion = outlined().has_only(view)
    assert (lesion.kind, lesion.model_labelled) == ("mass", True)


def test_a_mark_saved_again_without_its_label_is_known_by_our_report_in_the_export(
    view, source, report, ohif, outlined
):
    ours = report(view, by=None)
    ours.Manufacturer = "mammo-bundles"
    ours.save_as(source / "result.dcm")
    ohif(view, ("RectangleROI", "POLYLINE", view.ring))
    outlined().refused("no reader has accepted")
    ohif(view, ("RectangleROI", "POLYLINE", view.ring, "mass"))
    assert outlined().has_only(view).model_labelled


def test_a_ruler_matters_only_away_from_the_outlines(view, ohif, outlined):
    box = ("RectangleROI", "POLYLINE", view.ring)
    ohif(view, box, ("Length", "POLYLINE", view.ring[[0, 2]]))
    assert view.path in outlined().used
    for tool in [
        ("Length", "POLYLINE", [(5, 5), (20, 9)]),
        ("ArrowAnnotate", "POINT", [(5, 5), view.ring[0]]),
        ("Angle", "POLYLINE", [(5, 5), (20, 5), (20, 5), (20, 20)]),
    ]:
        ohif(view, box, tool)
        result = outlined()
        result.has_only(view)
        assert view.path not in result.used


def test_a_later_version_of_a_report_replaces_the_earlier(view, report, outlined):
    first = report(view, ("CIRCLE", [(20, 20), (25, 20)]), name="first")
    report(view, previous_versions=[first])
    result = outlined()
    result.has_only(view)
    assert result.fates == ["a later report replaces this one", "used"]


def test_a_report_on_another_womans_image_is_not_placed(view, report, drawn, outlined):
    document = report(view)
    document.PatientID = "P2"
    document.save_as(drawn / "report")
    outlined().refused("Patient ID")


@pytest.mark.parametrize("undefined_lengths", [False, True])
def test_a_report_that_was_cut_short_gives_nothing(
    view, report, drawn, outlined, undefined_lengths
):
    document = report(view, *(("CIRCLE", [(x, 20), (x + 5, 20)]) for x in (20, 60, 100)))
    for element in document.iterall():
        element.is_undefined_length = undefined_lengths and element.VR == "SQ"
    document.save_as(drawn / "report")
    whole = (drawn / "report").read_bytes()
    lengths = np.random.default_rng(0).integers(200, len(whole) - 1, 40)
    for number, length in enumerate(lengths):
        (drawn / f"cut{number}").write_bytes(whole[:length])
    result = outlined()
    assert len(result.lesions) == 3
    assert list(result.account["annotation"] != "") == [True] * 3 + [False] * 40


def test_no_graphic_of_a_report_goes_unlisted(view, report, drawn, outlined):
    document, source = Dataset(report(view)), Dataset()
    source.ReferencedSOPInstanceUID = view.uid
    image = item("IMAGE", ReferencedSOPSequence=[source])
    points = item("SCOORD", None, [image], GraphicType="MULTIPOINT", GraphicData=[5.0, 5, 9, 9])
    content = list(document.ContentSequence)
    group = content[-1].ContentSequence[0]
    inside = item("CONTAINER", "125007", [*group.ContentSequence, points])
    for children in ([inside], [*content, item("TEXT", "121071", [points])]):
        document.ContentSequence = children
        document.save_as(drawn / "report", implicit_vr=True)
        result = outlined()
        result.has_only(view)
        assert len(result.fates) == 2
        assert not result.used
