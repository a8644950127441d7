import io
import itertools
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pydicom import Dataset, dcmwrite, uid

from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.pairing import pair_views
from shared_ops.cohort.splits import draw_splits
from shared_ops.importers import import_cohort

_PLACEHOLDER = "2.25.10000000001"
_CODES = {"CC": ("399162004", "cranio-caudal"), "MLO": ("399368009", "medio-lateral oblique")}
_instances = itertools.count(10**10 + 2)


def _as_hospital(dataset, patient, side, view, date):
    dataset.SOPClassUID = uid.DigitalMammographyXRayImageStorageForPresentation
    dataset.Modality, dataset.PatientID, dataset.StudyDate = "MG", patient, date.replace("-", "")
    dataset.ImageLaterality, dataset.ViewPosition = side, view


def _as_cmmd(dataset, patient, side, view, date):
    """The view is only coded."""
    _as_hospital(dataset, patient, side, "", date)
    code = Dataset()
    code.CodeValue, code.CodeMeaning = _CODES[view]
    code.CodingSchemeDesignator = "SCT"
    dataset.ViewCodeSequence = [code]


def _as_cbis_ddsm(dataset, case, side, view, date):
    dataset.SOPClassUID, dataset.PatientID = uid.SecondaryCaptureImageStorage, case
    dataset.Laterality, dataset.PatientOrientation = side, view


def _as_inbreast(dataset, patient, side, view, date):
    dataset.SOPClassUID, dataset.Modality = uid.SecondaryCaptureImageStorage, "OT"
    dataset.PatientID = ""


def _as_rsna(dataset, patient, side, view, date):
    """No modality, body part, view or date, and a class in the file meta alone."""
    dataset.file_meta.MediaStorageSOPClassUID = uid.DigitalXRayImageStorageForPresentation
    dataset.PatientID, dataset.ImageLaterality = patient, side


def _as_vindr(dataset, patient, side, view, date):
    """No patient; MONOCHROME1, with a padding value and several windows."""
    _as_hospital(dataset, "", side, view, "")
    dataset.PhotometricInterpretation = "MONOCHROME1"
    dataset.PixelData = (255 - np.frombuffer(dataset.PixelData, np.uint8)).tobytes()
    dataset.WindowCenter, dataset.WindowWidth = [128, 100], [256, 200]
    dataset.add_new("PixelPaddingValue", "US", 255)


_HEADERS = {
    "hospital": _as_hospital,
    "cmmd": _as_cmmd,
    "cbis-ddsm": _as_cbis_ddsm,
    "inbreast": _as_inbreast,
    "rsna": _as_rsna,
    "vindr": _as_vindr,
}


def _encode(pixels, like, patient, side, view, date, tags):
    dataset = Dataset()
    dataset.preamble = bytes(128)
    dataset.set_pixel_data(pixels, "MONOCHROME2", 8, generate_instance_uid=False)
    dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = _PLACEHOLDER
    dataset.StudyInstanceUID = uid.generate_uid(entropy_srcs=[patient, date])
    dataset.SeriesInstanceUID = uid.generate_uid(entropy_srcs=[patient, date, "series"])
    _HEADERS[like](dataset, patient, side, view, date)
    dataset.update(dict(tags))
    if "SOPClassUID" in dataset:
        dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    stream = io.BytesIO()
    dcmwrite(stream, dataset)
    return stream.getvalue()


@cache
def _encode_box(shape, box, *header):
    pixels = np.zeros(shape, np.uint8)
    pixels[box[1] : box[3], box[0] : box[2]] = 255
    return _encode(pixels, *header)


@pytest.fixture
def dicom():
    """Write an instance of its own, with a header `like` those of a hospital or a data set.

    Without `pixels` it is tiny, and black with a white `box`.
    """

    def write(path, patient="p", side="L", view="CC", date="2020-01-01", like="hospital", **more):
        shape, box = more.pop("shape", (40, 30)), more.pop("box", (2, 4, 8, 12))
        pixels = more.pop("pixels", None)
        header = like, patient, side, view, date, tuple(more.items())
        content = _encode_box(shape, box, *header) if pixels is None else _encode(pixels, *header)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.replace(_PLACEHOLDER.encode(), b"2.25.%d" % next(_instances)))
        return path

    return write


@dataclass
class Imported:
    folder: Path
    summary: str
    manifest: pd.DataFrame
    skipped: dict
    images: tuple
    breasts: list

    def image(self, name):
        (image,) = [each for each in self.images if name in each.path.as_posix()]
        return image


@pytest.fixture
def source(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


@pytest.fixture
def imported(source):
    """Import `source`, and take the result as far as training would."""
    runs = itertools.count()

    def run(kind, folder=source, **options):
        output = source.with_name(f"data{next(runs)}")
        summary = import_cohort(kind, str(folder), str(output), **options)
        cohort = load_cohort(output, strict=True)
        assert f"Label rule: {cohort.label_rule}" in summary.splitlines()
        assert cohort.label_settings.describe() == cohort.label_rule
        assert not cohort.skipped
        draw_splits(cohort.images, seed=0)
        breasts, _ = pair_views(cohort.images, strict=True)
        manifest, skipped = (
            pd.read_csv(output / name, dtype=str, keep_default_na=False)
            for name in ("manifest.csv", "skipped.csv")
        )
        reasons = {path.removeprefix(f"{folder}/"): why for path, why in skipped.to_numpy()}
        return Imported(output, summary, manifest, reasons, cohort.images, breasts)

    return run


@pytest.fixture
def hospital(source, dicom, imported, tmp_path):
    """Import three women's three rounds with these outcomes. 00712 was recalled in 2018."""
    studies = [
        (f"0071{n}", f"{year}-03-01", "LR") for n in (2, 3, 4) for year in (2016, 2018, 2020)
    ]
    for patient, day, sides in [
        *studies,
        ("00712", "2018-03-20", "L"),
        ("00712", "2018-04-05", "L"),
    ]:
        for side in sides:
            tags = {"AccessionNumber": f"{patient}/{day}", "AcquisitionTime": "090000"}
            dicom(source / f"{patient}-{day}-{side}", patient, side, date=day, **tags)

    def run(text, **options):
        (tmp_path / "outcomes.csv").write_text(text, encoding="utf-8")
        return imported("dicom", outcomes=str(tmp_path / "outcomes.csv"), **options)

    return run
