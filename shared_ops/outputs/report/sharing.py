"""Whether a page that is made for sharing may show a subgroup."""

import re
from collections.abc import Iterable

from shared_ops.cohort.records import CohortImage

FEWEST_PATIENTS = 10

_TELLING_COLUMN = re.compile(
    r"(?<![a-z])(u?id|dob|mrn|name|day|month|year|file|dir|zip|reader)s?(?![a-z])"
    r"|date|birth|path(?!olog)|filename|folder|accession|address|postcode|surname|radiologist"
)
# Words round at most one small number or one range: "C", "BI-RADS 4a", "50-59", "GE Healthcare".
_WORDS = r"(?:[^\W\d]|[ ()<>=≤≥+,&%'-])*"
_NUMBER = r"(?:0|[1-9]\d{0,2})"
_PLAIN = re.compile(rf"{_WORDS}(?:{_NUMBER}(?:(?: ?[-\u2013] ?| to ){_NUMBER})?{_WORDS})?")
_MONTH = re.compile(
    r"(?<![a-z])(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
    r"(uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?(?![a-z])",
    re.IGNORECASE,
)


def identifiers(images: Iterable[CohortImage]) -> set[str]:
    """Without the very short ones: density 2 says nothing of a patient whose id is 2."""
    texts = {text for one in images for text in (one.patient_id, one.study_id, one.image)}
    return {text for text in texts if len(text) > 2}


def may_share(column: str, value: str, patients: int, known: set[str]) -> bool:
    """Only what is plainly a category passes, so an unforeseen kind of id or date does not."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", column).lower()
    return (
        patients >= FEWEST_PATIENTS
        and not _TELLING_COLUMN.search(words)
        and all(
            len(text) <= 40 and _PLAIN.fullmatch(text) and not _MONTH.search(text)
            for text in (column, value)
        )
        and known.isdisjoint([value, *re.split(r"[ +,()]+", value)])
    )
