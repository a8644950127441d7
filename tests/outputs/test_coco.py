import json

import numpy as np
import pydicom
import pytest
from PIL import Image

from shared_ops.outputs.coco import write_coco, write_pictures
from tests.outputs.dicom.helpers import BREASTS, classified, detected, edit, write_study


def written(folder, results):
    (path,) = write_coco(folder, results)
    return json.loads(path.read_text())


def test_only_flagged_marks_are_written_and_they_say_that_a_model_drew_them(tmp_path):
    paths, _ = write_study(tmp_path)
    marks = [("A/R-CC", 10, 20, 40.5, 60, 0.9, True), ("A/R-CC", 1, 2, 3, 4, 0.1, False)]
    coco = written(tmp_path, detected(paths, marks, skipped={"A/L-CC": "It is blank."}))

    assert [image["image"] for image in coco["images"]] == ["A/L-MLO", "A/R-CC", "A/R-MLO"]
    (mark,) = coco["annotations"]
    assert (mark["bbox"], mark["area"], mark["score"]) == ([10, 20, 30.5, 40], 1220, 0.9)
    categories = {category["id"]: category["name"] for category in coco["categories"]}
    assert categories[mark["category_id"]] == "unreviewed model-labelled mark"
    (image,) = [image for image in coco["images"] if image["id"] == mark["image_id"]]
    source = pydicom.dcmread(paths["A/R-CC"])
    assert image["file_name"] == f"{source.SOPInstanceUID}.png"
    assert (image["width"], image["height"]) == (source.Columns, source.Rows)


@pytest.mark.parametrize("monochrome1", [False, True])
def test_each_box_lies_on_its_bright_lesion_in_the_picture_it_names(tmp_path, monochrome1):
    results = detected(*write_study(tmp_path, monochrome1=monochrome1))
    coco = written(tmp_path, results)
    assert len(write_pictures(tmp_path, results)) == 4

    names = {image["id"]: image["file_name"] for image in coco["images"]}
    assert len(coco["annotations"]) == 2
    for mark in coco["annotations"]:
        picture = np.asarray(Image.open(tmp_path / "pictures" / names[mark["image_id"]]))
        x, y, width, height = map(round, mark["bbox"])
        box = np.s_[y : y + height, x : x + width]
        assert picture[box].mean() > np.percentile(picture, 90)


@pytest.mark.parametrize("uid", ["1.2.3", "../../elsewhere"])
def test_images_with_a_shared_or_odd_uid_get_plain_names_of_their_own(tmp_path, uid):
    paths, _ = write_study(tmp_path)
    for path in list(paths.values())[: 2 if uid == "1.2.3" else 1]:
        edit(path, SOPInstanceUID=uid)
    pictures = write_pictures(tmp_path, detected(paths))
    assert sorted(pictures) == sorted((tmp_path / "pictures").iterdir())
    assert pictures[0].name.startswith("A_L_CC_")


def test_a_classifier_has_no_marks_to_write(tmp_path):
    paths, _ = write_study(tmp_path)
    assert write_coco(tmp_path, classified(paths, BREASTS)) == []
