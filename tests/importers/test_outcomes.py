import datetime
from collections import Counter
from itertools import product

import openpyxl
import pytest

from shared_ops.cohort.records import CANCERS
from shared_ops.errors import UserError

AFTER, LATER, SHORT = "after the patient's cancer", "after the window", "days of follow-up"

PLAIN = "patient_id,side,date,outcome\n00712,L,2018-04-05,invasive\n"
OUTCOMES = [
    ("bea", "L", "2018-03-20", "dcis"),  # the core biopsy
    ("bea", "L", "2018-04-25", "invasive"),  # and the surgery
    ("cat", "R", "2017-09-15", "malignant"),  # between rounds, 18 months after the last
    ("dot", "L", "2016-03-15", "benign"),
    ("dot", "L", "2018-03-15", "benign"),
    ("dot", "L", "2019-10-01", "dcis"),
    ("eve", "both", "2020-03-01", "normal"),
    ("fay", "L", "2017-03-01", "invasive"),  # day 365
    ("fay", "R", "2017-03-02", "invasive"),  # day 366
    ("gil", "R", "2016-03-01", "malignant"),  # on the day of the study
    ("zoe", "L", "2016-03-01", "invasive"),  # not in the archive
]
# Worked by hand for a window of 365 days and a follow-up of 730. Every study is on 1 March,
# so that 2016 to 2018 is exactly 730 days. Patient and year -> left, right.
ON_PAPER = {
    ("ann", 2014): ("normal", "normal"),
    ("ann", 2016): ("normal", "normal"),
    ("ann", 2018): (SHORT, SHORT),
    ("bea", 2016): ("normal", "normal"),  # the cancer is 749 days away
    ("bea", 2018): ("invasive", "normal"),
    ("bea", 2020): (AFTER, AFTER),
    ("cat", 2014): ("normal", "normal"),
    ("cat", 2016): (SHORT, LATER),
    ("dot", 2016): ("benign", "normal"),
    ("dot", 2018): (LATER, SHORT),
    ("eve", 2018): ("normal", "normal"),
    ("fay", 2016): ("invasive", LATER),
    ("gil", 2016): ("normal", "malignant"),  # the work-up cleared the other breast
}


@pytest.fixture
def judged(source, dicom, imported, tmp_path):
    for patient, year in ON_PAPER:
        for side in "LR":
            dicom(source / f"{patient}-{year}-{side}", patient, side, date=f"{year}-03-01")

    def run(rows=OUTCOMES, table=None, **options):
        if table is None:
            table = tmp_path / "outcomes.csv"
            table.write_text("\n".join(["patient_id,side,date,outcome", *map(",".join, rows)]))
        result = imported("dicom", outcomes=str(table), **options)
        fates = {image.path.name: image.label for image in result.images}
        for name, reason in result.skipped.items():
            (fates[name],) = [rule for rule in (AFTER, LATER, SHORT) if rule in reason]
        run.summary = result.summary
        return {
            key: tuple(fates["{}-{}-{}".format(*key, side)] for side in "LR") for key in ON_PAPER
        }

    return run


def test_screening_rounds_get_the_labels_worked_on_paper(judged):
    assert judged() == ON_PAPER
    for count in ("4 x negative", "3 x cancer in this breast", "2 x taken after", "1 (row 12)"):
        assert count in judged.summary


def test_the_order_of_the_rows_does_not_matter(judged):
    assert judged(OUTCOMES[::-1]) == ON_PAPER


def test_both_periods_are_settings(judged):
    fates = judged(window_days="600", follow_up_days="731")
    assert fates["cat", 2016] == ("normal", "malignant")
    assert fates["dot", 2018] == ("dcis", "normal")
    assert fates["ann", 2016] == (SHORT, SHORT)
    with pytest.raises(UserError, match="must be at least --window_days"):
        judged(window_days="800")


def test_a_registry_date_replaces_later_visits_as_proof_of_follow_up(judged):
    assert judged(complete_until="2020-12-31")["ann", 2018] == ("normal", "normal")
    assert judged(complete_until="20171231")["ann", 2016] == (SHORT, SHORT)


def test_a_workbook_with_real_dates_gives_the_same_labels(judged, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Pathology export"], [], ["MRN", "Breast", "Biopsy date", "Result"]):
        book.active.append(row)
    for patient, side, day, outcome in OUTCOMES:
        book.active.append([patient, side, datetime.date.fromisoformat(day), outcome.upper()])
    book.save(tmp_path / "outcomes.xlsx")
    assert judged(table=tmp_path / "outcomes.xlsx") == ON_PAPER


def test_dates_that_read_both_ways_need_their_order(judged):
    rows = [("fay", "L", "01/03/2016", "invasive")]
    with pytest.raises(UserError, match="day and month cannot be told apart"):
        judged(rows)
    assert judged(rows, date_order="dmy")["fay", 2016] == ("invasive", "normal")
    assert judged(rows, date_order="mdy")["fay", 2016] == (AFTER, AFTER)


def test_no_cancer_is_dropped_for_a_gap_in_its_row(judged):
    rows = [("bea", "", "2018-03-20", "dcis"), ("bea", "L", "", "dcis")]
    with pytest.raises(UserError, match=r"(?s)row 2: the side.*row 3: the date.*row 4: the outc"):
        judged([*rows, ("bea", "L", "2018-03-20", "")])
    with pytest.raises(UserError, match="'BEA', but some have 'bea'"):
        judged([*OUTCOMES, ("BEA", "R", "2018-03-20", "dcis")])


def test_the_summary_accounts_for_every_cancer(judged):
    judged()
    lines = judged.summary[judged.summary.index("Cancers in") :].splitlines()[:4]
    assert lines[:2] == [
        "Cancers in outcomes.csv, as listed in cancers.csv: 8",
        "  labels a study: 4",
    ]
    assert lines[2].endswith("shifted?): 3 (row 4, row 7, row 10)")
    assert lines[3] == "  its patient has no image: 1 (row 12)"


def test_a_date_in_the_future_never_lengthens_the_follow_up(judged):
    with pytest.raises(UserError, match="row 13: the date '2091-03-20' is in the future"):
        judged([*OUTCOMES, ("ann", "L", "2091-03-20", "normal")])


def test_a_study_in_the_future_is_no_follow_up(hospital, source, dicom):
    dicom(source / "slip", "00714", date="2091-03-01")
    result = hospital(PLAIN)
    assert "future" in result.skipped["slip"]
    assert SHORT in result.skipped["00714-2020-03-01-L"]


def test_a_cancer_does_not_miss_her_studies_under_another_spelling(hospital, source, dicom):
    for year in (2018, 2021):
        dicom(source / f"old-{year}", "712", date=f"{year}-02-01")
    with pytest.raises(UserError, match="row 2: besides '00712', images have the Patient ID '712'"):
        hospital(PLAIN)
    assert hospital(PLAIN + "712,L,2018-04-05,invasive\n").image("old-2018").label == "invasive"


def cancers(result):
    return {image.path.name: image.label for image in result.images if image.label in CANCERS}


def test_only_the_first_study_of_an_episode_is_labelled(hospital, source, dicom):
    dicom(source / "recall", "00713", "R", date="2016-03-15")
    later = {"StudyInstanceUID": "2.25.7", "AcquisitionTime": "235900"}
    dicom(source / "0-same-day", "00712", "L", date="2018-03-01", **later)
    result = hospital(PLAIN + "00713,R,2016-03-20,benign\n")
    assert cancers(result) == {"00712-2018-03-01-L": "invasive"}
    assert {name for name, why in result.skipped.items() if "episode" in why} == {
        *("00712-2018-03-20-L", "00712-2018-04-05-L", "0-same-day", "recall")
    }
    assert len(cancers(hospital(PLAIN, episode_days=0))) == 4


def test_a_cancer_takes_the_first_study_inside_its_window(hospital):
    result = hospital(PLAIN, window_days=20, follow_up_days=20)
    assert cancers(result) == {"00712-2018-03-20-L": "invasive"}


def test_an_accession_number_gives_the_patient_and_the_date(hospital):
    result = hospital("accession,side,outcome\n00712/2018-03-20,L,invasive\n")
    assert cancers(result) == {"00712-2018-03-01-L": "invasive"}
    with pytest.raises(UserError, match="row 3: no image has the accession number"):
        hospital("accession,side,outcome\n00713/2016-03-01,L,benign\nS18-1,L,invasive\n")


def test_a_laboratorys_own_accession_numbers_do_no_harm(hospital):
    result = hospital("MRN,Accession,side,date,outcome\n00712,S18-1,L,2018-04-05,invasive\n")
    assert cancers(result) == {"00712-2018-03-01-L": "invasive"}


def test_the_site_of_a_biopsy_does_not_pass_for_that_of_the_study(hospital):
    result = hospital("MRN,side,date,outcome,Site\n00712,L,2018-04-05,invasive,UOQ\n")
    assert list(result.image("00712-2018-03-01-L").columns.items())[-1] == ("outcome Site", "UOQ")


def test_a_cancer_without_a_side_leaves_neither_breast_normal(hospital):
    result = hospital("patient_id,date,outcome\n00712,2018-04-05,invasive\n")
    own = {image.path.name for image in result.images if image.patient_id == "00712"}
    assert own == {"00712-2016-03-01-L", "00712-2016-03-01-R"}
    assert "side is unknown" in result.skipped["00712-2018-03-01-R"]
    assert result.image("00713-2018-03-01-L").label == "normal"


def test_labels_stand_in_for_follow_up_and_no_table_hides_the_others_cancer(hospital, tmp_path):
    labels = tmp_path / "labels.csv"
    labels.write_text(
        "patient_id,date,side,label,density\n00712,2018-03-01,both,normal,C\n"
        "00713,2020-03-01,both,normal,A\n00714,2018-03-01,R,dcis,B\n"
    )
    result = hospital(PLAIN, labels=str(labels))
    assert cancers(result) == {"00712-2018-03-01-L": "invasive", "00714-2018-03-01-R": "dcis"}
    assert result.image("00712-2018-03-01-L").columns["density"] == "C"
    assert result.image("00713-2020-03-01-L").label == "normal"
    assert AFTER in result.skipped["00714-2020-03-01-L"]
    assert "that outcomes.csv lacks, and which count: 1 (row 4)" in result.summary


@pytest.mark.parametrize(
    ("early_cancers", "years", "expected"),
    [
        # The last round has no confirmed negatives, and goes if most cancers stay without it.
        (11, "auto", {("2018", "invasive"): 11, ("2018", "normal"): 51}),
        # If not, every cancer stays, with its other breast.
        (10, "auto", dict.fromkeys(product(("2018", "2020"), ("invasive", "normal")), 10)),
        (10, "followed", {("2018", "invasive"): 10, ("2018", "normal"): 50}),
        # Cancers in the last round alone: their other breasts are the only fair controls.
        (0, "auto", {("2020", "invasive"): 10, ("2020", "normal"): 10}),
        (0, "all", {("2018", "normal"): 40, ("2020", "invasive"): 10, ("2020", "normal"): 10}),
    ],
)
def test_the_year_does_not_give_the_label_away(
    source, dicom, imported, tmp_path, early_cancers, years, expected
):
    diagnosed = [2018] * early_cancers + [2020] * 10 + [None] * 10
    rows = ["patient_id,side,date,outcome"]
    for number, year in enumerate(diagnosed):
        rows += [f"w{number},L,{year}-04-01,invasive"] * bool(year)
        for screen, side in product((2018, 2020), "LR"):
            dicom(source / f"{number}-{screen}{side}", f"w{number}", side, date=f"{screen}-03-01")
    (tmp_path / "outcomes.csv").write_text("\n".join(rows))
    result = imported("dicom", outcomes=str(tmp_path / "outcomes.csv"), years=years)
    assert Counter((one.columns["date"][:4], one.label) for one in result.images) == expected
    assert ("--years all" in result.summary) == (years != "all")
    kept = sum(count for (_, label), count in expected.items() if label == "invasive")
    assert f"labels a study: {kept}" in result.summary
