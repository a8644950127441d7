import openpyxl
import pandas as pd
import pytest

from shared_ops.errors import UserError
from shared_ops.importers import import_cohort
from shared_ops.importers.personal import may_be_personal
from shared_ops.importers.vocabulary import usual_meaning

CANCER = "00712-2018-03-01-L"


def fill_in(path, **meanings):
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    table["meaning"] = table["term"].map(meanings).fillna(table["meaning"])
    table.to_csv(path, index=False)
    return str(path)


def test_every_shared_case_is_right_or_refused(shared, tmp_path):
    folder = shared / "cases/hospital"
    for table, expected, _ in pd.read_csv(folder / "expected.csv").to_numpy():
        try:
            import_cohort("dicom", folder / "export", tmp_path / table, outcomes=folder / table)
        except UserError:
            assert "refused" in expected, table
            continue
        rows = pd.read_csv(tmp_path / table / "manifest.csv", dtype=str)
        invasive = rows[rows["label"] == "invasive"][["patient_id", "date", "side"]]
        assert "right" in expected, table
        assert invasive.to_numpy().tolist() == [["00712", "2018-03-01", "L"]] * 2


def test_a_laboratorys_table_goes_in_as_kept_without_what_is_personal(hospital):
    result = hospital(
        "Breast pathology\n\n"
        "MRN,Patient,DOB,Specimen No,Procedure Date,Laterality,Final Diagnosis,Grade,ER,Size (mm)\n"
        '00712,"Doe, Jo",1962-01-05,S18-1,2018-04-05,Left,Invasive ductal carcinoma,2,Pos,14\n'
        "00712,Jo Doe,1962-01-05,S18-2,2018-05-05,Left,IDC,3,Pos,17\n"
        "00713,Al Roe,1959-11-20,S16-7,2016-03-20,Right,Fibroadenoma,,,\n"
    )
    image = result.image(CANCER)
    assert image.label == "invasive"
    assert list(image.columns.items())[-3:] == [("Grade", "3"), ("ER", "Pos"), ("Size (mm)", "17")]
    assert result.image("00713-2016-03-01-R").label == "benign"
    written = "".join(path.read_text() for path in result.folder.iterdir())
    assert not any(word in written for word in ("Doe", "Roe", "1962-", "S18-"))
    assert "who a woman is: Patient, DOB, Specimen No." in result.summary


@pytest.mark.parametrize(
    ("heading", "cells", "is_personal"),
    [
        *((name, ["x"], True) for name in ("Surname", "PatientName", "D.O.B.", "Year of birth")),
        ("Patientin", ["Müller, Anna", "Meier, Eva"], True),
        ("Sukunimi", list("abcdefghijkl"), True),
        ("Jahrgang", ["1962"], True),
        ("Pat", ["Smith"], True),
        ("Syntynyt", ["5.1.1962"], True),
        ("Contact", ["0113 496 0000"], True),
        ("Patient age", ["56"], False),
        ("Subtype", ["Luminal A", "Triple Negative"], False),
        ("Ward", ["East Wing", "East Wing"], False),
        ("Volume", ["1234.56", "12"], False),
    ],
)
def test_a_column_is_personal_by_its_heading_or_its_cells(heading, cells, is_personal):
    assert may_be_personal(heading, cells, range(len(cells))) == is_personal


@pytest.mark.parametrize(
    "word",
    ["ADH", "LCIS", "B3", "papilloma", "?DCIS", "DCIS -", "non-invasive", "negative", "not benign"],
)
def test_a_risk_lesion_or_a_doubt_has_no_usual_meaning(word):
    assert usual_meaning("label", word) == ""


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (
            "Date,Biopsy date,outcome\n00712,L,2021-11-30,2018-04-05,dcis",
            "'Date' and 'Biopsy date'",
        ),
        ("date,Date of core,outcome\n00712,L,2021-11-30,2018-04-05,dcis", "'Date of core' could"),
        ("date,date,outcome\n00712,L,2021-11-30,2018-04-05,dcis", "could be the date"),
        ("date,Outcome,Pathology\n00712,L,2018-04-05,benign,invasive", "could be the outcome"),
        ("date,outcome,Excision\n00712,L,2018-04-05,benign,Invasive ca G2", "'Excision' could"),
        ("date,outcome,\n00712,L,2018-04-05,benign,DCIS", "'column 5' could be the outcome"),
        ("date,outcome,Note\n00712,L,2018-04-05,benign,upgraded to DCIS", "row 2 has 'upgraded"),
        ("date,outcome,Cancer\n00712,L,2018-04-05,benign,Y", "'Cancer' could be the outcome"),
        ("date,outcome,Side 2,Dx 2\n00712,L,2018-04-05,IDC,R,DCIS", "'Side 2' could"),
        ("date,outcome,Contralateral\n00712,L,2018-04-05,IDC,DCIS", "'Contralateral' could"),
        ("date,outcome,Bilateral\n00712,L,2018-04-05,IDC,yes", "'Bilateral' could"),
        ("date,outcome\nH00712,L,2018-04-05,dcis\n00713,R,2016-03-20,benign", "some have '00712'"),
        ("date,outcme\n00712,L,2018-04-05,dcis", "'outcme'|no column is known to be the outcome"),
    ],
)
def test_what_could_hide_a_cancer_is_refused(hospital, table, cause):
    with pytest.raises(UserError, match=cause):
        hospital(f"patient_id,side,{table}\n")


def test_what_hides_no_cancer_is_taken(hospital):
    result = hospital(
        "Breast cancer,2021\n#,MRN,Side,Date collected,Final Dx,Note,Bilateral\n"
        "1,00713,,2018-03-20,benign,no evidence of carcinoma,no\n"
        '2,00712,L,2018-04-05,"Invasive ductal carcinoma (IDC), grade 2",with DCIS,no\n'
        "3,55555,,2018-04-05,Ductal carcinoma in situ (DCIS),,\n4,55556,L,2018-04-05,,,\n"
    )
    assert result.image(CANCER).label == "invasive"
    assert "benign lesion, and its side is unknown" in result.skipped["00713-2018-03-01-R"]
    assert "its patient has no image: 1 (row 5)" in result.summary


@pytest.mark.parametrize("place", ["above", "visible", "hidden"])
@pytest.mark.parametrize("row", [["00712"], [712, "links", "5.4.2018", "IDC"], ["H712", "DCIS"]])
def test_a_patient_outside_the_table_is_refused_however_she_is_listed(
    hospital, source, tmp_path, place, row
):
    book = openpyxl.Workbook()
    sheet = book.active if place == "above" else book.create_sheet()
    sheet.sheet_state = "hidden" if place == "hidden" else "visible"
    sheet.append(row)
    book.active.append(["MRN", "side", "date", "outcome"])
    book.active.append(["00713", "R", "2018-03-20", "benign"])
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(UserError, match=r"data above the column names|holds data too"):
        import_cohort("dicom", source, tmp_path / "cohort", outcomes=tmp_path / "t.xlsx")


def test_sides_under_an_unknown_heading_are_not_overlooked(hospital):
    with pytest.raises(UserError, match="'Where' could be the side"):
        hospital("patient_id,Where,date,outcome\n00712,Left,2018-04-05,dcis\n")


def test_the_user_explains_each_unknown_heading_and_word_once(hospital, source, tmp_path):
    table, folder = tmp_path / "befunde.csv", tmp_path / "cohort"
    table.write_text(
        "Fall;Seite;Datum;Befund;G\n00712;links;2018-04-05;Mamma-Ca;2\n00713;R;2016-03-20;ADH;\n"
        "00714;links;2018-03-09;adh;\n00714;R;2018-03-09;Naevus;\n"
    )

    def attempt(**options):
        return import_cohort("dicom", source, folder, outcomes=table, **options)

    for _ in range(2):  # the same again loses nothing, so it needs no second file
        with pytest.raises(UserError, match=r"--terms .*terms\.csv"):
            attempt()
    headings = {"Fall": "patient_id", "Seite": "Side", "Datum": "date", "Befund": "outcome"}
    first = fill_in(folder / "terms.csv", **headings)
    kept = (folder / "terms.csv").read_bytes()
    with pytest.raises(UserError, match=r"--terms .*terms-2\.csv"):
        attempt(terms=first)
    asked = pd.read_csv(folder / "terms-2.csv")
    assert sorted(asked[asked["meaning"].isna()]["term"]) == ["ADH", "Mamma-Ca", "Naevus", "links"]
    words = {"Mamma-Ca": "malignant", "ADH": "exclude", "Naevus": "ignore", "links": "left"}
    attempt(terms=fill_in(folder / "terms-2.csv", **words))

    assert (folder / "terms.csv").read_bytes() == kept
    rows = pd.read_csv(folder / "manifest.csv", dtype=str)
    labels = dict(zip(rows["image"].str.removeprefix(f"{source}/"), rows["label"], strict=True))
    assert (labels[CANCER], labels["00714-2018-03-01-R"]) == ("malignant", "normal")
    assert not {"00713-2016-03-01-R", "00714-2018-03-01-L"} & labels.keys()


def test_terms_settle_which_of_two_columns_counts(hospital, tmp_path):
    (tmp_path / "terms.csv").write_text("term,meaning\nProcedure date,date\n")
    result = hospital(
        "MRN,side,Report date,Procedure date,Result\n00712,L,2021-11-30,2018-04-05,DCIS\n",
        terms=str(tmp_path / "terms.csv"),
    )
    assert result.image(CANCER).label == "dcis"


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("ADH,risky", "row 2: the meaning 'risky' is not one of"),
        ("ADH,benign\nadh,dcis", "row 3: 'adh' has another meaning"),
        ("ADH,", "'ADH' has no known meaning"),
    ],
)
def test_unclear_terms_are_refused(hospital, tmp_path, rows, cause):
    (tmp_path / "terms.csv").write_text(f"term,meaning\n{rows}\n")
    with pytest.raises(UserError, match=cause):
        hospital("MRN,side,date,result\n00712,L,2018-04-05,ADH\n", terms=tmp_path / "terms.csv")
