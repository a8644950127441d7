import pytest

from shared_ops.cohort.records import LABELS, Lesion
from shared_ops.cohort.selection import annotated_images, class_index, class_names, column_value
from shared_ops.errors import UserError


@pytest.mark.parametrize(
    ("annotated", "label", "lesions", "is_used"),
    [
        ("", "normal", 0, True),
        ("", "benign", 0, False),
        ("", "", 0, False),
        ("", "", 1, True),
        ("yes", "benign", 0, True),
        ("yes", "dcis", 0, False),
        ("yes", "dcis", 1, True),
        ("no", "normal", 0, False),
        ("no", "malignant", 1, False),
    ],
)
def test_the_detector_takes_only_images_whose_lesions_are_known(
    image, annotated, label, lesions, is_used
):
    listed = (Lesion("mass", (0, 0, 1, 1), ()),) * lesions
    used, skipped = annotated_images([image("a", annotated=annotated, label=label, lesions=listed)])
    assert (len(used), len(skipped)) == (is_used, not is_used)


def test_a_view_is_not_lesion_free_if_its_breasts_other_view_has_the_cancer(image):
    views = [
        image(name, patient_id="p", side=side, label=label, annotated="yes")
        for name, side, label in [("a", "L", "invasive"), ("b", "L", ""), ("c", "R", "")]
    ]
    assert [one.image for one in annotated_images(views)[0]] == ["c"]


def test_labels_fall_in_their_classes():
    assert [class_index(label, "binary") for label in LABELS] == [0, 0, 1, 1, 1]
    names = class_names("three_class")
    labels = ("normal", "benign", "dcis", "invasive")
    assert [names[class_index(label, "three_class")] for label in labels] == ["benign", *labels[1:]]


@pytest.mark.parametrize(
    ("label", "task", "cause"),
    [("malignant", "three_class", "in situ"), ("", "binary", "label"), ("dcis", "3", "binary")],
)
def test_a_label_without_a_class_is_refused(label, task, cause):
    with pytest.raises(UserError, match=cause):
        class_index(label, task)


def test_a_column_is_found_in_any_case_or_in_the_header(image):
    record = image("a", {"vendor": "GE", "model": "A"}, columns={"Site": "Oslo", "model": "B"})
    values = [column_value(record, name) for name in ("site", "vendor", "model", "date", "rows")]
    assert values == ["Oslo", "GE", "B", "", ""]
