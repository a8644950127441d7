"""What the pilot fetches, held against what the reader makes of the whole files."""

import pydicom
import pytest
from pydicom import Dataset, uid

from shared_ops.errors import UnusableImage
from shared_ops.reading import read_header
from shared_ops.release.orthanc.download import download
from shared_ops.release.orthanc.pilot import Pilot


def code(value, meaning):
    item = Dataset()
    item.update({"CodeValue": value, "CodingSchemeDesignator": "SCT", "CodeMeaning": meaning})
    return item


def spot_view():
    view = code("399162004", "cranio-caudal")
    view.ViewModifierCodeSequence = [code("399055006", "Spot Compression")]
    return [view]


VOLUME = {"SOPClassUID": uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 3}
RAW = {
    "SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing,
    "PresentationIntentType": "FOR PROCESSING",
}
REFUSED = {
    "volume": VOLUME,
    "raw": RAW,
    "frames": {"SOPClassUID": uid.SecondaryCaptureImageStorage, "NumberOfFrames": 3},
    "magnified": {"EstimatedRadiographicMagnificationFactor": "1.8", "ViewPosition": ""},
    "spot": {"ViewCodeSequence": spot_view()},
    "ultrasound": {"Modality": "US", "SpecificCharacterSet": "ISO_IR 100", "PatientName": "Öz"},
    "long-comment": VOLUME | {"ImageComments": "long " * 200},
}
READ = {
    "plain": {},
    "synthetic": VOLUME
    | {"NumberOfFrames": 1, "ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]},
}


def beside(source, path, attributes):
    """Another object of the same study and view."""
    image = pydicom.dcmread(source)
    image.update({"SOPInstanceUID": uid.generate_uid(), "SeriesInstanceUID": uid.generate_uid()})
    image.update(attributes)
    image.PixelData *= image.get("NumberOfFrames", 1)
    image.save_as(path, enforce_file_format=True)
    return path


def verdict(path):
    try:
        return read_header(path)
    except UnusableImage as error:
        return error.reason


def fetch(server, gateway, path, folder):
    """Whether the file's pixels were asked for, and the reader's verdict on what was written."""
    stored = server.api.json("/instances", path.read_bytes())
    gateway.asked.clear()
    download(gateway.api, gateway.api.study(stored["ParentStudy"]), folder)
    server.delete(f"/instances/{stored['ID']}")
    return any(one.endswith("/file") for one in gateway.asked), verdict(folder / stored["ID"])


@pytest.mark.parametrize("name", [*REFUSED, *READ])
def test_only_what_the_header_does_not_refuse_is_fetched(server, gateway, studies, tmp_path, name):
    path = beside(studies[0][0], tmp_path / "image.dcm", (REFUSED | READ)[name])
    assert isinstance(verdict(path), str) == (name in REFUSED)
    assert fetch(server, gateway, path, tmp_path) == (name in READ, verdict(path))


def test_real_headers_get_the_verdict_of_their_files(server, gateway, shared, tmp_path):
    spared = 0
    for path in [*shared.glob("data/dicom/*.dcm"), *shared.glob("cases/headers/*.dcm")]:
        fetched, said = fetch(server, gateway, path, tmp_path)
        assert said == verdict(path), path.name
        assert fetched != isinstance(said, str), path.name
        spared += not fetched
    assert spared


def test_a_volume_and_a_raw_copy_are_listed_and_leave_the_study_whole(
    server, gateway, models, studies, tmp_path, logged
):
    pilot = Pilot(gateway.api, models, tmp_path / "trial", store=True)
    others = [beside(studies[0][0], tmp_path / name, REFUSED[name]) for name in ("volume", "raw")]
    server.send([*studies[0], *others])
    pilot.catch_up()
    assert sum(one.endswith("/file") for one in gateway.asked) == 4
    skipped = logged(tmp_path / "trial").query("entry == 'skipped' and model == 'detector'")
    assert dict(zip(skipped["images"], skipped["reason"], strict=True)) == {
        pydicom.dcmread(path).SOPInstanceUID: verdict(path) for path in others
    }
    described = [one["MainDicomTags"] for one in server.api.json("/series?expand")]
    reports = [tags["SeriesDescription"] for tags in described if tags["Modality"] == "SR"]
    assert [text.endswith("flagged") for text in reports] == [True, True]  # with the CAD SR
