"""The detector as the shared workflow sees it: its cases, and its outputs as marks."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Literal

import numpy as np
from monai.inferers import Inferer
from scipy.special import expit
from torch import Tensor

from mime_vit.cells import CELL_ROWS, cell_targets
from mime_vit.marks import find_marks
from shared_ops.cohort.records import CohortImage, Skipped
from shared_ops.cohort.selection import annotated_images
from shared_ops.errors import UserError
from shared_ops.outputs.results import HeatMap
from shared_ops.scoring import marks
from shared_ops.scoring.marks import ScoredImage
from shared_ops.transforms.lesions import lesions_on_canvas
from shared_ops.transforms.loading import Case
from shared_ops.workflow.method import Answer


class CellInferer(Inferer):
    def __call__(self, inputs: Tensor, network: Any, *_: Any, **__: Any) -> dict[str, Tensor]:
        return {"cells": network(inputs)[:, 0]}


class Detector:
    kind: Literal["detector", "classifier"] = "detector"
    name = "MIME-ViT"
    classes: tuple[str, ...] = ()
    scoring: ModuleType = marks

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.stages: Mapping[str, str] = {"train": "mean_sensitivity"}
        self.mlo_only, self.keep_small = settings["mlo_only"], settings["keep_small"]
        self.frozen = settings["frozen"] if settings["pretrained"] else ()

    def cases(
        self, images: Sequence[CohortImage], *, with_truth: bool
    ) -> tuple[list[Case], list[Skipped]]:
        skipped = []
        if self.mlo_only:
            reason = "this model is for MLO views only"
            skipped = [Skipped(one.image, reason) for one in images if one.view not in ("MLO", "")]
            images = [one for one in images if one.view in ("MLO", "")]
        if with_truth:
            images, unannotated = annotated_images(images)
            skipped += unannotated
        return [Case(((image,),), image.label) for image in images], skipped

    def training_cases(self, stage: str, images: Sequence[CohortImage]) -> list[Case]:
        usable = [case.images[0] for case in self.cases(images, with_truth=True)[0]]
        with_lesions = sum(bool(image.lesions) for image in usable)
        if not with_lesions:
            raise UserError(
                f"No {'MLO ' * self.mlo_only}training image has a lesion to learn from. List "
                "lesions in lesions.csv beside the manifest."
            )
        rare = 2 * with_lesions < len(usable)  # balancing raises their share, and never lowers it
        return [Case(((one,),), one.label, int(rare and bool(one.lesions))) for one in usable]

    def enter(self, stage: str, network: Any, *, fresh: bool) -> None:
        if cnn := dict(network.named_modules()).get("branches.cnn.body"):
            parts = dict(cnn.named_children())
            for name in self.frozen:
                if name not in parts:
                    raise UserError(
                        f"This CNN has no {name!r} to freeze. Give --frozen some of "
                        f"{','.join(parts)}, or [] for none."
                    )
                parts[name].requires_grad_(False)

    def inherit(self, network: Any, weights: Mapping[str, Any]) -> dict[str, Any]:
        return dict(weights)

    def scored(self, answer: Answer, *, with_truth: bool) -> ScoredImage:
        (image,), (placement,), cells = answer.sources, answer.placements, answer.outputs["cells"]
        boxes, logits = find_marks(cells, placement.canvas[0] // CELL_ROWS)
        boxes = placement.boxes_to_stored(boxes).astype(np.float32)
        inside = (boxes[:, 2:] > boxes[:, :2]).all(1)  # a mark on the padding is clipped away
        target = None
        if with_truth:
            lesions = lesions_on_canvas(image, placement)
            target = cell_targets(lesions, placement.canvas, self.keep_small)
        heat_map = HeatMap(expit(cells), placement)
        return ScoredImage(image, boxes[inside], logits[inside], cells, target, heat_map)
