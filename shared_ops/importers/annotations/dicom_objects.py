"""What DICOM reports, presentation states and segmentations say about their origin."""

import re

from pydicom import Dataset

from shared_ops.importers.annotations.drawings import Drawing
from shared_ops.outputs.dicom.identity import MANUFACTURER
from shared_ops.reading.dicom_values import items, term, text

_DESCRIPTIONS = ("SeriesDescription", "ContentLabel", "ContentDescription", "ManufacturerModelName")
_BY_MODEL = re.compile(r"(?<![A-Z])(CAD[EX]?|AI|IMAGECHECKER|MODEL-LABELLED)(?![A-Z])")


def origin(dataset: Dataset) -> Drawing:
    """What all the object's annotations share."""
    # Anonymisers may take out the maker, and then the description or the codes still tell.
    schemes = items(dataset, "CodingSchemeIdentificationSequence")
    makers = [text(dataset, "Manufacturer"), *(text(one, "CodingSchemeName") for one in schemes)]
    is_ours = any(MANUFACTURER in (maker or "") for maker in makers)
    is_ours |= term(dataset, "ContentLabel") == "RESEARCH_MARKS"
    by_model = is_ours or any(_BY_MODEL.search(term(dataset, one)) for one in _DESCRIPTIONS)
    people = [
        person(dataset, "ContentCreatorName"),
        *(person(one, "PersonName") for one in items(dataset, "AuthorObserverSequence")),
        person(dataset, "OperatorsName"),
    ]
    model = text(dataset, "ManufacturerModelName")
    event = "PresentationCreation" if "PresentationCreationDate" in dataset else "Content"
    return Drawing(
        "",
        drawn_by=next(filter(None, [model if by_model else "", *people]), ""),
        model_labelled=by_model,
        unreviewed=is_ours,
        made=term(dataset, f"{event}Date") + term(dataset, f"{event}Time"),
    )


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
