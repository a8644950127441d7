import pytest

from shared_ops.outputs.coco import picture_name


@pytest.mark.parametrize(
    "name",
    [
        "P1/R-MLO.dcm",
        "p1_r_mlo.PNG",
        "images\\P1\\R-MLO.dcm.jpg",
        "/home/reader/pictures/P1/R-MLO.png",
        "images/0f3a9c21__7be04d11-P1_R-MLO.png",
        "/data/upload/3/7be04d11-P1%20R-MLO.png",
        "/data/local-files/?d=P1/R-MLO.png",
        "images/12345678-{uid}_x8Ks2Lq.png",
        f"images/7be04d11-{picture_name('P1/R-MLO.dcm')}",
    ],
)
def test_the_names_that_tools_give_a_picture(view, add_view, coco, outlined, name):
    add_view("R-MLO", "P2")
    coco((name.format(uid=view.uid), [{"bbox": view.xywh}]))
    outlined().has_only(view)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("R-MLO.png", "several images"),
        ("P9/R-MLO.png", "no image"),
        ("P9/L-CC.png", "no image"),
        ("20200301-L-CC.png", "no image"),
        ("P2/R-MLO.png", "not in the cohort"),
    ],
)
def test_a_name_that_may_be_another_womans_is_not_placed(
    view, add_view, coco, outlined, name, words
):
    add_view("R-MLO", "P2").change(PaddleDescription="SPOT")
    coco((name, [{"bbox": view.xywh}]))
    outlined().refused(words)


def test_a_uid_that_two_images_share_yields_to_the_name(view, views, report, coco, outlined):
    views["L-CC"].change(SOPInstanceUID=view.uid)
    report(view)
    outlined().refused("several images")
    coco(("R-MLO.png", [{"bbox": view.xywh}], {"sop_instance_uid": view.uid}))
    outlined().has_only(view)
