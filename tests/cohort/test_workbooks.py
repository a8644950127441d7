from datetime import datetime

import openpyxl
import pytest

from shared_ops.cohort.tables import read_rows, read_table
from shared_ops.errors import UserError


def test_cells_read_as_the_spreadsheet_shows_them(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the export"])
    sheet = book.create_sheet("Cases")
    sheet.append(["Cohort of 2024"])
    sheet.append(["Patient ID", "date", "age"])
    sheet.append([7, datetime(2024, 2, 1), 51.0])
    sheet.append([None, "NA", 60.5])
    sheet["A3"].number_format = "000"
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("A3:A4")
    sheet["Z1000000"].number_format = "0.00"
    book.save(tmp_path / "table.xlsx")

    assert read_table(tmp_path / "table.xlsx", ["patient_id"]).to_dict("index") == {
        3: {"patient_id": "007", "date": "2024-02-01", "age": "51"},
        4: {"patient_id": "007", "date": "NA", "age": "60.5"},
    }


@pytest.mark.parametrize(
    ("rows", "state"),
    [
        ([["image", "label"], ["b.png", "dcis"]], "visible"),
        ([["image", "label"], ["b.png", "dcis"]], "hidden"),
        ([["c.png", "dcis"]], "visible"),
        ([["Bild", "Befund", "Seite"], ["x", "Ca", "links"]], "visible"),
    ],
)
def test_data_on_a_second_sheet_is_refused(tmp_path, rows, state):
    book, path = openpyxl.Workbook(), tmp_path / "table.xlsx"
    for row in (["image", "label"], ["a.png", "benign"]):
        book.active.append(row)
    more = book.create_sheet("More")
    more.sheet_state = state
    for row in rows:
        more.append(row)
    book.save(path)

    with pytest.raises(UserError, match="sheet 'More' holds data too"):
        read_table(path, ["image", "label"])
    assert read_rows(path, sheet="more") == rows
    with pytest.raises(UserError, match="Sheet, More"):
        read_rows(path, sheet="Other")


def test_a_damaged_workbook_is_a_users_error(tmp_path):
    (tmp_path / "table.xlsx").write_text("image\na.png\n")
    with pytest.raises(UserError, match="not an xlsx workbook"):
        read_table(tmp_path / "table.xlsx")


def test_a_stray_value_in_the_far_corner_is_refused_before_the_grid_is_made(tmp_path):
    book = openpyxl.Workbook()
    book.active["XFD1048576"] = "x"
    book.save(tmp_path / "table.xlsx")
    with pytest.raises(UserError, match="over the limit"):
        read_table(tmp_path / "table.xlsx")
