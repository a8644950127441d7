import pandas as pd
import pytest

from shared_ops.cohort.loading import load_cohort, survey_cohort
from shared_ops.cohort.pairing import pair_views
from shared_ops.errors import UserError

FAULTY = """image,side,label,split
a.png,L,malignent,holdout
b.png,both,benign,train
gone.png,L,benign,train
c.png,R,benign,train
./c.png,R,benign,train
,L,benign,train
"""


def test_training_lists_every_bad_row_at_once_as_the_survey_does(data):
    folder = data(FAULTY, "image,outline\nc.png,1 2 3\n")
    with pytest.raises(UserError) as refusal:
        load_cohort(folder, strict=True)
    cohort, problems = survey_cohort(folder)

    assert [problem.split(":")[0] for problem in problems] == [
        "manifest.csv, row 2 (a.png)",
        "manifest.csv, row 2 (a.png)",
        "manifest.csv, row 3 (b.png)",
        "manifest.csv, row 4 (gone.png)",
        "manifest.csv, row 6 (./c.png)",
        "manifest.csv, row 7",
        "lesions.csv, row 2 (c.png)",
    ]
    assert all(problem in str(refusal.value) for problem in problems)
    assert [image.image for image in cohort.images] == ["a.png", "c.png"]


def test_inference_goes_on_past_bad_labels_splits_lesions_and_files(data):
    cohort = load_cohort(data(FAULTY, '"'), strict=False, with_lesions=False)
    assert [(image.image, image.label) for image in cohort.images] == [
        ("a.png", ""),
        ("c.png", "benign"),
    ]
    assert [name for name, _ in cohort.skipped] == ["b.png", "gone.png", "./c.png", "row 7"]


def test_a_misspelt_label_column_stops_training_but_not_inference(data):
    folder = data("image,lable\na.png,benign\n")
    assert len(load_cohort(folder, strict=False, with_lesions=False).images) == 1
    with pytest.raises(UserError, match="lable"):
        load_cohort(folder, strict=True, with_lesions=False)


def test_training_needs_a_manifest(tmp_path, dicom):
    dicom("one")
    with pytest.raises(UserError, match="mammo import"):
        load_cohort(tmp_path, strict=True)


def test_no_data_is_a_users_error(tmp_path, data):
    with pytest.raises(UserError, match="does not exist"):
        load_cohort(tmp_path / "gone", strict=False)
    with pytest.raises(UserError, match="no files"):
        load_cohort(tmp_path, strict=False)
    with pytest.raises(UserError, match="no images"):
        load_cohort(data("image,label\n"), strict=False)


def test_workbooks_stand_in_for_both_tables(data):
    folder = data("image,patient_id\na.png,007\n", "image,outline\na.png,12 30\n")
    for stem in ("manifest", "lesions"):
        table = pd.read_csv(folder / f"{stem}.csv", dtype=str)
        table.to_excel(folder / f"{stem.title()}.xlsx", index=False)
        (folder / f"{stem}.csv").unlink()
    (image,) = load_cohort(folder, strict=True).images
    assert (image.patient_id, image.lesions[0].box) == ("007", (12, 30, 13, 31))


def test_an_image_without_a_study_joins_its_patients_only_one(data, caplog):
    manifest = "image,patient_id,study_id\na.png,P,s1\nb.png,P,\nc.png,{},s2\n"
    assert load_cohort(data(manifest.format("Q")), strict=True).images[1].study_id == "s1"
    assert not caplog.text
    assert load_cohort(data(manifest.format("P")), strict=True).images[1].study_id == ""
    assert "fill in study_id" in caplog.text


@pytest.mark.parametrize("heading", ["Study", "study_date", "StudyInstanceUID"])
def test_screening_rounds_are_not_merged(data, heading):
    rows = f"image,patient_id,side,view,{heading}\na.png,P,L,CC,2018\nb.png,P,L,MLO,2020\n"
    breasts, _ = pair_views(load_cohort(data(rows), strict=True).images, strict=True)
    assert [list(breast.views) for breast in breasts] == [["CC"], ["MLO"]]


def test_cbis_ddsm_has_its_published_counts(shared):
    images = load_cohort(shared / "data/cbis-ddsm-mass", strict=True).images
    breasts, _ = pair_views([image for image in images if image.split == "test"], strict=True)
    assert (len(images), sum(len(image.lesions) for image in images)) == (1592, 1696)
    assert sum(len(breast.views) == 2 for breast in breasts) == 151


@pytest.mark.parametrize("stem", ["manifest", "lesions"])
def test_a_table_saved_again_beside_the_first_is_refused(data, stem):
    folder = data(lesions="image\n")
    (folder / f"{stem}.xlsx").touch()
    with pytest.raises(UserError, match=f"holds {stem}.csv and {stem}.xlsx"):
        load_cohort(folder, strict=True)
