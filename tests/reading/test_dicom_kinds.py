import csv

import numpy as np
import pytest
from pydicom import Dataset, dcmread, uid

from shared_ops.cohort.folders import image_from_header
from shared_ops.cohort.pairing import pair_views
from shared_ops.errors import UnusableImage
from shared_ops.phantoms import PhantomBreast, draw_view, phantom_dataset
from shared_ops.reading import check_dataset, read_header, read_mammogram

CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
RADIOGRAPH = {"SOPClassUID": uid.DigitalXRayImageStorageForPresentation, "Modality": "DX"}


def image_type(*terms):
    return {"ImageType": ["DERIVED", "PRIMARY", *terms]}


def chosen(*paths):
    images = [image_from_header(path.name, path, read_header(path)) for path in paths]
    ((breast,), _) = pair_views(images, strict=True)
    return breast.views["CC"][0].path


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        (image_type("TOMO", "LEFT"), "tomosynthesis"),
        (image_type("VOLUME", "NONE"), "tomosynthesis"),
        ({"VolumetricProperties": "VOLUME"}, "tomosynthesis"),
        ({"SeriesDescription": "ROUTINE3D_VOL_LCC"}, "tomosynthesis"),
        ({"SeriesDescription": "L CC Tomosynthesis Projection"}, "tomosynthesis"),
        (CAPTURE | {"SeriesDescription": "L CC Tomo"}, "tomosynthesis"),
        ({"PaddleDescription": "7.5CM SPTMAG"}, "spot"),
        ({"PaddleDescription": "10CM MAG"}, "magnified"),
        ({"PaddleDescription": "15CM RECT LOC"}, "biopsy"),
        ({"SeriesDescription": "L CC Spot"}, "spot"),
        ({"ProtocolName": "LMCC"}, "magnified"),
        ({"DistanceSourceToDetector": 650, "DistanceSourceToPatient": 360}, "magnified"),
        ({"Modality": "US"}, "another modality"),
        ({"Modality": None, "SOPClassUID": uid.MRImageStorage}, "another modality"),
        (RADIOGRAPH | {"BodyPartExamined": "CHEST"}, "another body part"),
        ({"BodyPartExamined": "HAND"}, "another body part"),
    ],
)
def test_a_header_that_names_something_else_is_believed(changes, why, write_dicom, reason):
    path = write_dicom(**changes)
    assert why in reason(path, read_header)
    with pytest.raises(UnusableImage, match=why):
        check_dataset(dcmread(path, stop_before_pixels=True))


@pytest.mark.parametrize(
    "changes",
    [
        RADIOGRAPH | {"Modality": None},
        CAPTURE | {"Modality": "OT"},
        RADIOGRAPH | {"BodyPartExamined": "UNKNOWN"},
        {"BodyPartExamined": "CHEST"},
        {"BodyPartExamined": "MEME"},  # Turkish
        {"BodyPartExamined": "ANONYMIZED"},
        RADIOGRAPH | {"BodyPartExamined": "MAMMELLA"},
        {"SeriesDescription": "Screening mammogram with tomosynthesis"},
        {"SeriesDescription": "Diagnostic mammogram with spot views"},
        {"ProtocolName": "L CC Tomo", "PaddleDescription": "24X29 IMAGING"},
        {"DistanceSourceToDetector": 650, "DistanceSourceToPatient": 633},
    ],
)
def test_a_header_that_says_nothing_against_it_is_read(changes, write_dicom):
    assert read_header(write_dicom(**changes)).view == "CC"


def test_a_volume_in_hologics_private_tags_is_refused(write_dicom, reason):
    dataset = dcmread(path := write_dicom(**CAPTURE))
    dataset.private_block(0x7E01, "HOLOGIC, Inc.", create=True).add_new(1, "LO", "GITTv1.0")
    dataset.save_as(path)
    assert "tomosynthesis" in reason(path)


def test_views_and_modifiers_are_found_where_writers_leave_them(write_dicom, item, reason):
    spelt_out = [item(CodeValue="", CodeMeaning="Medio-Lateral Oblique")]
    assert read_header(write_dicom(ViewPosition=None, ViewCodeSequence=spelt_out)).view == "MLO"
    for spot in (item(CodeValue="399055006"), item(CodeValue="X", CodeMeaning="Spot Compression")):
        assert "spot" in reason(write_dicom(ViewModifierCodeSequence=[spot]))


@pytest.mark.parametrize(
    "changes",
    [
        image_type("TOMO_2D", "LEFT"),
        image_type("TOMO", "GENERATED_2D"),
        {"SeriesDescription": "INSIGHT 2D"},
        {"SeriesDescription": "L CC VPreview"},
        {"PartialView": "YES"},
        {"ImageType": ["DERIVED", "SECONDARY"]},
        CAPTURE,
        {"LossyImageCompression": "01"},
        {"ViewPosition": "LCCNP"},
        {"SeriesDescription": "L CC AC"},
    ],
)
def test_a_later_image_of_a_lesser_kind_never_replaces_the_true_view(changes, write_dicom):
    study = {"PatientID": "P", "StudyDate": "20200102"}
    true = write_dicom(**study, AcquisitionTime="1000")
    assert chosen(true, write_dicom(**study, AcquisitionTime="1005", **changes)) == true
    later = write_dicom(**study, AcquisitionTime="1005")
    assert chosen(true, later) == later


@pytest.mark.parametrize("monochrome1", [False, True])
@pytest.mark.parametrize(
    ("centre", "width", "fits"),
    [(128, 256, False), (3900, 300, False), (600, 1200, False), (1500, 3000, True)],
)
def test_a_window_that_hides_the_tissue_is_passed_over(centre, width, fits, monochrome1):
    view = draw_view(PhantomBreast(), "CC")
    dataset = phantom_dataset(view, monochrome1=monochrome1)
    dataset.WindowCenter, dataset.WindowWidth = 4096 - centre if monochrome1 else centre, width
    image = read_mammogram(dataset)
    assert image.window_ignored is not fits
    expected = view.pixels * 4095 / 2999 if fits else view.pixels
    np.testing.assert_allclose(image.pixels, expected, atol=1e-3)


def test_a_table_that_ends_short_of_white_and_of_the_tissue_is_passed_over():
    view = draw_view(PhantomBreast(), "CC")
    dataset, table = phantom_dataset(view), Dataset()
    table.add_new("LUTDescriptor", "US", [256, 0, 16])
    table.add_new("LUTData", "US", list(range(0, 4096, 16)))
    dataset.VOILUTSequence = [table]
    image = read_mammogram(dataset)
    assert image.window_ignored
    np.testing.assert_allclose(image.pixels, view.pixels, atol=1e-3)


def test_the_shared_headers_are_read_refused_or_ranked(shared):
    folder = shared / "cases/headers"
    for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        if row["outcome"] == "refuse":
            with pytest.raises(UnusableImage):
                read_header(folder / row["file"])
        elif row["outcome"] == "second":
            assert chosen(folder / row["file"], folder / "plain.dcm").name == "plain.dcm", row
        else:
            image = read_mammogram(folder / row["file"])
            assert row["outcome"] == "read" or image.view == "CC", row
