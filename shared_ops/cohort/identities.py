"""A table's patients and studies, held against those that the DICOM headers name."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from shared_ops.cohort.records import CohortImage
from shared_ops.cohort.selection import column_value

MOST_SHARING = 10  # a header's id that more patients share is an anonymiser's placeholder

_PLACEHOLDER = re.compile(r"(anon|unknown|none|null|removed|patient|test|x)\D*|[0\W]*", re.I)

Ids = dict[int, tuple[str, str]]  # row -> the manifest's id, the header's


def is_rounded(cell: str) -> bool:
    """Whether a spreadsheet has turned a long id into something like 1.23E+11."""
    return bool(re.fullmatch(r"\d([.,]\d+)?E\+\d+", cell, re.I))


def _lost_zeros(cell: str, tag: str) -> bool:
    """Whether `cell` is the id `tag` after a spreadsheet took it for a number."""
    number = re.sub(r"[.,]0+$", "", cell)
    is_number = tag.isdecimal() and number.isdecimal() and int(tag) > 0
    return is_number and cell != tag and int(number) == int(tag)


class Lookalikes:
    """Finds the one among `ids` that another id may be a spelling of.

    That is one which differs in leading zeros, case or punctuation, or in letters or numbers set
    before or after it, as a laboratory's `H00712` or `00712-1` differs from `00712`.
    """

    def __init__(self, ids: Collection[str]) -> None:
        self.ids = ids
        self._bare = {bare_id(one): one for one in ids}
        self._numbers = {number: one for one in ids if (number := _number(one))}
        self._cores = {_core(one): one for one in ids}
        self._parts = {part: one for one in ids for part in _parts(one)}

    def of(self, name: str) -> str:
        number = _number(name)
        found = [self._bare.get(bare_id(name)), self._numbers.get(number), self._parts.get(number)]
        found += [self._numbers.get(part) or self._bare.get(part) for part in _parts(name)]
        found += [self._bare.get(_core(name)), self._cores.get(bare_id(name))]
        found += [self._bare.get(bare_id(name[cut:])) for cut in (1, 2) if name[:cut].isalpha()]
        return next(filter(None, found), "")


def bare_id(name: str) -> str:
    """Without leading zeros, case and punctuation."""
    return re.sub(r"[.,]00?$|[\W_]", "", name.casefold()).lstrip("0")


def _core(name: str) -> str:
    return bare_id(re.sub(r"^\D+(?=\d)|(?<=\d)\D+$", "", name))


def _number(name: str) -> str:
    """All its digits as one number, if they are enough not to coincide by chance."""
    digits = re.sub(r"\D", "", name)
    return digits.lstrip("0") if len(digits) >= 3 or digits == name else ""


def _parts(name: str) -> list[str]:
    """Its runs of three or more digits."""
    return [part for run in re.findall(r"\d{3,}", name) if (part := run.lstrip("0"))]


def misnamed(images: Mapping[int, CohortImage]) -> dict[int, str]:
    """Row -> why its file seems to be another woman's, or of another study.

    Patients may be renamed, and several ids of the headers may be one patient, as where they name
    cases. But one study is of one woman, and no file takes the id that other files carry.
    """
    faults = {
        **dict(_divided(_ids(images, "patient_id", "study_id"), "Study Instance UID")),
        **dict(_taken(_ids(images, "study_id", "study_id"), "study_id", "Study Instance UID")),
        **dict(_taken(_ids(images, "patient_id", "patient_id"), "patient_id", "Patient ID")),
    }
    return dict(sorted(faults.items()))


def leaking(images: Mapping[int, CohortImage]) -> dict[int, str]:
    """Row -> why its woman could pass for two, and so be in both training and test."""
    ids = _ids(images, "patient_id", "patient_id")
    sites: dict[str, Ids] = defaultdict(dict)  # two hospitals may give one id to two women
    for row, pair in ids.items():
        sites[column_value(images[row], "site").casefold()][row] = pair
    faults = {
        row: f"{fault}; or, if two hospitals use that id, tell them apart in a column `site`"
        for own in sites.values()
        for row, fault in _divided(own, "Patient ID")
    }
    for row, (cell, tag) in ids.items():
        if _lost_zeros(cell, tag):
            faults[row] = (
                f"patient_id {cell!r} is the header's {tag!r} as a spreadsheet saves it, and "
                "would pass for another woman; restore it, or empty the cell"
            )
    return dict(sorted(faults.items()))


def _ids(images: Mapping[int, CohortImage], column: str, tag: str) -> Ids:
    pairs = {row: (getattr(one, column), getattr(one.header, tag)) for row, one in images.items()}
    return {row: pair for row, pair in pairs.items() if all(pair)}


def _divided(ids: Ids, tag_name: str) -> Iterator[tuple[int, str]]:
    """The rows of a woman or a study that the manifest shares out among several patients."""
    patients = defaultdict(set)
    for patient, tag in ids.values():
        patients[tag].add(patient)
    for row, (_, tag) in ids.items():
        sharing = patients[tag]
        is_placeholder = len(patients) == 1 or _PLACEHOLDER.fullmatch(tag)
        if 1 < len(sharing) <= MOST_SHARING and not is_placeholder:
            names = " and ".join(map(repr, sorted(sharing)))
            cause = f"files with the {tag_name} {tag!r} have the patient_id {names}"
            yield row, f"{cause}; give one woman one id, and check that no column has shifted"


def _taken(ids: Ids, column: str, tag_name: str) -> Iterator[tuple[int, str]]:
    """The rows that give a file the id of other files, in a manifest that uses the headers' ids."""
    pairs = {(_plain(cell), _plain(tag)) for cell, tag in ids.values()}
    cells, tags = {cell for cell, _ in pairs}, {tag for _, tag in pairs}
    if 2 * len(cells & tags) < len(cells):
        return  # renamed, and what coincides is chance
    for row, (spelt, tagged) in ids.items():
        cell, tag = _plain(spelt), _plain(tagged)
        is_merged = (cell, cell) in pairs and tag not in cells  # one woman under two numbers
        if cell != tag and cell in tags and not is_merged:
            cause = f"{column} {spelt!r} is the {tag_name} of other files, and this has {tagged!r}"
            yield row, f"{cause}; check that no column has shifted, or rename with unused ids"


def _plain(name: str) -> str:
    return name.casefold().lstrip("0")
