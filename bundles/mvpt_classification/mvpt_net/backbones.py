"""Any timm model as the backbone of stage one. Only a Swin can take prompts."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn

from shared_ops.errors import UserError, suggestion
from shared_ops.workflow.runs.weights import fit_weights, pretrained_model


def is_swin(name: str) -> bool:
    return timm.models.is_model_in_modules(name, ["swin_transformer"])


class TimmBackbone(nn.Module):
    """The last feature map of timm's model `name`, for one grey channel on `canvas`.

    It has the two parts of `Swin`, with all the work in the first.
    """

    def __init__(self, name: str, canvas: tuple[int, int], drop_path: float, **options: Any):
        super().__init__()
        self.name, self.canvas = name, canvas
        self.model, self.options = _create(name, canvas, drop_path, options)
        has_class_token = getattr(self.model, "cls_token", None) is not None
        self.prefix: int = getattr(self.model, "num_prefix_tokens", int(has_class_token))
        try:
            with torch.no_grad():
                shape = self.model.eval().forward_features(torch.zeros(1, 1, *canvas)).shape  # type: ignore[operator]
            self.channels_first = len(shape) == 4 and _has_channels_first(self.model, shape)
            self.prefix = min(self.prefix, shape[1] - 1)  # some models give their class token alone
            self.width: int = shape[1] if self.channels_first else shape[-1]
            self.grid = _token_grid(canvas, shape[1] - self.prefix) if len(shape) == 3 else (0, 0)
        except (RuntimeError, AssertionError, AttributeError, ValueError) as error:
            raise UserError(
                f"{name} gives no map of features for a canvas of {canvas[0]} x {canvas[1]}: "
                f"{str(error).strip().splitlines()[0]} Try another --canvas, such as a square one."
            ) from error
        self.model.train()
        self.norm = nn.LayerNorm(self.width)  # many models keep their own in the head

    def trunk(self, images: Tensor, checkpointing: bool = False) -> Tensor:
        """images x 1 x H x W -> images x h x w x channels."""
        features = self.model.forward_features(images)  # type: ignore[operator]
        if features.dim() == 3:
            features = features[:, self.prefix :].unflatten(1, self.grid)
        elif self.channels_first:
            features = features.permute(0, 2, 3, 1)
        return self.norm(features)

    def top(
        self,
        tokens: Tensor,
        learned: list[Tensor] | None = None,
        views: int = 1,
        checkpointing: bool = False,
    ) -> Tensor:
        return tokens

    def load_pretrained(self, source: str | None) -> None:
        trained = pretrained_model(self.name, source, **self.options)
        fit_weights(self.model, trained.state_dict(), source or self.name)

    def resampled(self, weights: Mapping[str, Tensor], canvas: Sequence[int]) -> dict[str, Tensor]:
        """The position embedding of `weights`, which were learnt on `canvas`, for this one."""
        name, own = "backbone.model.pos_embed", getattr(self.model, "pos_embed", None)
        if not isinstance(own, Tensor) or own.dim() != 3 or name not in weights:
            return {}
        prefix = own.shape[1] - self.grid[0] * self.grid[1]
        grid = _token_grid(canvas, weights[name].shape[1] - prefix)
        return {name: resample_abs_pos_embed(weights[name], [*self.grid], [*grid], prefix)}


def _create(
    name: str, canvas: tuple[int, int], drop_path: float, given: Mapping[str, Any]
) -> tuple[nn.Module, dict[str, Any]]:
    """The model and its options. Not all models take a size, or can drop paths."""
    if ":" not in name and not timm.is_model(name):
        raise UserError(f"{name!r} is not a timm model.{suggestion(name, timm.list_models())}")
    for size, paths in product(({"img_size": canvas}, {}), ({"drop_path_rate": drop_path}, {})):
        options = {"in_chans": 1, "num_classes": 0, **size, **paths, **given}
        try:
            return timm.create_model(name, **options), options
        except (TypeError, ValueError, AssertionError, RuntimeError) as error:
            fault = error
    raise UserError(f"timm cannot build {name}: {fault} Check --canvas and --backbone_options.")


def _has_channels_first(model: nn.Module, shape: torch.Size) -> bool:
    is_last = "NHWC" in str(getattr(model, "output_fmt", ""))
    return not is_last and (shape[1] == model.num_features or shape[3] != model.num_features)


def _token_grid(canvas: Sequence[int], tokens: int) -> tuple[int, int]:
    """The rows and columns that so many tokens make, which are nearest the canvas in shape."""
    grids = [(rows, tokens // rows) for rows in range(1, tokens + 1) if tokens % rows == 0]
    return min(grids, key=lambda grid: abs(grid[0] / grid[1] - canvas[0] / canvas[1]))
