import os
import shutil
import sys

import numpy as np
import pytest
from PIL import Image


def test_every_file_of_an_export_is_used_or_listed_with_its_reason(source, dicom, imported):
    machine = {"Manufacturer": "=Acme", "ManufacturerModelName": "M1", "SoftwareVersions": "1.10"}
    machine |= {"PatientAge": "056Y", "StudyDescription": "Screening", "AccessionNumber": "A1"}
    good = dicom(source / "PAT1/ST1/IM0", "007", InstitutionName="St Mary", **machine)
    dicom(source / "PAT1/ST1/IM1", "007", view="MLO")
    dicom(source / "PAT1/ST1/RAW", "007", PresentationIntentType="FOR PROCESSING")
    dicom(source / "PAT1/ST1/SPOT", "007", PaddleDescription="SPOT")
    dicom(source / "PAT1/ST2/IM0", "007", date="2022-03-04")
    dicom(source / "nobody", "")
    shutil.copy(good, source / "again")
    (source / "manifest.csv").write_text("the,archive's,own\n")
    Image.fromarray(np.eye(64, dtype=np.uint8)).save(source / "logo.png")

    result = imported("dicom")

    words = {
        "PAT1/ST1/RAW": "FOR PROCESSING",
        "PAT1/ST1/SPOT": "spot",
        "nobody": "no Patient ID",
        "again": "duplicate",
        "manifest.csv": "not an image",
        "logo.png": "not a DICOM",
    }
    assert result.skipped.keys() == words.keys()
    assert all(word in result.skipped[name] for name, word in words.items())
    assert sorted(sorted(breast.views) for breast in result.breasts) == [["CC"], ["CC", "MLO"]]
    first = result.image("ST1/IM0")
    assert (first.patient_id, first.label) == ("007", "")
    assert first.columns == {
        "date": "2020-01-01",
        "vendor": "=Acme",
        "model": "M1",
        "software": "1.10",
        "institution": "St Mary",
        "age": "56",
        "study_description": "Screening",
        "accession": "A1",
    }
    assert "Images: 3, in 2 studies of 1 patients" in result.summary


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not allow such names")
def test_the_manifest_finds_files_whose_names_a_table_cannot_hold(source, dicom, imported):
    names = ["IM1", "IM1 ", os.fsdecode(b"M\xfcller/IM1"), "a /b\\c\t", "two\nlines", "\\u0041"]
    paths = [dicom(source / name, f"woman{at}") for at, name in enumerate(names)]
    found = {image.patient_id: image.path for image in imported("dicom").images}
    assert found == {f"woman{at}": path for at, path in enumerate(paths)}
