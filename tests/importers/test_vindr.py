import pytest

TABLE = """study_id,series_id,image_id,laterality,view_position,height,width,breast_birads,\
breast_density,finding_categories,finding_birads,xmin,ymin,xmax,ymax,split
s1,x,a,L,CC,40,30,BI-RADS 4,DENSITY C,"['Mass', 'Suspicious Calcification']",,-3.5,2.5,9,50,training
s1,x,a,L,CC,40,30,BI-RADS 4,DENSITY C,['Mass'],BI-RADS 3,1.123,2,3,4,training
s1,x,b,L,MLO,40,30,BI-RADS 4,DENSITY C,['Mass'],BI-RADS 4,31,2,35,4,training
s2,x,c,R,CC,40,30,BI-RADS 1,DENSITY A,['No Finding'],,,,,,test
"""


def test_boxes_are_cut_to_the_image_and_the_official_split_is_kept(source, dicom, imported):
    (source / "finding_annotations.csv").write_text(TABLE)
    for name in ("s1/a", "s1/b", "s2/c"):
        dicom(source / f"images/{name}.dicom", name[:2], like="vindr")

    result = imported("vindr", birads_as_label="True")

    assert [(lesion.kind, lesion.box) for lesion in result.images[0].lesions] == [
        ("mass and suspicious calcification", (0, 2.5, 9, 40)),
        ("mass", (1.12, 2, 3, 4)),
    ]
    assert [(i.label, i.split, i.annotated, i.columns["density"]) for i in result.images] == [
        ("malignant", "train", "yes", "C"),
        ("malignant", "train", "no", "C"),  # its only box lies beside the image
        ("normal", "test", "yes", "A"),
    ]
    assert set(imported("vindr").manifest["label"]) == {""}


@pytest.mark.parametrize(("birads", "annotated"), [(2, "yes"), (3, "no"), (4, "no"), (5, "no")])
def test_an_unboxed_view_of_a_suspect_breast_is_not_lesion_free(
    source, dicom, imported, birads, annotated
):
    row = f"s1,x,a,L,CC,40,30,BI-RADS {birads},DENSITY A,['No Finding'],,,,,,training"
    (source / "finding_annotations.csv").write_text(f"{TABLE.splitlines()[0]}\n{row}\n")
    dicom(source / "images/s1/a.dicom", like="vindr")
    assert imported("vindr").images[0].annotated == annotated
