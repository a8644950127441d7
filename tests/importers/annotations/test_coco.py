import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as cocomask

from shared_ops.importers.annotations.coco import _mask
from shared_ops.reading import read_mammogram


def compressed(mask):
    encoded = cocomask.encode(np.asfortranarray(mask))
    return {"size": encoded["size"], "counts": encoded["counts"].decode()}


def uncompressed(mask):
    flat = np.r_[0, mask.ravel(order="F")]
    runs = np.diff(np.r_[0, np.flatnonzero(np.diff(flat)), mask.size])
    encoded = {"size": list(mask.shape), "counts": runs.tolist()}
    assert cocomask.frPyObjects(encoded, *mask.shape) == cocomask.encode(np.asfortranarray(mask))
    return encoded


@pytest.mark.parametrize("form", ["box", "polygon", "compressed", "uncompressed"])
def test_each_form_lands_on_the_lesion(either, coco, outlined, form):
    segmentation = {
        "box": [],
        "polygon": [either.ring[:4].ravel().tolist()],
        "compressed": compressed(either.mask()),
        "uncompressed": uncompressed(either.mask()),
    }[form]
    bbox = either.xywh if form == "box" else [0, 0, 9, 9]
    coco((f"{either.uid}.png", [{"bbox": bbox, "segmentation": segmentation, "annotator": "r@x"}]))
    assert outlined().has_only(either).columns["drawn_by"] == "r@x"


def test_run_lengths_decode_as_pycocotools_encodes_them():
    rng = np.random.default_rng(0)
    for _ in range(50):
        mask = (rng.random(rng.integers(1, 300, 2)) < rng.choice([1e-4, 0.02, 0.5, 1])).view("u1")
        np.testing.assert_array_equal(_mask(compressed(mask)), mask)


def test_a_box_that_cvat_turned_is_turned_clockwise(view, coco, outlined):
    attributes = {"occluded": False, "rotation": np.degrees(np.arctan2(3, 4))}
    coco(("R-MLO.png", [{"bbox": [40, 45, 20, 10], "attributes": attributes}]))
    (outline,) = outlined().has_only(view, (39, 40, 61, 60)).outlines
    assert outline.tolist() == [[45, 40], [61, 52], [55, 60], [39, 48]]


def test_a_smaller_picture_is_scaled_back(view, coco, outlined):
    half = {"width": 94, "height": 125}
    coco(("R-MLO.jpg", [{"bbox": [value / 2 for value in view.xywh]}], half))
    outlined().has_only(view, within=1)


@pytest.mark.parametrize(
    ("annotation", "picture", "words"),
    [
        ({}, {"width": 180}, "another shape"),
        ({}, {"width": 251, "height": 189}, "another shape"),
        ({}, {"width": None}, "no width"),
        ({}, {"sop_instance_uid": "1.2.3"}, "SOP Instance UID"),
        ({"bbox": [0.1, 0.1, 0.2, 0.2]}, {"width": 94, "height": 125}, "fractions"),
        ({"bbox": [500, 5, 10, 10]}, {}, "outside"),
        ({"bbox": [5, 5, 10]}, {}, "damaged"),
        ({"bbox": [5, 5, float("nan"), 10]}, {}, "not numbers"),
        ({"bbox": [0, 0, 189, 251]}, {}, "most of the image"),
        ({"segmentation": {"size": [251, 189], "counts": [5, 10**12]}}, {}, "add up"),
        ({"segmentation": {"size": [189, 251], "counts": [5, 5]}}, {}, "another size"),
        ({"image_id": 77}, {}, "image_id"),
    ],
)
def test_what_cannot_be_placed_is_listed(view, coco, outlined, annotation, picture, words):
    coco(("R-MLO.png", [{"bbox": view.xywh, **annotation}], picture))
    outlined().refused(words)


def test_a_picture_beside_the_file_may_be_negative_but_not_mirrored(view, coco, drawn, outlined):
    levels = np.uint8(255 * read_mammogram(view.path).pixels)
    (drawn / "images").mkdir()
    coco(("R-MLO.png", [{"bbox": view.xywh}]))
    Image.fromarray(255 - levels).save(drawn / "images/R-MLO.png")
    outlined().has_only(view)
    Image.fromarray(levels[:, ::-1]).save(drawn / "images/R-MLO.png")
    outlined().refused("mirrored")


@pytest.mark.parametrize(
    ("fields", "by_model"),
    [
        ({"score": 0.4}, True),
        ({"score": 1.0}, False),
        ({"attributes": {"model_labelled": "true"}}, True),
        ({"attributes": {"model_labelled": False}}, False),
        ({"kind": "accepted model-labelled mass"}, True),
    ],
)
def test_what_a_model_drew_stays_marked(view, coco, outlined, fields, by_model):
    coco(("R-MLO.png", [{"bbox": view.xywh, **fields}]))
    lesion = outlined().has_only(view)
    assert (lesion.kind, lesion.model_labelled) == ("mass", by_model)


def test_a_box_beside_keypoints_that_nobody_set(view, coco, outlined):
    coco(("R-MLO", [{"bbox": view.xywh, "keypoints": [0] * 6, "num_keypoints": 0}]))
    outlined().has_only(view)


def test_ids_may_be_text_but_a_category_must_be_listed(view, coco, outlined):
    coco(("R-MLO", [{"bbox": view.xywh, "image_id": "0", "category_id": "1"}]))
    assert outlined().has_only(view).kind == "mass"
    coco(("R-MLO", [{"bbox": view.xywh, "category_id": 0}]))
    outlined().refused("category_id")
