import json
import shutil
from collections import Counter

import numpy as np
import openpyxl
import pandas as pd
import pytest

WORKBOOK = "CMMD_clinicaldata_revision.xlsx"


def save(path, rows, sheet="Sheet1"):
    book = openpyxl.Workbook()
    book.active.title = sheet
    for row in rows:
        book.active.append(list(row))
    book.save(path)


def save_review(source, rows):
    headings = [["ID", "LeftRight", "Age", "classification", "Exclusion reasons"], [None] * 6]
    path = source / "TOMPEI-CMMD_clinical_data_v01_20250121.xlsx"
    save(path, [*headings, *rows], "Imaging Diagnosis Details Sheet")


def test_the_real_tables_give_the_published_counts(shared, source, dicom, imported):
    tables = shared / "data/tables/cmmd"
    shutil.copy(tables / WORKBOOK, source)
    listed = pd.read_excel(tables / WORKBOOK).groupby("ID1")["LeftRight"].sum()
    series = pd.read_csv(tables / "metadata.csv")
    for patient, count, place in series[["Subject ID", "Number of Images", "File Location"]].values:
        folder = source / "manifest-1616439774456" / place.replace("\\", "/")
        views = [(s, v) for s in ("LR" if count == 4 else listed[patient]) for v in ("CC", "MLO")]
        for number, (side, view) in enumerate(views, start=1):
            dicom(folder / f"1-{number}.dcm", patient, side, view, like="cmmd")

    result = imported("cmmd")

    assert (len(result.images), result.manifest["patient_id"].nunique()) == (5202, 1775)
    labels = Counter(breast.label for breast in result.breasts)
    assert labels == {"malignant": 1316, "benign": 556, "": 729}
    assert all(len(breast.views) == 2 for breast in result.breasts)
    assert "556 benign, 1,316 malignant, 729 unlabelled" in result.summary
    assert set(result.manifest["annotated"]) == {"no"}


def test_the_real_lesion_file_becomes_its_outline(shared, source, dicom, imported):
    tables = shared / "data/tables"
    lesion_file = tables / "tompei-cmmd/D1-0001_MLO_R_AnnotationFile.json"
    for folder in ("TOMPEI-CMMD_v01_20250123", "__MACOSX/TOMPEI-CMMD_v01_20250123"):
        (source / folder).mkdir(parents=True)
        shutil.copy(lesion_file, source / folder)
    shutil.copy(tables / "cmmd" / WORKBOOK, source)
    excerpt = pd.read_csv(tables / "tompei-cmmd/workbook-excerpt.csv")
    save_review(source, excerpt.astype(object).where(excerpt.notna(), None).to_numpy())
    dicom(source / "CMMD/D1-0001/mlo.dcm", "D1-0001", "R", "MLO", like="cmmd", shape=(2294, 1914))
    dicom(source / "CMMD/D2-0013/other.dcm", "D2-0013", "R", "MLO", like="cmmd")

    result = imported("cmmd")

    image = result.image("mlo.dcm")
    points = json.loads(lesion_file.read_text())[0]["cgPoints"]
    (lesion,) = image.lesions
    np.testing.assert_allclose(lesion.outlines[0], [(p["x"], p["y"]) for p in points], atol=0.006)
    assert (lesion.kind, image.label, image.annotated) == ("calc", "benign", "yes")
    assert (image.columns["density"], image.columns["birads"]) == ("heterogeneous dense", "2")
    assert result.image("other.dcm").label == "normal"


@pytest.fixture
def reviewed(source, dicom, imported):
    listed = [("D2-0001", "L"), ("D2-0002", "L"), ("D2-0048", "L"), ("D2-0224", "R")]
    heading = ["ID1", "LeftRight", "Age", "number", "abnormality", "classification", "subtype"]
    rows = [[*breast, 50, 2, "mass", "Malignant", "Luminal A"] for breast in listed]
    save(source / WORKBOOK, [heading, *rows])
    classes = {
        "D2-0001": ("Invisible", "Normal"),
        "D2-0002": ("Exclusion", "Benign"),
        "D2-0048": ("Normal", "Malignant"),
        "D2-0224": ("Normal", "Malignant"),
    }
    review = []
    for patient, both in classes.items():
        for side, name in zip("LR", both, strict=True):
            review.append([patient, side, None, name, "CV port" if name == "Exclusion" else None])
            for view in ("CC", "MLO"):
                dicom(source / patient / f"{side}-{view}.dcm", patient, side, view, like="cmmd")
    save_review(source, review)
    points = [{"x": x, "y": y} for x, y in [(2, 3), (12, 3), (12, 20)]]
    outline = json.dumps([{"cgPoints": points, "label": "mass"}])
    (source / "D2-0224_MLO_R_AnnotationFile.json").write_text(outline)
    return imported("cmmd")


def test_only_outlined_and_normal_mlo_views_are_annotated(reviewed):
    annotated = {(i.patient_id, i.side, i.view) for i in reviewed.images if i.annotated == "yes"}
    breasts = [("D2-0001", "R"), ("D2-0048", "L"), ("D2-0224", "L"), ("D2-0224", "R")]
    assert annotated == {(*breast, "MLO") for breast in breasts}
    assert set(reviewed.manifest["annotated"]) == {"yes", "no"}
    assert reviewed.image("D2-0001/L-MLO").label == "malignant"
    assert reviewed.skipped == {
        f"D2-0002/L-{view}.dcm": "TOMPEI-CMMD excludes it: CV port" for view in ("CC", "MLO")
    }


def test_known_errors_of_side_are_corrected(reviewed):
    mistagged = reviewed.image("D2-0224/L-MLO")
    assert (mistagged.side, mistagged.label) == ("R", "malignant")
    assert mistagged.lesions[0].box == (2, 3, 12, 20)
    assert reviewed.image("D2-0224/L-CC").side == "L"
    mislisted = reviewed.image("D2-0048/R-CC")
    assert (mislisted.label, mislisted.columns["subtype"]) == ("malignant", "Luminal A")
    assert reviewed.image("D2-0048/L-CC").columns["subtype"] == ""
