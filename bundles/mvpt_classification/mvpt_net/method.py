"""The classifier as the shared workflow sees it: breasts in, and their logits out."""

from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, Literal

import torch
from monai.inferers import Inferer
from torch import Tensor

from shared_ops.cohort.pairing import pair_views
from shared_ops.cohort.records import CohortImage, Skipped
from shared_ops.cohort.selection import class_index, class_names
from shared_ops.errors import UserError
from shared_ops.outputs.results import HeatMap
from shared_ops.scoring import breasts
from shared_ops.scoring.breasts import ScoredBreast
from shared_ops.transforms.loading import Case
from shared_ops.workflow.method import Answer

VIEW_IDS = {"CC": 0, "MLO": 1}


class ViewsInferer(Inferer):
    """Without `all_outputs`, only what the delivered prediction needs is computed."""

    def __init__(self, all_outputs: bool = True) -> None:
        self.all_outputs = all_outputs

    def __call__(
        self, inputs: Tensor, network: Any, sources: Sequence[Sequence[CohortImage]]
    ) -> dict[str, Tensor]:
        ids = [[VIEW_IDS.get(image.view, -1) for image in views] for views in sources]
        view_ids = torch.tensor(ids, device=inputs.device)
        prediction = network.predict(inputs, view_ids, network.frozen, self.all_outputs)
        return {name: value for name, value in prediction._asdict().items() if value is not None}


class Classifier:
    kind: Literal["detector", "classifier"] = "classifier"
    name = "MVPT-NET"
    scoring: ModuleType = breasts

    def __init__(self, settings: Mapping[str, Any], gradient_checkpointing: bool = False) -> None:
        self.task, self.gradient_checkpointing = settings["task"], gradient_checkpointing
        self.classes: tuple[str, ...] = class_names(self.task)
        stages = {"train": "stage_one/auroc", "prompt": "joint/auroc"}
        epochs = {"train": settings["epochs"], "prompt": settings["prompt_epochs"]}
        self.stages: Mapping[str, str] = {name: stages[name] for name in stages if epochs[name]}

    def cases(
        self, images: Sequence[CohortImage], *, with_truth: bool
    ) -> tuple[list[Case], list[Skipped]]:
        if with_truth:
            self._check_labels(images)
        paired, skipped = pair_views(images, strict=with_truth)
        cases = [
            Case(tuple(one.views[view] for view in sorted(one.views)), one.label) for one in paired
        ]
        return cases, skipped

    def training_cases(self, stage: str, images: Sequence[CohortImage]) -> list[Case]:
        cases, _ = self.cases(images, with_truth=True)
        if stage == "train":
            labels = {image.image: case.label for case in cases for image in case.images}
            cases = [Case(((one,),), labels.get(one.image, one.label)) for one in images]
        else:
            cases = [case for case in cases if len(case.views) == 2]
        cases = [Case(c.views, c.label, class_index(c.label, self.task)) for c in cases if c.label]
        if not cases and stage == "prompt":
            raise UserError(
                "Stage two needs labelled training breasts with both a CC and an MLO view, and "
                "there is none. Check the patient_id, study_id, side and view columns, or train "
                "stage one alone with --prompt_epochs 0."
            )
        if len({case.group for case in cases}) < 2:
            raise UserError(
                f"The training {'images' if stage == 'train' else 'pairs'} hold fewer than two of "
                f"the classes {', '.join(self.classes)}. Check the manifest's label column."
            )
        return cases

    def enter(self, stage: str, network: Any, *, fresh: bool) -> None:
        if stage == "prompt" and fresh:
            network.start_stage_two()
        network.set_stage(2 if stage == "prompt" else 1)
        network.checkpointing = self.gradient_checkpointing

    def inherit(self, network: Any, weights: Mapping[str, Any]) -> dict[str, Any]:
        """Stage one's weights. Prompts are tuned anew, so their settings are free to change."""
        anew = ("prompts.", "tuned_head.")
        own = {name: value for name, value in network.state_dict().items() if name.startswith(anew)}
        return {name: value for name, value in weights.items() if not name.startswith(anew)} | own

    def scored(self, answer: Answer, *, with_truth: bool) -> ScoredBreast:
        outputs = answer.outputs
        return ScoredBreast(
            images=tuple(answer.sources),
            label=answer.case.label if with_truth else "",
            stage_one=outputs.get("stage_one"),
            single_view=outputs.get("single_view"),
            joint=outputs.get("joint"),
            heat_maps=tuple(map(HeatMap, outputs["maps"], answer.placements)),
        )

    def _check_labels(self, images: Sequence[CohortImage]) -> None:
        for label, image in {image.label: image for image in images if image.label}.items():
            try:
                class_index(label, self.task)
            except UserError as error:
                raise UserError(f"{image.image}: {error}") from None
