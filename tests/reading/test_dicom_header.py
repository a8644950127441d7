import pytest
from pydicom import uid

from shared_ops.reading import Header, read_header

CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}


def image_type(*terms):
    return {"ImageType": ["DERIVED", "PRIMARY", *terms]}


def test_the_header_is_reported_as_written(write_dicom):
    path = write_dicom(
        SpecificCharacterSet="ISO_IR 192",
        PatientID="007-Å",
        StudyInstanceUID="1.2.3",
        StudyDate="20240229",
        AcquisitionTime="0915",
        ImagerPixelSpacing=[0.07, 0.08],
        InstitutionName="North",
        Manufacturer="Acme",
        ManufacturerModelName="M1",
        SoftwareVersions=["1.10", "b"],
    )
    assert read_header(path) == Header(
        rows=45,
        columns=31,
        is_dicom=True,
        side="L",
        view="CC",
        patient_id="007-Å",
        study_id="1.2.3",
        instance_uid="1.2.3.4",
        spacing=(0.07, 0.08),
        date="2024-02-29",
        acquired="20240229091500",
        institution="North",
        vendor="Acme",
        model="M1",
        software="1.10\\b",
    )


@pytest.mark.filterwarnings("ignore:Invalid value")
def test_empty_and_impossible_values_are_unknown(write_dicom):
    header = read_header(write_dicom(PatientID="", StudyDate="00000000", PixelSpacing=[0, 0]))
    assert (header.patient_id, header.date, header.acquired, header.spacing) == (None,) * 4


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"PresentationIntentType": "FOR PROCESSING"}, "FOR PROCESSING"),
        ({"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing}, "FOR PROCESSING"),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage}, "tomosynthesis"),
        ({"SOPClassUID": uid.CTImageStorage}, "tomosynthesis"),
        (image_type("TOMO_PROJ"), "tomosynthesis"),
        (image_type("STEREO_SCOUT"), "stereotactic"),
        (image_type("POSTBIOPSY", "GENERATED_2D"), "biopsy"),
        (image_type("POST_CONTRAST", "SUBTRACTION"), "contrast"),
        ({"QualityControlImage": "YES"}, "quality control"),
        ({"ViewPosition": "SPECIMEN"}, "specimen"),
        ({"ViewPosition": "RSCC"}, "spot"),
        ({"PaddleDescription": "7.5cm Spot"}, "spot"),
        ({"ViewPosition": "LMML"}, "magnified"),
        ({"EstimatedRadiographicMagnificationFactor": 1.8}, "magnified"),
        (CAPTURE | {"Modality": "MR", "BodyPartExamined": "BREAST"}, "another modality"),
        (CAPTURE | {"Modality": "CR", "BodyPartExamined": "CHEST"}, "another body part"),
        ({"Modality": "SR", "Rows": None}, "structured report"),
        ({"SOPClassUID": uid.EncapsulatedPDFStorage, "Rows": None}, "PDF"),
    ],
)
def test_what_is_not_a_whole_breast_2d_mammogram_is_refused(changes, why, write_dicom, reason):
    assert why in reason(write_dicom(**changes), read_header)


@pytest.mark.parametrize(
    ("changes", "synthetic"),
    [
        (CAPTURE, False),
        (CAPTURE | {"Modality": "CR", "BodyPartExamined": "BREAST"}, False),
        ({"EstimatedRadiographicMagnificationFactor": 1.073}, False),
        ({"BreastImplantPresent": "YES"}, False),
        (image_type("POST_CONTRAST", "", "LOW_ENERGY"), False),
        (image_type("TOMOSYNTHESIS", "GENERATED_2D"), True),
        ({"SeriesDescription": "L CC C-View"}, True),
        ({"SeriesDescription": "L CC-VIEW"}, False),
    ],
)
def test_films_cr_and_synthetic_2d_are_used(changes, synthetic, write_dicom):
    assert read_header(write_dicom(**changes)).synthetic is synthetic
