import plistlib

import pytest

TABLE = """Patient ID;Patient age;Laterality;View;Acquisition date;File Name;ACR;Bi-Rads
removed;removed;R;CC;201001;101;2;4b
removed;removed;R;MLO;201001;102;2;2
removed;removed;R;CC;200902;103; ;1
removed;removed;L;FB;200902;104;3;3
"""


@pytest.fixture(autouse=True)
def release(source, dicom):
    (source / "INbreast.csv").write_text(TABLE)
    for name in ("101_ab12_MG_R_CC", "102_ab12_MG_R_ML", "103_ab12_MG_R_CC", "104_cd34_MG_L_FB"):
        dicom(source / f"AllDICOMs/{name}_ANON.dcm", name[4:8], like="inbreast")
    regions = [
        {"Name": "Mass", "Point_px": ["(2.5, 3.0)", "(12.0, 3.0)", "(12.0, 35.0)"]},
        {"Name": "Calcification", "Point_px": ["(20.3, 7.8)"]},
    ]
    for folder, name in [("AllXML", "101"), ("PectoralMuscle", "102")]:
        (source / folder).mkdir()
        (source / folder / f"{name}.xml").write_bytes(
            plistlib.dumps({"Images": [{"ROIs": regions}]})
        )


def test_outlines_patients_and_visits_are_found(imported):
    result = imported("inbreast")
    assert [lesion.box for lesion in result.images[0].lesions] == [(2.5, 3, 12, 35), (20, 7, 21, 8)]
    assert [image.annotated for image in result.images] == ["yes", "no", "yes", "no"]
    assert [(breast.patient_id, list(breast.views)) for breast in result.breasts] == [
        ("ab12", ["CC", "MLO"]),
        ("ab12", ["CC"]),
    ]


def test_birads_labels_a_breast_only_when_asked(imported):
    assert set(imported("inbreast", birads_as_label="false").manifest["label"]) == {""}
    labels = imported("inbreast", birads_as_label="true").manifest["label"]
    assert list(labels) == ["malignant", "malignant", "normal", "benign"]
