"""What a model cannot be trusted to find, from the lesions that it learnt from."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping

FEWEST_LESIONS = 20  # of a kind, to count as learnt
OTHER = "other"
# A fixed vocabulary, since a run is shared and the `kind` cell is free text.
KINDS = {
    "masses": re.compile(r"\bmass(es)?\b|\bnodul"),
    "calcifications": re.compile(r"calc|\bcluster"),
    "architectural distortion": re.compile(r"distor"),
    "asymmetries": re.compile(r"\bass?ymmetr"),
}
_DENIED = re.compile(r"\b(?:non|no|not|without)\b[ -]*\w+")


def count_kinds(kinds: Iterable[str]) -> dict[str, int]:
    """The lesions of each of KINDS, from their `kind` cells. One may be of two, or OTHER."""
    counts: Counter[str] = Counter()
    for cell, count in Counter(kinds).items():
        words = _DENIED.sub("", cell.lower().replace("_", " "))
        for kind in [kind for kind, name in KINDS.items() if name.search(words)] or [OTHER]:
            counts[kind] += count
    return dict(sorted(counts.items()))


def cannot_find(model: str, counts: Mapping[str, int]) -> str:
    """A sentence for a radiologist. `model` is detector or classifier."""
    learnt = [kind for kind in KINDS if counts.get(kind, 0) >= FEWEST_LESIONS]
    lacking = [kind for kind in KINDS if kind not in learnt]
    if not lacking:
        return f"The {model} learnt {_listed(learnt, 'and')}, but can miss any of them."
    names = _listed(lacking, "or")
    if not learnt:
        return (
            f"Which kinds of lesion the {model} learnt is not known: "
            "do not count on it to find calcifications, or any other one kind."
        )
    # A classifier also learns from the cancers that nobody outlined.
    if model == "classifier" or any(counts.get(kind) for kind in (*lacking, OTHER)):
        return f"The {model} learnt {_listed(learnt, 'and')}: do not count on it to find {names}."
    return f"The {model} learnt {_listed(learnt, 'and')} only: it cannot find {names}."


def _listed(names: list[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if names[1:] else names[0]
