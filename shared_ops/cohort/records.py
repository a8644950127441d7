"""The images of a cohort, with what the tables and headers say about each."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.label_rules import LabelRule
from shared_ops.reading.mammogram import Header

LABELS = ("normal", "benign", "malignant", "dcis", "invasive")
CANCERS = ("malignant", "dcis", "invasive")
FEW_CANCERS = 10  # under this many, no figure can be trusted
SPLITS = ("train", "val", "test")
# From unknown to worst. Plain `malignant` outranks `dcis`: nothing says that it is not invasive.
SEVERITY = ("", "normal", "benign", "dcis", "malignant", "invasive")


def worst(labels: Iterable[str]) -> str:
    return max(labels, key=SEVERITY.index, default="")


@dataclass(frozen=True, slots=True, eq=False)
class Lesion:
    """A lesion in stored pixels, measured from the top-left corner of the top-left pixel."""

    kind: str
    box: tuple[float, float, float, float]  # x_min, y_min, x_max, y_max; maxima exclusive
    outlines: tuple[NDArray[np.float32], ...]  # closed polygons, each points x (x, y)
    is_box: bool = False  # only the box was given, and the outline is the ellipse inside it
    model_labelled: bool = False  # a model drew it, even if a reader has accepted it since
    columns: Mapping[str, str] = field(default_factory=dict)  # its row's other cells


@dataclass(frozen=True, slots=True, eq=False)
class CohortImage:
    """One usable image. Unknown text is "". Manifest cells win over the header."""

    image: str  # as the manifest spells it, or relative to the folder
    path: Path
    header: Header
    patient_id: str = ""
    study_id: str = ""
    side: str = ""
    view: str = ""
    label: str = ""
    split: str = ""
    annotated: str = ""
    lesions: tuple[Lesion, ...] = ()
    columns: Mapping[str, str] = field(default_factory=dict)  # the manifest's other cells


class Skipped(NamedTuple):
    """A file that was not used."""

    image: str
    reason: str


@dataclass(frozen=True)
class Cohort:
    source: Path  # the manifest, folder or image that was read
    images: tuple[CohortImage, ...]
    skipped: tuple[Skipped, ...] = ()
    has_manifest: bool = True
    label_rule: str = ""  # how the labels were made; may hold the user's own, private words
    label_settings: LabelRule | None = None  # the same from an importer, fit to be published
    paths: Mapping[str, Path] = field(default_factory=dict)  # of every file, used or skipped
    masks: frozenset[Path] = frozenset()
    omitted: frozenset[str] = frozenset()  # the skipped files that the manifest does not name


@dataclass(frozen=True, slots=True, eq=False)
class Breast:
    """One breast in one study, or one image whose patient, side or view is unknown."""

    patient_id: str
    study_id: str
    side: str
    label: str
    views: Mapping[str, tuple[CohortImage, ...]]  # "CC", "MLO" or "" -> repeats, the best first
