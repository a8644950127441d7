"""What the name on an annotation says: a lesion, something else, or nothing."""

import re

_TYPE = re.compile(r"mass|calc|distortion|asymmetr")
_LESION = re.compile(
    rf"{_TYPE.pattern}|lesion|tumou?r|cancer|carcinom|neoplas|nodul|cyst|dcis|fibroadenom|malignan"
    r"|benign|abnormal|finding|suspicious|thicken|retract|necros|invasive"
    r"|(false|triple)[ _-]negative"
)
_OTHER = re.compile(
    r"(?<![a-z])(pectoral\w*|muscle|nipple|areola|skin|background|air|implant|clip|marker"
    r"|art[ei]fact|fat|fatty|dense tissue|\w*glandular|parenchyma|normal|negative)(?![a-z])"
)
_BREAST = re.compile(r"(?<![a-z])breasts?(?![a-z])")
_ABSENT = re.compile(
    r"^not?[ _](an? |suspicious )?(lesion|finding|abnormal)|false[ _-](positive|alarm|mark)|reject"
    rf"|^(fp(?![a-z])|ignore|wrong|delete)|^(normal\b.*\b)?not?[ _](an?[ _])?({_TYPE.pattern})\w*$"
)
_UNCALCIFIED = re.compile(r"(?<![a-z])(no[nt]?|un|without)[ _-]?(micro)?calc")
_FILLERS = re.compile(r"left|right|whole|major|tissue|region|area|mask|outline|line|\b[lr]\b")
_UNNAMED = re.compile(r"(segment|segmentation|tissue|roi|label|layer|[rflc]|cc|oc)?[\s_\d-]*")
_OF_MODEL = re.compile("model[ _-]labell?ed")
_COUNTER = re.compile(r"[\s_#-]*\d+$")


def choose_kind(*names: object) -> str:
    """The most telling of the names that a tool keeps for one annotation, the reader's first."""
    given = [" ".join(str(name or "").lower().split()) for name in names]
    given = [name for name in given if not _UNNAMED.fullmatch(name)] or ["lesion"]
    # Where it comes from matters more than what it is.
    if of_model := [name for name in given if _OF_MODEL.search(name)]:
        return of_model[0]
    if is_no_lesion(given[0]):
        return given[0]
    telling = (name for words in (_TYPE, _LESION) for name in given if words.search(name))
    return _COUNTER.sub("", next(telling, "")) or next(filter(is_no_lesion, given), given[0])


def is_telling(name: str) -> bool:
    """Whether free text says what was drawn. Any other may hold anything, such as a name."""
    return any(
        words.search(name.lower()) for words in (_LESION, _OTHER, _BREAST, _ABSENT, _OF_MODEL)
    )


def is_no_lesion(kind: str) -> bool:
    """Such as `pectoral muscle` and `no finding`, but not `mass behind the nipple`."""
    return bool(_ABSENT.search(kind) or (_OTHER.search(kind) and not _LESION.search(kind)))


def may_be_a_place(kind: str) -> bool:
    """Such as `behind the nipple`, which names a part of the breast and says more."""
    rest = _FILLERS.sub("", _BREAST.sub("", _OTHER.sub("", kind.replace("_", " "))))
    return not _ABSENT.search(kind) and any(map(str.isalpha, rest))


def names_a_lesion(kind: str) -> bool:
    """Whether it says more than that something was drawn."""
    return kind != "lesion" and bool(_LESION.search(kind))


def is_breast(kind: str) -> bool:
    """Such as `left breast`, which may be the whole of it, or say where a lesion is."""
    return bool(_BREAST.search(kind) and not _LESION.search(kind))


def is_of_model(kind: str) -> bool:
    return bool(_OF_MODEL.search(kind))


def is_calcification(kind: str) -> bool:
    return "calc" in _UNCALCIFIED.sub("", kind.lower())
