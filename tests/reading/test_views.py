import pytest
from pydicom.sr.codedict import codes
from pydicom.sr.coding import snomed_mapping

from shared_ops.reading import read_header

VIEWS = {
    "cranio-caudal": "CC",
    "medio-lateral oblique": "MLO",
    "medial-lateral": "ML",
    "latero-medial": "LM",
    "latero-medial oblique": "LMO",
    "caudo-cranial": "FB",
    "superolateral to inferomedial oblique": "SIO",
    "inferomedial to superolateral oblique": "ISO",
    "cranio-caudal exaggerated laterally": "XCCL",
    "cranio-caudal exaggerated medially": "XCCM",
}
MODIFIED_CC = {
    "Cleavage": "CV",
    "Axillary Tail": "AT",
    "tangential": "TAN",
    "Rolled Lateral": "RL",
    "Rolled Medial": "RM",
    "Rolled Inferior": "RI",
    "Rolled Superior": "RS",
    "Nipple in profile": "CC",
    "Implant Displaced": "CC",
}


@pytest.fixture(params=["SCT", "SRT"])
def coded(request, write_dicom, item):
    """Write a file whose view is given by pydicom's copy of the standard's codes."""
    concepts = [*codes.cid4014.concepts.values(), *codes.cid4015.concepts.values()]

    def code(meaning):
        (value,) = (concept.value for concept in concepts if concept.meaning == meaning)
        return item(CodeValue=value if request.param == "SCT" else snomed_mapping["SCT"][value])

    def write(meaning, *modifiers, position=None):
        view = code(meaning)
        view.ViewModifierCodeSequence = [code(modifier) for modifier in modifiers]
        return write_dicom(ViewCodeSequence=[view], ViewPosition=position)

    return write


def test_every_view_code_is_known(coded):
    assert {meaning: read_header(coded(meaning)).view for meaning in VIEWS} == VIEWS


def test_modifiers_rename_mark_or_refuse_a_view(coded, reason):
    for modifier, view in MODIFIED_CC.items():
        header = read_header(coded("cranio-caudal", modifier))
        assert (header.view, header.implant_displaced) == (view, modifier == "Implant Displaced")
    assert "spot" in reason(coded("cranio-caudal", "Implant Displaced", "Spot Compression"))
    assert "magnified" in reason(coded("cranio-caudal", "Magnification"))
    assert "specimen" in reason(coded("tissue specimen from breast"))


def test_a_header_that_contradicts_itself_has_no_view(coded):
    assert read_header(coded("cranio-caudal", position="MLO")).view is None
    assert read_header(coded("cranio-caudal exaggerated laterally", position="CC")).view == "XCCL"


@pytest.mark.parametrize(
    ("position", "description", "view", "displaced"),
    [
        *[(view, None, view, False) for view in [*VIEWS.values(), "AT", "CV"]],
        ("LMLO", None, "MLO", False),
        ("LML", None, "ML", False),
        ("RLM", None, "LM", False),
        ("RCCID", None, "CC", True),
        ("MLO ID", None, "MLO", True),
        ("CC", "R MAMMOGRAPHY,MLO", "CC", False),
        ("AP", "R MAMMOGRAPHY,ML", "ML", False),
        (None, "CC/MLO", None, False),
        (None, "ACCESS HTML PREMIUM_VIEW", None, False),
    ],
)
def test_a_written_view_is_read_in_whole_words(position, description, view, displaced, write_dicom):
    path = write_dicom(ViewPosition=position, AcquisitionDeviceProcessingDescription=description)
    header = read_header(path)
    assert (header.view, header.implant_displaced) == (view, displaced)


@pytest.mark.parametrize(
    ("image", "series", "side"),
    [("L", "R", "L"), ("", "RIGHT", "R"), ("B", "L", None), (None, None, None)],
)
def test_the_images_side_comes_before_the_series(image, series, side, write_dicom):
    assert read_header(write_dicom(ImageLaterality=image, Laterality=series)).side == side


@pytest.mark.parametrize(
    ("side", "view", "orientation", "upside_down"),
    [
        ("R", "MLO", "P\\FL", False),
        ("R", "MLO", "A\\HR", True),
        ("L", "ML", "A\\H", True),
        ("R", "CC", "P\\L", False),
        ("L", "CC", "A\\R", False),
        ("R", "CC", "A\\R", True),
        ("L", "CC", "P\\L", True),
        ("", "CC", "P\\L", False),
        ("L", "", "A\\L", False),
        ("L", "MLO", "MLO", False),  # as in CBIS-DDSM
        ("L", "MLO", "L\\H", False),  # no mammogram's rows run that way
    ],
)
def test_upside_down_only_when_plainly_said(side, view, orientation, upside_down, write_dicom):
    path = write_dicom(ImageLaterality=side, ViewPosition=view, PatientOrientation=orientation)
    assert read_header(path).upside_down is upside_down


@pytest.mark.parametrize(
    ("side", "view", "orientation", "expected"),
    [
        ("R", "MLO", "FL\\P", (True, False)),
        ("R", "MLO", "HR\\A", (True, True)),
        ("R", "CC", "L\\P", (True, False)),
        ("R", "CC", "R\\P", (True, True)),
        ("R", "", "R\\P", (True, True)),
        ("", "CC", "R\\P", (False, False)),
        ("R", "MLO", "R\\P", (False, False)),
        ("R", "CC", "F\\P", (False, False)),
    ],
)
def test_on_its_side_only_if_it_tells_which_end_is_up(
    side, view, orientation, expected, write_dicom
):
    path = write_dicom(ImageLaterality=side, ViewPosition=view, PatientOrientation=orientation)
    header = read_header(path)
    assert (header.on_its_side, header.upside_down) == expected
