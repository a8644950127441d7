"""Which of a hospital table's other columns may go into a manifest: none that tells who it is."""

import re
from collections import defaultdict
from collections.abc import Sequence

from shared_ops.cohort.dates import is_date

LONGEST_VALUE = 60  # characters; anything longer is free text
ENOUGH_PATIENTS = 10  # to tell a category, which patients share, from a name

_PERSONAL = re.compile(
    r"\w*(name|birth|geburt|naissance|nacimiento|nascita|geboorte|phone|address|postcode)\w*"
    r"|dob|yob|born|geb|jahrgang|nom|prenom|prénom|nombre|apellidos?|nome|cognome|naam|initials"
    r"|given|woman|mrn|ssn|nhs|nhi|chi|insurance|e?mail|tel|mobile|street|zip|postal"
    r"|doctor|dr|physician|surgeon|radiologist|pathologist|consultant|gp|reader|by"
    r"|comments?|notes?|remarks?|report|text"
)
_CLINICAL = re.compile(
    r"age|grade|er|pr|pgr|her2?|ki|ki67|size|stage|tnm|subtype|type|density|birads|rads|nodes?"
    r"|lvi|site|hospital|centre|center|clinic|procedure|ethnicity|race|machine|scanner|round|visit"
)
# Personal unless a clinical word stands beside it: `Patient no`, but not `Patient age`.
_PERSONAL_ALONE = re.compile(r"patient|pat|pt|client|first|last|id|no|nr|number")
_NAME = re.compile(r"[^\W\d]+([-'.,^ ]+[^\W\d]+)+\.?")
_CONTACT = re.compile(r"(\d[ -]?){5}|\w@\w")


def heading_words(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", heading.replace(".", ""))
    return re.findall(r"[^\W_]+", spaced.casefold())


def has_personal_heading(heading: str) -> bool:
    words = heading_words(heading)
    if any(map(_PERSONAL.fullmatch, words)):
        return True
    return any(map(_PERSONAL_ALONE.fullmatch, words)) and not any(map(_CLINICAL.fullmatch, words))


def may_be_personal(heading: str, cells: Sequence[str], patients: Sequence[str]) -> bool:
    """By its heading or, since headings come in any language, by what the column holds."""
    owners = defaultdict(set)
    for cell, patient in zip(cells, patients, strict=True):
        if cell:
            owners[cell].add(patient)
    if has_personal_heading(heading) or any(map(_identifies, owners)):
        return True
    if any(map(_CLINICAL.fullmatch, heading_words(heading))):
        return False
    words = [cell for cell in owners if not re.fullmatch(r"[\d.,+<>%\s-]+", cell)]
    unshared = [cell for cell in words if len(owners[cell]) == 1]
    if 2 * len(unshared) <= len(words):
        return False
    return len(unshared) >= ENOUGH_PATIENTS or any(map(_is_like_a_name, unshared))


def _identifies(cell: str) -> bool:
    whole_numbers = re.sub(r"^\d{1,4}[.,]\d+$", "", cell)
    return len(cell) > LONGEST_VALUE or bool(_CONTACT.search(whole_numbers)) or is_date(cell)


def _is_like_a_name(cell: str) -> bool:
    return bool(_NAME.fullmatch(cell)) and (cell.istitle() or cell.isupper() or "," in cell)
