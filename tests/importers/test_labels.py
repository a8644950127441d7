import pydicom
import pytest

from shared_ops.errors import UserError


@pytest.fixture
def labelled(source, dicom, imported, tmp_path):
    for patient, date in [("007", "2019-02-01"), ("007", "2021-02-01"), ("NA", "2020-05-06")]:
        for side in "LR":
            for view in ("CC", "MLO"):
                path = source / f"{patient}-{date[:4]}-{side}-{view}"
                dicom(path, patient, side, view, date, AccessionNumber=f"A{date[:4]}")

    def run(text, **options):
        (tmp_path / "labels.csv").write_text(text, encoding="utf-8")
        return imported("dicom", labels=str(tmp_path / "labels.csv"), **options)

    return run


def labels_of(result):
    return {image.path.name: image.label for image in result.images if image.label}


def test_a_row_finds_its_study_by_uid_by_date_or_as_the_only_one(labelled, source):
    study = pydicom.dcmread(source / "007-2019-L-CC").StudyInstanceUID
    result = labelled(
        "patient_id,study_id,date,side,label\n"
        f"007,{study},,L,benign\n007,,2021-02-01,R,dcis\nNA,,,both,normal\n008,,,L,benign\n"
    )
    breasts = {"007-2019-L": "benign", "007-2021-R": "dcis"}
    breasts |= {"NA-2020-L": "normal", "NA-2020-R": "normal"}
    expected = {f"{key}-{view}": label for key, label in breasts.items() for view in ("CC", "MLO")}
    assert labels_of(result) == expected
    assert len(result.images) == 12
    assert "fit no image: 1 (row 5)" in result.summary


def test_a_normal_study_needs_no_side(labelled):
    result = labelled("patient_id,date,side,label\n007,2021-02-01,,normal\nNA,,,benign\n")
    assert labels_of(result) == {
        f"007-2021-{side}-{view}": "normal" for side in "LR" for view in ("CC", "MLO")
    }


def test_a_spreadsheet_as_people_keep_it_gives_the_same_labels(labelled):
    clean = labelled("patient_id,date,side,label\n007,2021-02-01,R,dcis\n")
    messy = labelled(
        "\ufeffReading study;;;\r\n\r\nMRN;Exam Date;Laterality;Pathology\r\n"
        " 007 ;1.2.2021;RIGHT;DCIS\r\n;;;\r\n",
        date_order="dmy",
    )
    assert labels_of(messy) == labels_of(clean) != {}


def test_other_columns_follow_the_breast_and_a_split_the_patient(labelled):
    result = labelled(
        "patient_id,date,side,label,split,density,View,Vendor,annotated\n"
        "007,2021-02-01,R,dcis,Test,C,CC,x,No\n"
    )
    assert {image.split for image in result.images if image.patient_id == "007"} == {"test"}
    image = result.image("007-2021-R-MLO")
    assert (image.view, image.columns["density"], image.columns["vendor"]) == ("MLO", "C", "x")
    assert image.annotated == "no"
    assert result.image("007-2021-L-MLO").columns["density"] == ""


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("007,,L,benign", "row 2: patient '007' has 2 studies"),
        ("7,2021-02-01,L,benign", "row 2: no image has the patient_id '7', but some have '007'"),
        ("1.23E+11,,L,benign", "row 2: a spreadsheet has rounded"),
        ("NA,,L,benign\nNA,,both,dcis", "row 3: the label is 'dcis', but row 2 has 'benign'"),
        ("NA,,L,malignent", "row 2: 'malignent' has no known meaning"),
        ("NA,,,dcis", "row 2: the side is empty"),
        ("007,01/02/2021,L,benign", "row 2: day and month cannot be told apart.*--date_order"),
        ("007,2021-02-20,L,benign", "give it as --outcomes"),
        ("X9,,L,benign", "none of its patients"),
        ("NA,,L,", "the label column is empty"),
        ("", "no rows"),
    ],
)
def test_a_row_that_could_mislabel_is_refused(labelled, rows, message):
    with pytest.raises(UserError, match=message):
        labelled(f"patient_id,date,side,label\n{rows}\n")


def test_an_accession_number_alone_finds_the_study(labelled):
    result = labelled("Accession No,Side,Result\nA2021,R,dcis\nA1999,L,invasive\n")
    assert labels_of(result) == {"007-2021-R-CC": "dcis", "007-2021-R-MLO": "dcis"}
    assert "its patient has no image: 1 (row 3)" in result.summary


def test_an_accession_number_of_another_woman_is_refused(labelled):
    with pytest.raises(UserError, match="row 2: the study that it names is of patient '007'"):
        labelled("patient_id,accession,side,label\nNA,A2021,R,dcis\n")


def test_without_sides_only_what_is_sure_is_labelled(labelled, source, dicom):
    dicom(source / "one-breast", "009", "R")
    result = labelled(
        "patient_id,date,label\n007,2019-02-01,normal\n007,2021-02-01,dcis\n009,,invasive\n"
    )
    normals = {f"007-2019-{side}-{view}": "normal" for side in "LR" for view in ("CC", "MLO")}
    assert labels_of(result) == normals | {"one-breast": "invasive"}
    assert "its side is unknown, so neither breast is labelled: 1 (row 3)" in result.summary
