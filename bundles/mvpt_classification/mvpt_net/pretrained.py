"""Starting weights for the backbone, from timm or from a file."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

import timm
from timm.models import adapt_input_conv, load_state_dict
from timm.models.swin_transformer import WindowAttention, checkpoint_filter_fn
from torch import Tensor, nn
from torch.nn import functional

from mvpt_net.swin import check_name
from mvpt_net.windows import PATCH
from shared_ops.errors import UserError

FIRST_LAYER = "patch_embed.proj.weight"


def load_weights(backbone: nn.Module, source: str) -> None:
    """Load every weight of `backbone` from a file or a timm name, or else change none."""
    path = Path(source).expanduser()
    weights = _read(path) if path.is_file() else _download(source)
    try:
        # timm renames the layers of older files and interpolates the position bias to our window.
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # of timm's own style
            weights = checkpoint_filter_fn(weights, backbone)
    except (AttributeError, RuntimeError, ValueError) as error:
        raise _misfit(source, "they have other layers") from error
    weights = {name: weight for name, weight in weights.items() if not name.startswith("head.")}
    if FIRST_LAYER in weights:
        weights[FIRST_LAYER] = adapt_input_conv(1, weights[FIRST_LAYER])

    wanted = backbone.state_dict()
    for name, own in wanted.items():
        if name not in weights:
            raise _misfit(source, f"they lack {name}")
        if weights[name].shape != own.shape:
            raise _misfit(source, f"{name} is {list(weights[name].shape)}, not {list(own.shape)}")
    if spare := sorted(weights.keys() - wanted.keys()):
        raise _misfit(source, f"it has no place for {spare[0]}")
    backbone.load_state_dict(weights)


def resized_position_biases(
    backbone: nn.Module, weights: Mapping[str, Tensor], canvas: Sequence[int]
) -> dict[str, Tensor]:
    """The tables of `weights` for this backbone's windows, which shrink on a small `canvas`."""
    resized = {}
    for name, module in backbone.named_modules(prefix="backbone"):
        key = f"{name}.relative_position_bias_table"
        if isinstance(module, WindowAttention) and key in weights:
            stride = PATCH * 2 ** int(name.split(".")[2])
            table, own = weights[key].float(), [2 * side - 1 for side in module.window_size]
            sizes = ([2 * min(w, side // stride) - 1 for side in canvas] for w in range(1, 65))
            size = next((one for one in sizes if one[0] * one[1] == len(table)), own)
            if size != own:
                grid = functional.interpolate(table.T.reshape(1, -1, *size), own, mode="bilinear")
                resized[key] = grid[0].flatten(1).T
    return resized


def _read(path: Path) -> dict[str, Tensor]:
    try:
        return load_state_dict(str(path))
    except Exception as error:  # torch and safetensors share no narrower class
        raise UserError(
            f"{path} cannot be read as weights. Give a Swin state dict saved by torch.save, or a "
            ".safetensors file."
        ) from error


def _download(name: str) -> dict[str, Tensor]:
    try:
        check_name(name)
    except UserError as error:
        raise UserError(f"There is no weights file {name}, and {error}") from None
    try:
        return timm.create_model(name, pretrained=True).state_dict()
    except Exception as error:  # the hub's errors depend on its HTTP library
        raise UserError(
            f"The weights {name} could not be downloaded ({type(error).__name__}). Check the "
            "connection to Hugging Face, or fetch them elsewhere and give the file as `pretrained`."
        ) from error


def _misfit(source: str, cause: str) -> UserError:
    return UserError(
        f"The weights {source} do not fit the backbone: {cause}. Give weights of the same Swin "
        "architecture, or set `backbone` to theirs."
    )
