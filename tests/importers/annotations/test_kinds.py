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
