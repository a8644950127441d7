"""What single cells mean: sides, views, labels, splits, yes and no."""

import re
import unicodedata
from collections.abc import Mapping

from shared_ops.cohort.records import LABELS, SPLITS
from shared_ops.errors import UserError, suggestion

# The usual abbreviations of the mammographic views.
VIEWS = (
    *("CC", "MLO", "ML", "LM", "LMO", "FB", "SIO", "ISO", "XCC", "XCCL", "XCCM"),
    *("AT", "CV", "TAN", "RL", "RM", "RI", "RS"),
)

_YES_OR_NO = {
    **dict.fromkeys(("yes", "y", "true", "1", "1.0"), "yes"),
    **dict.fromkeys(("no", "n", "false", "0", "0.0"), "no"),
}
_WORDS: Mapping[str, Mapping[str, str]] = {
    "side": {"l": "L", "r": "R", "left": "L", "right": "R", "lt": "L", "rt": "R"},
    "view": {view.lower(): view for view in VIEWS}
    | {"craniocaudal": "CC", "mediolateraloblique": "MLO", "mediolateral": "ML"},
    "label": {label: label for label in LABELS},
    "split": {split: split for split in SPLITS}
    | {"training": "train", "valid": "val", "validation": "val", "testing": "test"},
    "annotated": _YES_OR_NO,
    "one_lesion": _YES_OR_NO,
    "model_labelled": _YES_OR_NO,
}
# How R, pandas, databases and spreadsheets write an empty cell. An id is never read this way.
_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "\\n")


def is_empty(cell: str) -> bool:
    return cell.lower() in _NOTHING or cell == "-"


def composed(cell: str) -> str:
    """With each accent as part of its letter, so that text which looks the same is the same."""
    return unicodedata.normalize("NFC", cell)


def is_truth_word(cell: str) -> bool:
    """Whether a cell spells a side, a view, a label or a split, as no title would."""
    return any(cell.lower() in _WORDS[column] for column in ("side", "view", "label", "split"))


def parse_word(column: str, cell: str) -> str:
    """The standard spelling of a `side`, `view`, `label`, `split` or yes-or-no cell, or ""."""
    if is_empty(cell):
        return ""
    words = _WORDS[column]
    key = re.sub(r"(?<=[a-z])[\s_-]+", "", unicodedata.normalize("NFKC", cell).lower())
    if key not in words:
        valid = ", ".join(dict.fromkeys(words.values()))
        hint = suggestion(key, words.keys() - {"dcis"})  # LCIS is no slip for DCIS
        raise UserError(f"{column} {cell!r} is not one of: {valid}.{hint}")
    return words[key]
