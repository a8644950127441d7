"""What the writers of tables, reports and DICOM objects are given."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from shared_ops.cohort.records import CohortImage
from shared_ops.geometry.placement import Placement
from shared_ops.metrics.intervals import Metric

IMAGE_SEPARATOR = "|"  # between the entries of a classifier row's `images` cell


def patient_of(image: CohortImage) -> str:
    """An image of an unknown patient stands with its study, or else alone."""
    return image.patient_id or image.study_id or image.image


def study_of(image: CohortImage) -> str:
    return repr((patient_of(image), image.study_id))


@dataclass(frozen=True, slots=True, eq=False)
class HeatMap:
    """Evidence for cancer in [0, 1], on a coarse grid that spans the whole canvas."""

    grid: NDArray[np.float32]
    placement: Placement


@dataclass(frozen=True)
class ModelSummary:
    """What a reader of results must know about the model. It holds no id, path or date."""

    kind: Literal["detector", "classifier"]
    name: str  # MIME-ViT or MVPT-NET
    preset: str
    version: str  # of this software
    fingerprint: str  # of the weights and the operating point
    trained_on: str  # a sentence of counts
    operating_point: str  # a sentence: the threshold, its rule, and the prevalence if any
    calibrated: bool
    prevalence: float | None  # that the probabilities assume
    classes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Results:
    """The tables that inference writes, and what is needed to draw them."""

    predictions: pd.DataFrame
    detections: pd.DataFrame  # empty for the classifier
    skipped: pd.DataFrame
    images: Mapping[str, CohortImage] = field(default_factory=dict, repr=False)  # analysed ones
    paths: Mapping[str, Path] = field(default_factory=dict, repr=False)  # skipped files too
    heat_maps: Mapping[str, HeatMap] = field(default_factory=dict, repr=False)
    notices: tuple[str, ...] = ()  # such as an unfamiliar scanner; no id, path or date


@dataclass(frozen=True)
class Mistake:
    """A missed cancer or a false alarm, to be shown as a picture."""

    images: tuple[str, ...]
    score: float | None  # None for a lesion that no candidate mark hits
    caption: str


@dataclass(frozen=True)
class Evaluation:
    """Results held against the truth."""

    metrics: Mapping[str, Metric]
    subgroups: Mapping[str, Mapping[str, Mapping[str, Metric]]]  # column -> value -> name -> metric
    cohort: pd.DataFrame  # counts of patients, studies, breasts, images and lesions by label
    roc: Mapping[str, NDArray[np.float64]]  # output -> points x (1 - specificity, sensitivity)
    froc: NDArray[np.float64] | None  # points x (false marks per image, sensitivity)
    reliability: pd.DataFrame  # a bin per row: predicted, observed, count
    confusion: pd.DataFrame  # counts; truth down, call across
    misses: tuple[Mistake, ...]  # the worst first
    false_alarms: tuple[Mistake, ...]
