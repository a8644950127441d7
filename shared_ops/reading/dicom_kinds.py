"""Which DICOM objects count as mammograms.

A header is believed when it says that its image is something else. One that says nothing is no
reason to refuse: the picture decides.
"""

import re

from pydicom import Dataset, uid

from shared_ops.reading.dicom_values import items, number, term
from shared_ops.reading.limits import Refusal
from shared_ops.reading.views import read_view

# Contact views have factors up to about 1.1, and magnification stands begin at 1.5.
MAGNIFIED_FROM = 1.3

_MODALITIES = {"MG", "CR", "DX", "DR", "RG", "OT", "SC", ""}  # that a mammogram may be saved under
_NOT_IMAGES = {
    "SR": "a structured report",
    "PR": "a presentation state",
    "KO": "a key object selection",
    "DOC": "a document",
    "SEG": "a segmentation",
}
_RADIOGRAPH_CLASSES = re.compile("Digital(Mammography)?XRay|ComputedRadiography|Secondary|Breast")
_RAW_CLASSES = {
    uid.DigitalMammographyXRayImageStorageForProcessing,
    uid.DigitalXRayImageStorageForProcessing,
}
_TOMOSYNTHESIS_CLASSES = {
    uid.BreastTomosynthesisImageStorage,
    uid.CTImageStorage,  # with modality MG: slices saved one to a file
    uid.BreastProjectionXRayImageStorageForPresentation,
    uid.BreastProjectionXRayImageStorageForProcessing,
}
_HOLOGIC_VOLUME_GROUP = 0x7E01  # private tags that hold a volume behind a one-frame preview

_BREAST = re.compile(
    r"BREAST|MAMM?[AEO]|BRUST|BORST|SEIN|SENO|^(76752008|73056007|80248007|T-040.0)$"
)
_NO_BODY_PART = {"", "UNKNOWN", "UNSPECIFIED", "UNDEFINED", "OTHER", "NONE", "NA", "N/A"}
# What else a mammography unit is used for. Any other word there may be a site's own for the breast.
_NO_BREAST = re.compile(
    r"(?<![A-Z])(HAND|FINGER|THUMB|WRIST|ARM|FOREARM|ELBOW|FOOT|TOE|ANKLE|LEG|KNEE|EXTREMITY|HEAD"
    r"|SKULL|NECK|[CTL]?SPINE|ABDOMEN|PELVIS|HIP|PHANTOM|SPECIMEN)S?(?![A-Z])"
)

# Terms of Image Type: those of PS3.3 C.8.11.7.1.4, and vendors' own.
_BIOPSY = re.compile("STEREO|PREFIRE|POSTFIRE|POSTBIOPSY|POSTMARKER|TOMO_SCOUT")
_TOMOSYNTHESIS = re.compile("TOMO|VOLUME|SLICE|SLAB|INSIGHT_3D")
_CONTRAST = re.compile("SUBTRACTION|ADDITION|RECOMBINED|HIGH_ENERGY")
# Hologic's, GE's, Siemens's and Fujifilm's names for 2D that is computed from tomosynthesis.
_SYNTHETIC = re.compile(
    r"(?<![A-Z])((GENERATED|TOMO|INTELLIGENT|INSIGHT)_2D|(GENERATED|INTELLIGENT|INSIGHT)[ -]?2D"
    r"|[CS][-_ ]?VIEW|V[-_ ]?PREVIEW|SYNTH)"
)
# An examination "with tomosynthesis" has 2D images too, so a description must say more than that.
_TOMOSYNTHESIS_SERIES = re.compile(
    r"(TOMO[A-Z]*|DBT|3D)[-_ ]*(RECON|PROJ|SLICE|SLAB|PLANE|VOL)|INSIGHT[-_ ]?3D"
    r"|BREAST TOMOSYNTHESIS IMAGE"
)
_SPOT_PADDLE = re.compile(r"SPOT|SPT|(?<![0-9X])(7[.,]5|10) ?CM CONTACT")
_MAGNIFYING_PADDLE = re.compile(r"(?<![A-Z])MAG")
_BIOPSY_PADDLE = re.compile(r"BIOPSY|STEREO|(?<![A-Z])LOC(ALI[SZ]ATION)?(?![A-Z])")


def check_is_mammogram(dataset: Dataset) -> None:
    """Refuse what the header says is not a whole-breast 2D mammogram for presentation."""
    sop_class = _sop_class(dataset)
    _check_modality(dataset, sop_class)
    _check_body_part(dataset, sop_class)
    image_type, paddle = term(dataset, "ImageType"), term(dataset, "PaddleDescription")
    if _BIOPSY.search(image_type) or _BIOPSY_PADDLE.search(paddle):
        raise Refusal("a stereotactic or biopsy view, not a view of the whole breast")
    if _is_tomosynthesis(dataset, sop_class) and not is_synthetic(dataset):
        raise Refusal("tomosynthesis, not a 2D mammogram; use the study's 2D or synthetic 2D image")
    if sop_class in _RAW_CLASSES or term(dataset, "PresentationIntentType") == "FOR PROCESSING":
        raise Refusal("FOR PROCESSING: raw detector data; use the FOR PRESENTATION image")
    if _CONTRAST.search(image_type):
        raise Refusal("a recombined or high-energy contrast image; use the low-energy image")
    if term(dataset, "QualityControlImage") == "YES":
        raise Refusal("a quality control image, not a patient's breast")
    view = read_view(dataset)
    if view.specimen:
        raise Refusal("a specimen radiograph, not a view of the whole breast")
    if view.spot or _SPOT_PADDLE.search(paddle):
        raise Refusal("a spot compression view, not a view of the whole breast")
    if view.magnified or _MAGNIFYING_PADDLE.search(paddle) or _is_enlarged(dataset):
        raise Refusal("a magnified view, not a view of the whole breast")


def is_synthetic(dataset: Dataset) -> bool:
    """Whether the image is 2D, computed from tomosynthesis."""
    places = ("ImageType", "SeriesDescription", "DerivationDescription", "ImageComments")
    return any(_SYNTHETIC.search(term(dataset, keyword)) for keyword in places)


def is_secondary(dataset: Dataset) -> bool:
    """Whether the image is, or may well be, made from another."""
    return (
        "SecondaryCapture" in _sop_class(dataset).keyword
        or "SECONDARY" in term(dataset, "ImageType")
        or term(dataset, "LossyImageCompression") == "01"
        or (_hints_at_tomosynthesis(dataset) and not is_synthetic(dataset))
    )


def _sop_class(dataset: Dataset) -> uid.UID:
    meta = getattr(dataset, "file_meta", Dataset())
    return uid.UID(term(dataset, "SOPClassUID") or term(meta, "MediaStorageSOPClassUID"))


def _check_modality(dataset: Dataset, sop_class: uid.UID) -> None:
    modality = term(dataset, "Modality")
    if modality in _NOT_IMAGES:
        raise Refusal(f"{_NOT_IMAGES[modality]}, not a mammogram")
    if "Rows" not in dataset:
        if sop_class.keyword and "Image" not in sop_class.keyword:
            raise Refusal(f"a DICOM object without an image ({sop_class.name})")
        raise Refusal("damaged or not an image: it has no rows and columns")
    if modality not in _MODALITIES:
        raise Refusal(f"another modality ({modality[:16]!a}), not a mammogram")
    if modality != "MG" and sop_class.keyword and not _RADIOGRAPH_CLASSES.search(sop_class.keyword):
        raise Refusal(f"another modality ({sop_class.name}), not a mammogram")


def _check_body_part(dataset: Dataset, sop_class: uid.UID) -> None:
    parts = [term(dataset, "BodyPartExamined")]
    for region in items(dataset, "AnatomicRegionSequence"):
        parts += [term(region, "CodeMeaning"), term(region, "CodeValue")]
    parts = [part for part in parts if part not in _NO_BODY_PART]
    if not parts or any(map(_BREAST.search, parts)):
        return
    is_mammography = term(dataset, "Modality") == "MG" or "Mammography" in sop_class.keyword
    if not is_mammography or any(map(_NO_BREAST.search, parts)):
        raise Refusal(
            f"another body part ({parts[0][:32]!a}), not a mammogram; if it is one, set Body Part "
            "Examined to BREAST"
        )


def _is_tomosynthesis(dataset: Dataset, sop_class: uid.UID) -> bool:
    if "SecondaryCapture" in sop_class.keyword and (
        _hints_at_tomosynthesis(dataset) or dataset.group_dataset(_HOLOGIC_VOLUME_GROUP)
    ):
        return True
    return bool(
        sop_class in _TOMOSYNTHESIS_CLASSES
        or _TOMOSYNTHESIS.search(term(dataset, "ImageType"))
        or _TOMOSYNTHESIS_SERIES.search(term(dataset, "SeriesDescription"))
        or term(dataset, "VolumetricProperties") in ("VOLUME", "SAMPLED")  # Fujifilm's slices
    )


def _hints_at_tomosynthesis(dataset: Dataset) -> bool:
    """Signs that the 2D images of the same examination may bear as well."""
    return any("TOMO" in term(dataset, keyword) for keyword in ("SeriesDescription", "TomoClass"))


def _is_enlarged(dataset: Dataset) -> bool:
    if factor := number(dataset, "EstimatedRadiographicMagnificationFactor"):
        return factor >= MAGNIFIED_FROM
    to_detector = number(dataset, "DistanceSourceToDetector") or 0
    to_breast = number(dataset, "DistanceSourceToPatient") or 0
    # No stand magnifies threefold: such distances are in different units.
    return MAGNIFIED_FROM * to_breast <= to_detector < 3 * to_breast
