"""A classifier's raw outputs, up to four for a breast, and reading them at an operating point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.records import CohortImage
from shared_ops.metrics.calibration import probability
from shared_ops.metrics.statistic import Bools, Floats, Ints
from shared_ops.outputs.results import BreastScore, HeatMap
from shared_ops.scoring.cases import require_finite
from shared_ops.scoring.operating_point import OperatingPoint

OUTPUTS = ("stage_one", "single_view", "mean_of_views", "joint")


@dataclass(frozen=True, slots=True, eq=False)
class ScoredBreast:
    """The logits for one breast, from one view or from CC then MLO."""

    images: tuple[CohortImage, ...]
    label: str
    stage_one: NDArray[np.float32] | None  # views x classes, without prompts; None if not needed
    single_view: NDArray[np.float32] | None  # views x classes; None if prompts were never tuned
    joint: NDArray[np.float32] | None  # classes; None for one view, or without tuned prompts
    heat_maps: tuple[HeatMap, ...] = ()  # one for each image
    embedding: NDArray[np.float32] | None = None  # features, on request


@dataclass(frozen=True, eq=False)
class Raw:
    """One output's logits: a row for each image or each pair of views."""

    breast: Ints  # each row's position among the scored breasts
    logits: Floats  # rows x classes; the first class is the one without cancer

    def __getitem__(self, rows: Bools) -> "Raw":
        return Raw(self.breast[rows], self.logits[rows])

    @property
    def cancer(self) -> Floats:
        """The log-odds of cancer of any kind."""
        return np.logaddexp.reduce(self.logits[:, 1:], axis=1) - self.logits[:, 0]

    @property
    def invasive(self) -> Floats:
        """The log-odds of invasive cancer against DCIS."""
        return self.logits[:, 2] - self.logits[:, 1]


@dataclass(frozen=True, eq=False)
class Calls:
    """What is said of each case."""

    score: Floats  # of cancer of any kind
    probabilities: Floats  # cases x classes
    call: Ints  # the class; 0 unless the case is flagged

    def __getitem__(self, rows: Bools | Ints) -> "Calls":
        return Calls(self.score[rows], self.probabilities[rows], self.call[rows])

    @property
    def flagged(self) -> Bools:
        return self.call > 0


def delivered_output(breast: ScoredBreast) -> str:
    """The output that goes into predictions.csv."""
    if len(breast.images) == 1:
        return "stage_one" if breast.single_view is None else "single_view"
    return "mean_of_views" if breast.joint is None else "joint"


def raw_outputs(scored: Sequence[ScoredBreast], classes: int) -> dict[str, Raw]:
    for breast in scored:
        require_finite(breast.images[0], breast.stage_one, breast.single_view, breast.joint)

    def gathered(logits: list[NDArray[np.float32] | None]) -> Raw:
        rows = [np.empty((0, classes)) if each is None else np.atleast_2d(each) for each in logits]
        counts = np.array([len(each) for each in rows], np.intp)
        stacked = np.concatenate([np.empty((0, classes)), *rows], dtype=np.float64)
        return Raw(np.repeat(np.arange(len(rows)), counts), stacked)

    stage_one = gathered([breast.stage_one for breast in scored])
    paired = stage_one[np.bincount(stage_one.breast)[stage_one.breast] == 2]
    views = log_probabilities(paired.logits)
    return {
        "stage_one": stage_one,
        "single_view": gathered([breast.single_view for breast in scored]),
        "mean_of_views": Raw(paired.breast[::2], np.logaddexp(views[::2], views[1::2]) - np.log(2)),
        "joint": gathered([breast.joint for breast in scored]),
    }


def delivered_rows(scored: Sequence[ScoredBreast], outputs: dict[str, Raw]) -> dict[str, Raw]:
    """Of each output, the rows that go into predictions.csv: one for each breast in all."""
    names = np.array([delivered_output(breast) for breast in scored], str)
    return {name: raw[names[raw.breast] == name] for name, raw in outputs.items()}


def log_probabilities(logits: Floats) -> Floats:
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def read(raw: Raw, name: str, point: OperatingPoint) -> Calls:
    """Cancer is calibrated first and then shared between its kinds, which keeps its ranking."""
    output = point.output(name)
    cancer = output.curve(raw.cancer)
    kinds = np.ones((len(cancer), 1))
    if raw.logits.shape[1] == 3:
        invasive = output.invasive(raw.invasive)
        kinds = np.column_stack([probability(-invasive), probability(invasive)])
    score = probability(cancer)
    probabilities = np.column_stack([probability(-cancer), score[:, None] * kinds])
    if point.rule.follows_paper:
        return Calls(score, probabilities, raw.logits.argmax(axis=1))
    return Calls(
        score, probabilities, (raw.cancer >= output.threshold) * (1 + kinds.argmax(axis=1))
    )


def read_delivered(
    scored: Sequence[ScoredBreast], outputs: dict[str, Raw], point: OperatingPoint
) -> Calls:
    """One row for each breast, in their order."""
    rows = delivered_rows(scored, outputs)
    parts = [read(raw, name, point) for name, raw in rows.items()]
    return Calls(
        np.concatenate([part.score for part in parts]),
        np.concatenate([part.probabilities for part in parts]),
        np.concatenate([part.call for part in parts]),
    )[np.argsort(np.concatenate([raw.breast for raw in rows.values()]))]


def interpret(
    scored: Sequence[ScoredBreast], classes: Sequence[str], point: OperatingPoint
) -> list[BreastScore]:
    calls = read_delivered(scored, raw_outputs(scored, len(classes)), point)
    rows = zip(
        calls.score.tolist(), calls.flagged.tolist(), calls.probabilities.tolist(), strict=True
    )
    return [
        BreastScore(
            breast.images,
            score,
            flagged,
            dict(zip(classes, probabilities, strict=True)),
            point.calibration_of(delivered_output(breast)),
            breast.heat_maps,
            breast.embedding,
        )
        for breast, (score, flagged, probabilities) in zip(scored, rows, strict=True)
    ]
