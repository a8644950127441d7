"""What DICOM reports, presentation states and segmentations say about their origin."""

import re
from dataclasses import replace

from pydicom import Dataset

from shared_ops.importers.annotations.drawings import Drawing
from shared_ops.outputs.dicom.identity import MANUFACTURER
from shared_ops.reading.dicom_values import items, term, text

_DESCRIPTIONS = (
    "SeriesDescription",
    "ContentLabel",
    "ContentDescription",
    "Manufacturer",
    "ManufacturerModelName",
)
_BY_MODEL = re.compile(
    r"(?<![A-Z])(I?CAD[EX]?|AI|MODEL-LABELLED|IMAGECHECKER|CENOVA|SECONDLOOK|SCREENPOINT|TRANSPARA"
    r"|LUNIT|THERAPIXEL|MAMMOSCREEN|KHEIRON)(?![A-Z])"
)
OUR_LABEL = re.compile(r"[LR] [A-Z]+ mark \d+")  # a tracking identifier, which viewers may keep


def origin(dataset: Dataset) -> Drawing:
    """What all the object's annotations share."""
    # Anonymisers may take out the maker, and then the description or the codes still tell.
    schemes = items(dataset, "CodingSchemeIdentificationSequence")
    makers = [text(dataset, "Manufacturer"), *(text(one, "CodingSchemeName") for one in schemes)]
    is_ours = any(MANUFACTURER in (maker or "") for maker in makers)
    is_ours |= term(dataset, "ContentLabel") == "RESEARCH_MARKS"
    by_model = is_ours or any(_BY_MODEL.search(term(dataset, one)) for one in _DESCRIPTIONS)
    shared = by_reader(dataset)
    model = text(dataset, "ManufacturerModelName") if by_model else ""
    drawn_by = model or shared.drawn_by
    return replace(shared, drawn_by=drawn_by, model_labelled=by_model, unreviewed=is_ours)


def by_reader(dataset: Dataset) -> Drawing:
    """The same for what a person drew, also into a model's object."""
    people = [
        person(dataset, "ContentCreatorName"),
        *(person(one, "PersonName") for one in items(dataset, "AuthorObserverSequence")),
        person(dataset, "OperatorsName"),
    ]
    event = "PresentationCreation" if "PresentationCreationDate" in dataset else "Content"
    made = term(dataset, f"{event}Date") + term(dataset, f"{event}Time")
    return Drawing("", drawn_by=next(filter(None, people), ""), made=made)


def person(dataset: Dataset, keyword: str) -> str:
    """The name as DICOM spells it. OHIF writes `unknown^unknown` when nobody is logged in."""
    name = (text(dataset, keyword) or "").rstrip("^")
    return "" if set(name.lower().split("^")) == {"unknown"} else name


def meaning(dataset: Dataset, keyword: str) -> str:
    """The words of a coded value."""
    return next((text(code, "CodeMeaning") or "" for code in items(dataset, keyword)), "")


def referenced(dataset: Dataset, keyword: str) -> list[str]:
    uids = (text(item, "ReferencedSOPInstanceUID") for item in items(dataset, keyword))
    return list(dict.fromkeys(filter(None, uids)))
