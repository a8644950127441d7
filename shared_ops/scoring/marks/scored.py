"""A detector's raw marks, and reading them at an operating point."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.records import CohortImage
from shared_ops.cohort.selection import annotated_images
from shared_ops.metrics.calibration import probability
from shared_ops.metrics.statistic import Floats
from shared_ops.outputs.results import HeatMap, ImageResult, Mark
from shared_ops.scoring.cases import require_finite
from shared_ops.scoring.marks.matching import Matches, match_marks
from shared_ops.scoring.operating_point import OperatingPoint

MARKS = "marks"  # a detector's one entry in OperatingPoint.outputs


@dataclass(frozen=True, slots=True, eq=False)
class ScoredImage:
    """The candidate marks on one image, the likeliest first."""

    image: CohortImage
    boxes: NDArray[np.float32]  # marks x 4, in stored pixels
    logits: NDArray[np.float32]  # marks; each is the logit of the mark's highest cell
    cells: NDArray[np.float32]  # cell rows x cell columns, logits
    target: NDArray[np.bool_] | None = None  # the cells that lesions cover, in evaluation
    heat_map: HeatMap | None = None
    embedding: NDArray[np.float32] | None = None  # features, on request


def interpret(
    scored: Sequence[ScoredImage], classes: Sequence[str], point: OperatingPoint
) -> list[ImageResult]:
    output, calibration = point.output(MARKS), point.calibration_of(MARKS)

    def read(each: ScoredImage) -> ImageResult:
        logits = checked_logits(each)
        scores, flagged = probability(output.curve(logits)), logits >= output.threshold
        marks = map(Mark, map(tuple, _boxes(each).tolist()), scores.tolist(), flagged.tolist())
        heat_maps = (each.heat_map,) if each.heat_map else ()
        return ImageResult(each.image, tuple(marks), calibration, heat_maps, each.embedding)

    return list(map(read, scored))


def annotated(scored: Sequence[ScoredImage]) -> list[ScoredImage]:
    """Those whose lesions are all listed."""
    usable = set(annotated_images([each.image for each in scored])[0])
    return [each for each in scored if each.image in usable]


def checked_logits(scored: ScoredImage) -> Floats:
    require_finite(scored.image, scored.logits, scored.cells)
    return scored.logits.astype(np.float64)


def raw_matches(scored: Sequence[ScoredImage]) -> Matches:
    """With logits for scores."""
    return Matches.of(
        [
            match_marks(each.image, _boxes(each), checked_logits(each), each.logits >= 0)
            for each in scored
        ]
    )


def _boxes(scored: ScoredImage) -> Floats:
    """As detections.csv has them, so that scoring that file again finds the same hits."""
    return np.round(scored.boxes.astype(np.float64).reshape(-1, 4), 2)
