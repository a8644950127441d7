import cv2
import numpy as np
import pytest

from shared_ops.cohort.loading import load_cohort, survey_cohort
from shared_ops.errors import UserError

HEADER = "image,kind,x_min,y_min,x_max,y_max,outline,mask\n"


def boxes(folder):
    images = load_cohort(folder, strict=True).images
    return [[lesion.box for lesion in image.lesions] for image in images]


def test_a_box_an_outline_and_a_mask_of_one_lesion_agree(data):
    rows = "a.png,mass,10,20,30,50,,\n./a.png,,NA,NA,NA,NA,10 20 30 20 30 50,\nB.PNG,,,,,,,.\\m.png"
    folder = data(lesions=HEADER + rows)
    mask = np.zeros((100, 80), np.uint8)
    mask[20:50, 10:30] = 1
    cv2.imwrite(str(folder / "m.png"), mask)
    assert boxes(folder) == [[(10, 20, 30, 50)] * 2, [(10, 20, 30, 50)]]


def test_a_european_spreadsheet_gives_the_same_box(data):
    folder = data(lesions="\ufeffImage;XMin;YMin;XMax;YMax\r\na.png;1,125;20;30,5;50\r\n")
    assert boxes(folder) == [[(1.125, 20, 30.5, 50)], []]


def test_a_table_with_only_a_header_lists_no_lesion(data):
    assert boxes(data(lesions="image,kind\n")) == [[], []]


def test_an_outline_wins_over_its_box(data):
    assert boxes(data(lesions=HEADER + "a.png,,0,0,40,40,12 30,\n"))[0] == [(12, 30, 13, 31)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c.png,,1,1,9,9,,", "no such image in manifest.csv"),
        (",,1,1,9,9,,", "no such image in manifest.csv"),
        ("a.png,mass,,,,,,", "does not say where"),
        ("a.png,,1,1,9,,,", "y_max '' is not a number"),
        ("a.png,,,,,,,gone.png", "no such file"),
        ("a.png,,,,,,,manifest.csv", "manifest.csv"),
        ("a.png,,,,,,5 5,b.png", "both an outline and a mask"),
        ("a.png,,1,1,9,9,50 50,", "lies apart"),
    ],
)
def test_a_bad_row_is_named_with_its_cause(data, row, cause):
    with pytest.raises(UserError, match=f"lesions.csv, row 2.*{cause}"):
        boxes(data(lesions=HEADER + row))


def test_boxes_by_width_and_height_are_refused(data):
    with pytest.raises(UserError, match="x_min, y_min, x_max, y_max"):
        boxes(data(lesions="image,x_min,y_min,width,height\na.png,1,1,9,9\n"))


def test_an_image_with_a_bad_row_never_passes_for_lesion_free(data):
    folder = data("image,annotated\na.png,yes\nb.png,yes\n", HEADER + "a.png,,9,9,1,1,,\n")
    assert [image.annotated for image in survey_cohort(folder)[0].images] == ["no", "yes"]
    (folder / "lesions.csv").write_text("nonsense")
    assert [image.annotated for image in survey_cohort(folder)[0].images] == ["no", "no"]


@pytest.mark.parametrize(
    ("kind", "one_lesion", "gap", "expected"),
    [
        ("mass", "", 30, [(10, 20, 20, 30), (50, 20, 60, 30)]),
        ("mass", "", 3, [(10, 20, 20, 30), (23, 20, 33, 30)]),
        ("mass", "", 1, [(10, 20, 31, 30)]),
        ("Calcifications", "", 3, [(10, 20, 33, 30)]),
        ("mass", "yes", 30, [(10, 20, 60, 30)]),
    ],
)
def test_the_parts_of_a_mask_are_one_lesion_only_if_close(data, kind, one_lesion, gap, expected):
    folder = data(lesions=f"image,kind,mask,one_lesion\na.png,{kind},m.png,{one_lesion}\n")
    mask = np.zeros((100, 80), np.uint8)
    mask[20:30, 10:20] = mask[20:30, 20 + gap : 30 + gap] = 255
    cv2.imwrite(str(folder / "m.png"), mask)
    assert boxes(folder)[0] == expected


def test_a_stray_pixel_in_a_mask_is_no_lesion(data):
    folder = data(lesions="image,mask\na.png,m.png\n")
    mask = np.zeros((100, 80), np.uint8)
    mask[20:50, 10:30] = mask[90, 70] = 255
    cv2.imwrite(str(folder / "m.png"), mask)
    assert boxes(folder)[0] == [(10, 20, 30, 50)]


@pytest.mark.parametrize(("column", "cell"), [("flagged", "False"), ("Score", "0.12")])
def test_a_detectors_marks_do_not_pass_for_lesions(data, column, cell):
    table = "image,x_min,y_min,x_max,y_max,{}\na.png,1,1,9,9,{}\n"
    with pytest.raises(UserError, match="a model's marks"):
        boxes(data(lesions=table.format(column, cell)))
    assert boxes(data(lesions=table.format("score", "4")))[0] == [(1, 1, 9, 9)]


@pytest.mark.parametrize("heading", ["image", "SOP Instance UID", "image,sop_instance_uid"])
def test_a_row_may_name_its_image_by_sop_instance_uid(data, dicom, heading):
    dicom("a.dcm", SOPInstanceUID="1.2.10")
    dicom("b.dcm", SOPInstanceUID="1.2.1", ViewPosition="MLO")
    cells = "," * heading.count(",") + "1.2.1"
    lesions = f"{heading},x_min,y_min,x_max,y_max\n{cells},1,2,30,40\n"
    images = load_cohort(data("image\na.dcm\nb.dcm\n", lesions), strict=True).images
    assert [[one.box for one in image.lesions] for image in images] == [[], [(1, 2, 30, 40)]]


def test_a_uid_that_two_images_share_names_neither(data, dicom):
    dicom("a.dcm", SOPInstanceUID="1.2.1")
    dicom("b.dcm", SOPInstanceUID="1.2.1", ViewPosition="MLO")
    with pytest.raises(UserError, match="2 images have this SOP Instance UID"):
        load_cohort(data("image\na.dcm\nb.dcm\n", "image,outline\n1.2.1,5 5\n"), strict=True)


def test_a_lesion_keeps_its_parts_and_who_drew_it(data):
    lesions = "image,outline,Model labelled,drawn_by\na.png,2 2 6 2 6 6 / 70 90,TRUE,Net\n"
    (lesion,) = load_cohort(data(lesions=lesions), strict=True).images[0].lesions
    assert (lesion.box, len(lesion.outlines)) == ((2, 2, 71, 91), 2)
    assert (lesion.model_labelled, lesion.columns) == (True, {"drawn_by": "Net"})
