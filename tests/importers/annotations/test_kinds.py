import pytest

from shared_ops.importers.annotations.kinds import choose_kind, is_no_lesion


@pytest.mark.parametrize(
    ("names", "kind", "is_lesion"),
    [
        (("Segment_1", "Tissue"), "lesion", True),
        (("Lesion 2", "Mass"), "mass", True),
        (("Calcs_3", "Mass"), "calcs", True),
        (("BI-RADS 4", None), "bi-rads 4", True),
        (("Non-calcified mass",), "non-calcified mass", True),
        (("Skin thickening",), "skin thickening", True),
        (("Mass behind the nipple",), "mass behind the nipple", True),
        (("Pectoralis", "Mass"), "pectoralis", False),
        (("No finding",), "no finding", False),
        (("false-positive mass",), "false-positive mass", False),
        (("False negative",), "false negative", True),
        (("Triple-negative IDC",), "triple-negative idc", True),
        (("Mass, no calcifications",), "mass, no calcifications", True),
        (("IDC without calcifications",), "idc without calcifications", True),
        (("Non-mass",), "non-mass", True),
        (("No suspicious finding",), "no suspicious finding", False),
        (("PM", "Pectoral muscle"), "pectoral muscle", False),
        (("Not cancer",), "not cancer", True),
        (("Not a mass",), "not a mass", False),
        (("Normal tissue, no mass",), "normal tissue, no mass", False),
        (("FP", "Lesion"), "fp", False),
        (("False alarm",), "false alarm", False),
        (("reject",), "reject", False),
    ],
)
def test_what_names_say(names, kind, is_lesion):
    assert choose_kind(*names) == kind
    assert is_no_lesion(kind) != is_lesion


@pytest.mark.parametrize(
    ("kind", "bbox", "is_known"),
    [
        ("Right breast", [60, 30, 129, 150], True),
        ("Right breast", [10, 200, 20, 15], False),
        ("R nipple", [10, 200, 20, 15], True),
        ("behind the nipple", [10, 200, 20, 15], False),
    ],
)
def test_a_small_region_named_by_its_place_may_be_a_lesion(
    view, coco, outlined, kind, bbox, is_known
):
    coco(("R-MLO", [{"bbox": view.xywh}, {"bbox": bbox, "kind": kind}]))
    result = outlined()
    result.has_only(view)
    assert (view.path in result.used) == is_known


def test_a_mass_without_calcifications_is_none(view, coco, outlined):
    coco(("R-MLO", [{"bbox": view.xywh, "kind": "non-calcified mass"}]), name="first.json")
    coco(("R-MLO", [{"bbox": view.xywh}]))
    outlined().has_only(view)


def test_an_accepted_mark_stays_a_models_however_it_is_spelt(view, coco, outlined):
    coco(("R-MLO", [{"bbox": view.xywh, "kind": "accepted_model_labelled_mass"}]))
    assert outlined().has_only(view).model_labelled


def test_a_region_as_large_as_a_breast_must_be_named_as_a_lesion(view, coco, outlined):
    coco(("R-MLO", [{"bbox": [60, 30, 129, 150], "kind": "foreground"}]))
    outlined().refused("as large as a breast")
    coco(("R-MLO", [{"bbox": [60, 30, 129, 150], "kind": "calcifications"}]))
    outlined().has_only(view, (60, 30, 189, 180))
