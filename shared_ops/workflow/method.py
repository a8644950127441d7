"""What a bundle tells the shared workflow about its method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.records import CohortImage, Skipped
from shared_ops.geometry.placement import Placement
from shared_ops.scoring.operating_point import Rule
from shared_ops.transforms.loading import Case


@dataclass(frozen=True, slots=True, eq=False)
class Answer:
    """The network's outputs for a case. `sources` is empty if no image of it could be read."""

    case: Case
    sources: Sequence[CohortImage]
    placements: Sequence[Placement]
    digests: Sequence[str]
    skipped: Sequence[Skipped]
    outputs: Mapping[str, NDArray[np.float32]]


class Method(Protocol):
    kind: Literal["detector", "classifier"]
    name: str
    classes: tuple[str, ...]
    scoring: ModuleType  # shared_ops.scoring.marks or shared_ops.scoring.breasts
    stages: Mapping[str, str]  # config section -> the validation metric that picks its best epoch

    def cases(
        self, images: Sequence[CohortImage], *, with_truth: bool
    ) -> tuple[list[Case], list[Skipped]]:
        """What to predict on, and the images that are left out."""

    def training_cases(self, stage: str, images: Sequence[CohortImage]) -> list[Case]:
        """What a stage learns from. Raises a `UserError` if it cannot learn from these."""

    def enter(self, stage: str, network: Any, *, fresh: bool) -> None:
        """Set the network up for a stage, which is `fresh` unless resumed or already trained."""

    def inherit(self, network: Any, weights: Mapping[str, Any]) -> dict[str, Any]:
        """The state to start from, given the weights of a parent run."""

    def scored(self, answer: Answer, *, with_truth: bool) -> Any:
        """The record that `scoring` takes."""


def cases_to_score(
    method: Method, images: Sequence[CohortImage], rule: Rule | None = None
) -> tuple[list[Case], list[Skipped]]:
    """Those of known truth, or all if the threshold's `rule` is a recall rate, which counts all."""
    known = method.cases(images, with_truth=True)  # which also checks the labels
    return method.cases(images, with_truth=False) if rule and rule.recall_rate else known


def score_all(method: Method, answers: Sequence[Answer], *, with_truth: bool) -> list[Any]:
    return [method.scored(answer, with_truth=with_truth) for answer in answers if answer.sources]
