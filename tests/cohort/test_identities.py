import pytest

from shared_ops.cohort.identities import Lookalikes
from shared_ops.cohort.loading import load_cohort, survey_cohort
from shared_ops.errors import UserError


@pytest.fixture
def listed(data, dicom):
    """A manifest that gives these patient ids to files with those in their headers."""

    def write(cells, tags, studies=None):
        rows = ["image,patient_id"]
        for at, (cell, tag) in enumerate(zip(cells.split(","), tags.split(","), strict=True)):
            dicom(
                f"f{at}", PatientID=tag, StudyInstanceUID=f"2.25.{studies[at] if studies else at}"
            )
            rows.append(f"f{at},{cell}")
        return data("\n".join(rows)) / "manifest.csv"

    return write


@pytest.mark.parametrize(
    ("cells", "tags"),
    [
        ("a,a,b,b", "00712,00712,00713,00713"),  # renamed
        ("1,2,3", "3,57,801"),  # renamed, and one number occurs in both by chance
        ("P_1,P_1,P_2", "Mass_P_1_CC,Mass_P_1_MLO,Calc_P_2_CC"),  # the headers name cases
        ("a,b,c", "ANON,ANON,00713"),
        ("a,b,c", "x17,x17,x17"),
        ("712,712,713", "712,9001,713"),  # one woman under two numbers
    ],
)
def test_patients_may_be_renamed_or_joined(listed, cells, tags):
    images = load_cohort(listed(cells, tags), strict=True).images
    assert [image.patient_id for image in images] == cells.split(",")


@pytest.mark.parametrize(
    ("cells", "tags", "cause"),
    [
        ("712,713", "00712,00713", "'712' is the header's '00712'"),
        ("712.0,713.0", "712,713", "'712.0' is the header's '712'"),
        ("P1,P2,P3", "P2,P3,P4", "'P2' is the Patient ID of other files"),
        ("P1,P2", "P2,P1", "'P1' is the Patient ID of other files"),
        ("712,713,714", "00713,00714,00715", "'713' is the Patient ID of other files"),
        ("a,b,c", "712,712,713", "Patient ID '712' have the patient_id 'a' and 'b'"),
        ("a,,c", "712,712,713", "patient_id '712' and 'a'"),
    ],
)
def test_ids_that_contradict_the_headers_are_refused(listed, cells, tags, cause):
    with pytest.raises(UserError, match=cause):
        load_cohort(listed(cells, tags), strict=True)


def test_prediction_goes_on_past_a_leak_but_not_under_another_womans_id(listed):
    assert len(load_cohort(listed("a,b,713", "712,712,00713"), strict=False).images) == 3
    assert not load_cohort(listed("P1,P2", "P2,P1"), strict=False).images


def test_two_hospitals_may_use_one_id_for_two_women(data, dicom):
    for name in ("A1", "A2", "B1", "B2"):
        dicom(name, PatientID=name[1], StudyInstanceUID=f"2.25.{int(name, 16)}")
    rows = "image,patient_id,Site\nA1,A1,Leeds\nA2,A2,Leeds\nB1,B1,{0}\nB2,B2,{0}\n"
    assert len(load_cohort(data(rows.format("Oslo")), strict=True).images) == 4
    with pytest.raises(UserError, match="in a column `site`"):
        load_cohort(data(rows.format("Leeds")), strict=True)


def test_one_study_cannot_be_of_two_patients(listed):
    manifest = listed("a,b,c", "ANON,ANON,ANON", studies="778")
    assert [one.image for one in survey_cohort(manifest)[0].skipped] == ["f0", "f1"]


def test_a_study_id_cannot_be_that_of_other_files(data, dicom):
    for number in "12":
        dicom(number, StudyInstanceUID=f"2.25.{number}")
    with pytest.raises(UserError, match="is the Study Instance UID of other files"):
        load_cohort(data("image,study_id\n1,2.25.2\n2,2.25.1\n"), strict=True)


@pytest.mark.parametrize(
    ("name", "known"),
    [(name, "00712") for name in ("712", "712.0", "H00712", "00712L", "00712-1", "01/00712")]
    + [("00712", "H00712"), ("00712", "S1-00712"), ("A00712", "B00712"), ("Xbea", "bea")]
    + [("MRN12", "12"), ("12", "P12")],
)
def test_an_id_with_something_round_it_is_noticed(name, known):
    assert Lookalikes([known, "00999"]).of(name) == known


@pytest.mark.parametrize(
    ("name", "known"), [("00713", "00712"), ("D2-0001", "D1-0001"), ("2018-002", "2018-001")]
)
def test_another_womans_id_is_not(name, known):
    assert Lookalikes([known]).of(name) == ""
