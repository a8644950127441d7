TABLE = """site_id,patient_id,image_id,laterality,view,age,cancer,biopsy,invasive,BIRADS,implant,\
density,machine_id,difficult_negative_case
1,10,1,L,CC,61,1,1,1,0,0,B,49,False
1,10,2,L,MLO,61,1,1,1,0,0,B,49,False
1,10,3,R,CC,61,0,0,0,1,0,B,49,False
2,11,1,L,CC,,1,1,0,,0,,21,False
2,11,4,R,AT,,0,1,0,0,0,,21,True
2,12,5,R,CC,,0,0,0,,0,,21,False
"""


def test_flags_become_labels_and_no_image_is_annotated(source, dicom, imported):
    (source / "train.csv").write_text(TABLE)
    for name in ("10/1", "10/2", "10/3", "11/1", "11/4"):
        dicom(
            source / f"train_images/{name}.dcm",
            name[:2],
            "R" if name[-1] > "2" else "L",
            like="rsna",
        )
    result = imported("rsna")
    assert list(result.manifest["label"]) == ["invasive", "invasive", "normal", "dcis", "benign"]
    assert list(result.manifest["site"]) == ["1", "1", "1", "2", "2"]
    assert set(result.manifest["annotated"]) == {"no"}
    assert list(result.breasts[0].views) == ["CC", "MLO"]
    assert list(result.skipped) == ["train_images/12/5.dcm"]
