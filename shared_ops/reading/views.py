"""Side and view of a DICOM mammogram: what the header states, never a guess."""

import re
from dataclasses import dataclass

from pydicom import Dataset

from shared_ops.reading.dicom_values import items, term

# The SNOMED CT code, then retired ones, from PS3.16 CID 4014 and CID 4015. The kinds cannot
# be confused, so the coding scheme, which vendors spell SCT, SRT or SNM3, is not consulted.
_VIEW_CODES = {
    "CC": ("399162004", "R-10242"),
    "MLO": ("399368009", "R-10226"),
    "ML": ("399260004", "R-10224"),
    "LM": ("399352003", "R-10228"),
    "LMO": ("399099002", "R-10230"),
    "FB": ("399196006", "R-10244"),
    "SIO": ("399188001", "R-102D0"),
    "ISO": ("441555000", "R-40AAA"),
    "XCC": ("399265009", "R-102CF"),
    "XCCL": ("399192008", "R-1024A", "Y-X1770"),
    "XCCM": ("399101009", "R-1024B", "Y-X1771"),
    "SPECIMEN": ("127457009", "G-8310"),
}
# Modifiers that make another view: a rolled or a cleavage CC must not stand in for the CC.
_OTHER_VIEW_CODES = {
    "CV": ("399161006", "R-102D2"),
    "AT": ("399011000", "R-102D1"),
    "TAN": ("399110001", "R-102C2"),
    "RL": ("399197002", "R-102D3"),
    "RM": ("399226006", "R-102D4"),
    "RI": ("414493004", "R-102CA"),
    "RS": ("415670009", "R-102C9"),
}
_MODIFIER_CODES = {
    "ID": ("399209000", "R-102D5"),
    "M": ("399163009", "R-102D6"),
    "S": ("399055006", "R-102D7"),
    # Extra views of what the standard one missed.
    "AC": ("441752004", "P2-00161"),
    "AX": ("442580003", "R-40AB2"),
    "IMF": ("442593008", "R-40ABE"),
    "NP": ("442581004", "R-40AB3"),
}
_EXTRA_VIEWS = {"AC", "AX", "IMF", "NP"}
# Code Meaning, in letters alone, for an item whose code is absent or a vendor's own.
_MEANINGS = {
    "CC": "CRANIOCAUDAL",
    "MLO": "MEDI(O|AL)LATERALOBLIQUE",
    "ML": "MEDI(O|AL)LATERAL",
    "LM": "LATEROMEDIAL",
    "LMO": "LATEROMEDIALOBLIQUE",
    "FB": "CAUDOCRANIAL(FROMBELOW)?",
    "SIO": "SUPEROLATERALTOINFEROMEDIALOBLIQUE",
    "ISO": "INFEROMEDIALTOSUPEROLATERALOBLIQUE",
    "XCC": "EXAGGERATEDCRANIOCAUDAL",
    "XCCL": "CRANIOCAUDALEXAGGERATEDLATERALLY",
    "XCCM": "CRANIOCAUDALEXAGGERATEDMEDIALLY",
    "CV": "CLEAVAGE",
    "AT": "AXILLARYTAIL",
    "TAN": "TANGENTIAL",
    "RL": "ROLLEDLATERAL",
    "RM": "ROLLEDMEDIAL",
    "RI": "ROLLEDINFERIOR",
    "RS": "ROLLEDSUPERIOR",
    "ID": "IMPLANTDISPLACED",
    "AC": "ANTERIORCOMPRESSION",
    "AX": "AXILLARYTISSUE",
    "IMF": "INFRAMAMMARYFOLD",
    "NP": "NIPPLEINPROFILE",
}
_NAMES = {
    code: name
    for name, codes in (_VIEW_CODES | _OTHER_VIEW_CODES | _MODIFIER_CODES).items()
    for code in codes
}
# A view as radiographers write it: side, spot or magnified, view, suffix, as in RSCC or LMLOID.
# The prefixes are lazy, so that LM and LMO are read as views and not as a left side.
_LABEL = re.compile(
    rf"[LR]??(?P<prefix>[SM]{{0,2}}?)(?P<view>{'|'.join(_VIEW_CODES)})"
    rf"(?P<suffix>ID|{'|'.join([*_OTHER_VIEW_CODES, *_EXTRA_VIEWS])})?"
)
_MODIFIER_WORDS = {
    **{name: name for name in ("ID", "SPECIMEN", *_EXTRA_VIEWS)},
    **dict.fromkeys(("SPOT", "SPT", "SPOTMAG", "SPTMAG", "CONE", "CONED"), "S"),
    **dict.fromkeys(("MAG", "MAGN", "MAGNIFIED", "MAGNIFICATION"), "M"),
}
# Where vendors and sites write the view's name, or else that of the whole examination.
_DESCRIPTIONS = (
    "AcquisitionDeviceProcessingDescription",
    "SeriesDescription",
    "ProtocolName",
    "ImageComments",
)
_SIDES = {"L": "L", "LEFT": "L", "R": "R", "RIGHT": "R"}


@dataclass(frozen=True)
class View:
    name: str | None
    spot: bool
    magnified: bool
    specimen: bool
    implant_displaced: bool
    extra: bool


def read_side(dataset: Dataset) -> str | None:
    # Laterality belongs to the series, which may hold both breasts, so it comes last.
    for keyword in ("ImageLaterality", "FrameLaterality", "Laterality"):
        if side := term(dataset, keyword):
            return _SIDES.get(side)
    return None


def read_view(dataset: Dataset) -> View:
    position = term(dataset, "ViewPosition")
    names = _written(position) | ({position} & _OTHER_VIEW_CODES.keys())
    coded = items(dataset, "ViewCodeSequence")
    for holder in (dataset, *coded):  # some writers leave the modifiers outside the view's item
        coded += items(holder, "ViewModifierCodeSequence")
    names = names.union(*map(_coded, coded))
    if not names & _VIEW_CODES.keys():
        names |= _written(term(dataset, "AcquisitionDeviceProcessingDescription"))
    for keyword in _DESCRIPTIONS:
        names |= _modifiers_described(term(dataset, keyword))
    views = names & _OTHER_VIEW_CODES.keys() or names & _VIEW_CODES.keys()
    if views & {"XCC", "XCCL", "XCCM"}:
        views.discard("CC")  # less exact, but no contradiction
    return View(
        name=views.pop() if len(views) == 1 else None,
        spot="S" in names,
        magnified="M" in names,
        specimen="SPECIMEN" in names,
        implant_displaced="ID" in names,
        extra=bool(names & _EXTRA_VIEWS),
    )


def read_orientation(dataset: Dataset, side: str | None, view: str | None) -> tuple[bool, bool]:
    """Whether Patient Orientation says plainly that the image is on its side, and upside down.

    Upside down is with the head, or the outer side, below. One that cannot tell says neither.
    """
    stated = re.fullmatch(
        r"[AP]\\([HFLR]{1,2})|([HFLR]{1,2})\\[AP]", term(dataset, "PatientOrientation")
    )
    if not stated:
        return False, False
    down = stated[1] or stated[2]
    on_its_side = bool(stated[2])
    if view in ("CC", "XCC", "XCCL", "XCCM", "FB") or (on_its_side and not view and down in _SIDES):
        return (on_its_side, down == side) if side and down in _SIDES else (False, False)
    return on_its_side and ("H" in down or "F" in down), "H" in down


def _coded(item: Dataset) -> set[str]:
    if name := _NAMES.get(term(item, "CodeValue")):
        return {name}
    meaning = term(item, "CodeMeaning")
    letters = re.sub("[^A-Z]|VIEW|PROJECTION|LEFT|RIGHT", "", meaning)
    spelt_out = {name for name, words in _MEANINGS.items() if re.fullmatch(words, letters)}
    return spelt_out or _written(meaning)


def _modifiers_described(description: str) -> set[str]:
    """Those in a text about this one view. "Diagnostic mammogram with spot views" is not."""
    names = _written(description)
    if not names & _VIEW_CODES.keys():
        # Without a view beside them, two letters could mean anything.
        names &= {"S", "M", "SPECIMEN"} if len(description.split()) <= 3 else set()
    return names - (_VIEW_CODES.keys() - {"SPECIMEN"})


def _written(description: str) -> set[str]:
    """The views and modifiers that a text names in whole words."""
    names = set()
    for word in re.findall(r"[A-Z0-9]+", description):
        if label := _LABEL.fullmatch(word):
            names |= {*label["prefix"], label["view"], label["suffix"] or label["view"]}
        elif word in _MODIFIER_WORDS:
            names.add(_MODIFIER_WORDS[word])
    return names
