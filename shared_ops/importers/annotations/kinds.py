"""What the name on an annotation says: a lesion, something else, or nothing."""

import re

_LESION = re.compile(
    r"mass|calc|lesion|tumou?r|cancer|carcinom|neoplas|nodul|distortion|asymmetr|cyst|dcis"
    r"|fibroadenom|malignan|benign|abnormal|finding|suspicious"
)
_OTHER = re.compile(
    r"(?<![a-z])(breasts?|pectoral\w*|muscle|nipple|areola|skin|background|air|implant|clip|marker"
    r"|art[ei]fact|fat|fatty|dense|\w*glandular|parenchyma|normal|negative)(?![a-z])"
)
_ABSENT = re.compile(r"^(no|not|non)\b|false[ _-]positive|rejected")
_UNNAMED = re.compile(r"(segment|segmentation|tissue|roi|label|layer|[rflc]|cc|oc)?[\s_\d-]*")


def choose_kind(*names: object) -> str:
    """The most telling of the names that a tool keeps for one annotation."""
    given = [" ".join(str(name or "").lower().split()) for name in names]
    given = [name for name in given if not _UNNAMED.fullmatch(name)]
    telling = (name for words in (_ABSENT, _LESION, _OTHER) for name in given if words.search(name))
    return next(telling, given[0] if given else "lesion")


def names_a_lesion(name: str) -> bool:
    return bool(_LESION.search(name.lower()))


def is_no_lesion(kind: str) -> bool:
    """Such as `pectoral muscle` and `no finding`, but not `breast mass`."""
    return bool(_ABSENT.search(kind) or (_OTHER.search(kind) and not _LESION.search(kind)))


def is_calcification(kind: str) -> bool:
    return "calc" in kind.lower()
