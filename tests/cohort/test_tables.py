import csv
import random

import pandas as pd
import pytest

from shared_ops.cohort.tables import read_rows, read_table, write_table
from shared_ops.errors import UserError

EXPECTED = [{"image": "a.png", "patient_id": "007"}, {"image": "b.png", "patient_id": "NA"}]


@pytest.fixture
def read(tmp_path):
    def save_and_read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, ["image"], ["patient_id", "side", "label"], **options)

    return save_and_read


@pytest.mark.parametrize(
    "text",
    [
        "image,patient_id\na.png,007\nb.png,NA",
        "\ufeffimage;patient_id\r\na.png;007\r\nb.png;NA\r\n",
        "image\tpatient_id\ra.png\t007\rb.png\tNA\r",
        "sep=;\nimage;patient_id\na.png;007\nb.png;NA\n",
        'IMAGE , Patient ID\n a.png , "007"\nb.png,\u00a0NA\u200b\n',
        "Export, 3 May, by Ann\n\nimage;PatientID\na.png;007\n;\n\nb.png;NA\n;\n",
        "Exported on,2024-05-03\nRows,2\nimage,patient_id\na.png,007\nb.png,NA\n",
        "image,patient_id\na.png,007\nImage,Patient ID,\nb.png,NA\n",
        "Image,\nimage,patient_id\na.png,007\nb.png,NA\n",
        ",image,patient_id,\n0,a.png,007,\n1,b.png,NA,,\n",
        "image,patient_id\na.png,007\nimage,patient_id\nb.png,NA\n",
    ],
)
def test_ways_of_saving_give_the_same_cells(read, text):
    assert read(text).to_dict("records") == EXPECTED


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    assert list(read('Title\n\nimage,note\na.png,"two\nlines"\n\nb.png,\n').index) == [4, 6]


def test_commas_in_the_cells_of_a_semicolon_table_stay_there(read):
    assert read("image;Size, mm\na,b,c.png;1,5\n").to_dict("records") == [
        {"image": "a,b,c.png", "Size, mm": "1,5"}
    ]


def test_a_column_without_a_heading_is_read(read):
    assert read("image,\na.png,dcis\n").to_dict("records") == [
        {"image": "a.png", "column 2": "dcis"}
    ]


def test_a_lone_column_is_not_split_at_a_semicolon(read):
    assert list(read("image\na;b.png\n")["image"]) == ["a;b.png"]


@pytest.mark.parametrize("slip", ["lable", "Labels", "lebel"])
def test_a_misspelt_column_names_its_row_and_the_valid_ones(read, slip):
    with pytest.raises(UserError, match=f"row 2.*{slip}.*image, patient_id, side, label"):
        read(f"Title\nimage,{slip}\na.png,benign\n")


def test_other_columns_are_not_taken_for_slips(read):
    columns = ["image", "site", "size", "patient_age", "label_source"]
    assert list(read(",".join(columns))) == columns


def test_an_alias_yields_to_the_column_itself(read):
    aliases = {"laterality": "side"}
    assert list(read("image,Laterality\n", aliases=aliases)) == ["image", "side"]
    assert list(read("image,Laterality,side\n", aliases=aliases)) == ["image", "Laterality", "side"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("\n,,\n", "is empty"),
        ("file,side\na.png,L\n", "no column 'image'"),
        ("image,side,Side\na.png,L,R\n", "two columns"),
        ("image,side\na,b.png,L\n", "row 2: more cells"),
        ('image,side\n"a.png,L\nb.png,R\n', "row 2: a quote"),
        ("a.png,007\nimage,patient_id\nb.png,NA\n", "row 1: data above"),
        ("7/a.png,L\n7/b.png,R\nimage,side\n", "row 1: data above"),
        ("1.png\nimage\nz.png\n2.png\n", "row 1: data above"),
        ("image,side\na.png,L\nside,image\nR,b.png\n", "rows 1 and 3 both hold column names"),
        ("image,side\na.png,L\n\nimage,side,label\nb.png,R,dcis\n", "rows 1 and 4 both"),
        ("image\nZürich.png\n".encode("cp1252"), "CSV UTF-8"),
        ("image\na.png\n".encode("utf-16-le"), "CSV UTF-8"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(read, content, cause):
    with pytest.raises(UserError, match=cause):
        read(content)


def test_an_old_workbook_is_refused_with_the_cure(read):
    with pytest.raises(UserError, match="Save it as xlsx or CSV"):
        read(b"\xd0\xcf", "table.xls")


def test_damaged_text_gives_a_table_or_a_message(read):
    rng = random.Random(0)
    pieces = ["image", "side", ",", ";", "\t", '"', "\n", "\r", " ", "'", "=", "a"]
    tables = 0
    for _ in range(400):
        try:
            table = read("".join(rng.choices(pieces, k=rng.randrange(14))))
        except UserError:
            continue
        tables += 1
        assert all(isinstance(cell, str) for cell in table["image"])
    assert tables > 10


def test_written_text_is_no_formula_and_reads_back_the_same(tmp_path):
    rng = random.Random(0)
    texts = ["=1+1", "@SUM(A1)", "+44", "-1+2", "'=x", "''=x", "'a", "<script>", "007", "NA"]
    texts += ["".join(rng.choices("=+-@' ,;\"\r\n\taé", k=6)).strip() for _ in range(500)]
    path = tmp_path / "table.csv"
    write_table(pd.DataFrame({"patient_id": texts, "=n": range(len(texts))}), path)

    with path.open(newline="", encoding="utf-8") as stream:
        cells = [cell for row in csv.reader(stream) for cell in row]
    assert not [cell for cell in cells if cell.lstrip().startswith(tuple("=+-@"))]
    table = read_table(path, ["patient_id"])
    assert list(table) == ["patient_id", "=n"]
    assert list(table["patient_id"]) == texts


def test_numbers_are_written_as_numbers_and_gaps_as_empty_cells(tmp_path):
    frame = pd.DataFrame({"a": [-1.5, None], "b": ["-2", None], "c": [True, False]})
    write_table(frame, tmp_path / "table.csv")
    assert read_rows(tmp_path / "table.csv")[1:] == [["-1.5", "-2", "True"], ["", "", "False"]]
