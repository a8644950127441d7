import pandas as pd
import pytest

from shared_ops.errors import UserError
from shared_ops.outputs.coco import UNREVIEWED

ELSEWHERE = [10, 200, 20, 15]


@pytest.fixture
def labels(tmp_path):
    def write(left, right):
        (tmp_path / "labels.csv").write_text(f"patient_id,side,label\nP1,L,{left}\nP1,R,{right}\n")
        return str(tmp_path / "labels.csv")

    return write


def usable(result):
    return sorted(path.stem for path in result.used)


@pytest.mark.parametrize("lesion_free", [False, True])
@pytest.mark.parametrize("right", ["", "normal", "invasive"])
def test_no_view_of_a_cancer_or_a_lesion_becomes_lesion_free(
    views, view, coco, labels, outlined, right, lesion_free
):
    coco(*((name, [{"bbox": view.xywh}] * (name == "R-MLO")) for name in views))
    assert usable(outlined(labels=labels("dcis", right), lesion_free=lesion_free)) == ["R-MLO"]


def test_an_image_that_is_only_listed_is_lesion_free_if_the_user_says_so(view, coco, outlined):
    coco(("R-MLO", [{"bbox": view.xywh}]), ("L-CC", []))
    result = outlined()
    assert usable(result) == ["R-MLO"]
    assert "--lesion_free true" in result.summary
    assert usable(outlined(lesion_free="true")) == ["L-CC", "R-MLO"]


def test_an_annotation_that_was_not_placed_keeps_its_image_from_the_detector(
    view, coco, labels, outlined
):
    coco(("R-MLO", [{"bbox": view.xywh}, {"bbox": None}]), ("L-CC", [{"bbox": [900, 9, 9, 9]}]))
    result = outlined(labels=labels("normal", "benign"))
    result.has_only(view)
    assert "L-CC" not in usable(result)
    assert "R-MLO" not in usable(result)


def test_two_readings_of_a_lesion_are_one_lesion(view, report, coco, outlined):
    left, top, width, height = view.xywh
    nearly = [left + 3, top - 2, width, height]
    report(view)
    coco(("R-MLO", [{"bbox": nearly, "score": 0.9}, {"bbox": nearly, "kind": "calcification"}]))
    result = outlined()
    assert [
        (one.kind, one.box == view.box) for one in result.lesions if not one.model_labelled
    ] == [("mass", True)]
    assert sorted(result.fates) == ["another annotation outlines the same lesion", "used", "used"]


def test_a_mark_left_undecided_beside_a_readers_own_keeps_the_image_out(view, coco, outlined):
    mark = {"bbox": ELSEWHERE, "kind": UNREVIEWED}
    coco(("R-MLO", [mark]), name="marks.coco.json", contributor="mammo-bundles MIME-ViT")
    coco(("R-MLO", [{"bbox": view.xywh}]))
    assert usable(outlined()) == ["R-MLO"]
    coco(("R-MLO", [{"bbox": view.xywh}, mark]))
    result = outlined()
    assert not result.has_only(view).model_labelled
    assert not result.used


def test_a_mark_that_was_only_renamed_is_still_model_labelled(view, coco, outlined):
    coco(("R-MLO", [{"bbox": view.xywh, "kind": UNREVIEWED}]), name="marks.coco.json")
    coco(("R-MLO", [{"bbox": [value + 0.004 for value in view.xywh]}]))
    assert outlined().has_only(view).model_labelled


def test_an_existing_cohort_gains_outlines_and_loses_nothing(views, view, source, coco, outlined):
    left, top, right, bottom = view.box
    (source / "manifest.csv").write_text(
        "image;patient_id;label;split;annotated;site\n"
        "P1/R-MLO.dcm;007;invasive;test;;Leeds\nP1/L-CC.dcm;007;benign;;no;Oslo\n"
    )
    (source / "lesions.csv").write_text(
        "image,kind,x_min,y_min,x_max,y_max,grade,model_labelled\n"
        f"P1/R-MLO.dcm,mass,{left + 4},{top + 4},{right},{bottom},1,\n"
        "P1/R-MLO.dcm,cyst,10,200,30,215,2,yes\n"
    )
    (source / "label_rule.txt").write_text("By biopsy.\n")
    coco(("R-MLO", [{"bbox": view.xywh}]), ("L-CC", [{"bbox": views["L-CC"].xywh}]))
    result = outlined()
    for again in (result, outlined(result.folder / "manifest.csv")):
        new, old = again.on(view)
        assert (new.box, old.box, old.kind) == (view.box, (10, 200, 30, 215), "cyst")
        assert (old.is_box, old.model_labelled, old.columns["grade"]) == (True, True, "2")
        assert usable(again) == ["L-CC", "R-MLO"]
        manifest = pd.read_csv(again.folder / "manifest.csv", dtype=str)
        assert manifest[["patient_id", "label", "split", "site"]].to_numpy().tolist() == [
            ["007", "invasive", "test", "Leeds"],
            ["007", "benign", "test", "Oslo"],
        ]
        assert "Label rule: By biopsy." in again.summary


def test_every_file_is_accounted_for(view, source, report, drawn, outlined):
    report(view)
    files = {"a.json": "{", "b.json": "[1]", "c.zip": "PK", "d.xml": "<a/>", "e.seg.nrrd": "NRRD"}
    for name, content in files.items():
        (drawn / name).write_text(content)
    result = outlined(annotations=source.parent)
    assert [name.rpartition("/")[2] for name in result.account["file"]] == ["report", *files]
    assert result.fates[0] == "used"
    with pytest.raises(UserError, match=r"holds no annotations.*export it as COCO"):
        outlined(annotations=drawn / "b.json")
    with pytest.raises(UserError, match="no such file or folder"):
        outlined(annotations=drawn / "absent")


def test_a_breast_with_an_annotation_in_doubt_has_no_lesion_free_view(views, coco, outlined):
    coco(("R-MLO", [{"keypoints": [50, 60, 2]}]), ("R-CC", []), ("L-CC", []))
    assert usable(outlined(lesion_free=True)) == ["L-CC"]


def test_a_breasts_first_lesion_ends_its_other_views_being_lesion_free(views, view, coco, outlined):
    coco(("L-CC", [{"bbox": views["L-CC"].xywh}]), ("R-CC", []), ("R-MLO", []))
    first = outlined(lesion_free=True)
    assert usable(first) == ["L-CC", "R-CC", "R-MLO"]
    coco(("R-MLO", [{"bbox": view.xywh}]))
    assert usable(outlined(first.folder)) == ["L-CC", "R-MLO"]
