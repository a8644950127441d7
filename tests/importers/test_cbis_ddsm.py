import shutil
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
from PIL import Image


def save_picture(path, shape, *boxes):
    pixels = np.zeros(shape, np.uint8)
    for x_min, y_min, x_max, y_max in boxes:
        pixels[y_min:y_max, x_min:x_max] = 255
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, "PNG")
    return path


def test_the_real_tables_give_the_published_counts(shared, source, imported, tmp_path):
    # One small picture stands for every film and mask: a file's content tells its format.
    picture = save_picture(tmp_path / "picture", (40, 32), (2, 4, 8, 12))
    for table in (shared / "data/tables/cbis-ddsm").iterdir():
        shutil.copy(table, source)
        paths = pd.read_csv(table)[["image file path", "ROI mask file path"]]
        for case in {path.split("/")[0] for path in paths.to_numpy().flat}:
            (source / case).mkdir()
            (source / case / "1-1.dcm").hardlink_to(picture)

    result = imported("cbis-ddsm")

    splits = result.manifest.groupby("patient_id")["split"].nunique()
    assert (len(splits), splits.max()) == (1566, 1)
    assert Counter(breast.label for breast in result.breasts) == {"malignant": 761, "benign": 947}
    assert sum(len(breast.views) == 2 for breast in result.breasts) == 1324
    assert sum(len(image.lesions) for image in result.images) == 3568
    assert len(result.images) + len(result.skipped) == 3103
    assert "now in test only: 31 " in result.summary
    assert "take the worse label: 1 (P_01623 R)" in result.summary


@pytest.fixture
def tables(source):
    cases = {
        ("mass", "train"): ("P_1", "BENIGN_WITHOUT_CALLBACK"),
        ("calc", "test"): ("P_1", "MALIGNANT"),
        ("mass", "test"): ("P_2", "BENIGN"),
        ("calc", "train"): ("P_3", "BENIGN"),
    }
    for (kind, split), (patient, pathology) in cases.items():
        case = f"{kind}_{patient}"
        row = {
            "patient_id": patient,
            "breast_density" if kind == "mass" else "breast density": 2,
            "left or right breast": "LEFT",
            "image view": "MLO",
            "abnormality type": kind,
            "pathology": pathology,
            "image file path": f"{case}/1.1/{case}.film/000000.dcm",
            "cropped image file path": f"{case}_1/1.2/{case}.roi/000000.dcm",
            "ROI mask file path": f"{case}_1/1.2/{case}.roi/000001.dcm\n",
        }
        pd.DataFrame([row]).to_csv(source / f"{kind}_case_description_{split}_set.csv", index=False)


def test_a_view_in_both_tables_is_one_image_with_all_its_lesions(tables, source, dicom, imported):
    dicom = partial(dicom, view="MLO", like="cbis-ddsm")
    series = "07-20-2016-DDSM-NA-74994/1.000000-images-24515"
    for case in ("mass_P_1", "calc_P_1", "mass_P_2", "calc_P_3"):
        dicom(source / case / series / "1-1.dcm", case)
    # The crop has the film's aspect, and comes before the mask or after it.
    dicom(source / "mass_P_1_1" / series / "1-1.dcm", shape=(28, 21))
    dicom(source / "mass_P_1_1" / series / "1-2.dcm", box=(3, 5, 10, 15))
    dicom(source / "calc_P_1_1" / series / "1-1.dcm", shape=(80, 60), box=(20, 40, 30, 60))
    dicom(source / "calc_P_1_1" / series / "1-2.dcm", shape=(12, 9))
    dicom(source / "mass_P_2_1" / series / "1-1.dcm", shape=(12, 9))  # a crop without its mask
    dicom(source / "calc_P_3_1" / series / "1-1.dcm", box=(0, 0, 0, 0))

    result = imported("cbis-ddsm")

    both = result.image("mass_P_1")
    assert (both.patient_id, both.side, both.view) == ("P_1", "L", "MLO")
    assert (both.label, both.split, both.annotated) == ("malignant", "test", "yes")
    boxes = {lesion.kind: lesion.box for lesion in both.lesions}
    assert boxes == {"mass": (3, 5, 10, 15), "calc": (10, 20, 15, 30)}
    assert list(result.skipped) == [f"calc_P_1/{series}/1-1.dcm"]
    assert result.image("mass_P_2").annotated == result.image("calc_P_3").annotated == "no"


def test_folders_named_by_series_and_masks_in_pieces_are_read(tables, source, imported):
    save_picture(source / "jpeg/calc_P_3.film/1-1.png", (40, 32), (0, 0, 20, 30))
    save_picture(source / "jpeg/calc_P_3.roi/1-2.png", (40, 32), (1, 1, 4, 4), (8, 9, 12, 14))
    result = imported("cbis-ddsm")
    (lesion,) = result.image("calc_P_3").lesions
    assert (lesion.box, len(lesion.outlines)) == ((1, 1, 12, 14), 2)
    assert len(result.skipped) == 2
