"""Reading and writing weights. Nothing here unpickles code."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from shared_ops.errors import UserError
from shared_ops.files import replacing


def save(content: Mapping[str, Any], path: Path) -> None:
    # Through a Python stream, since torch's own writer hides why a write failed.
    with replacing(path, durable=True) as partial, partial.open("wb") as stream:
        torch.save(content, stream)


def load(path: Path) -> dict[str, Any]:
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (OSError, RuntimeError, EOFError, KeyError, ValueError, pickle.UnpicklingError) as error:
        raise UserError(
            f"{path} is missing, damaged, or holds more than tensors. Restore it from a copy."
        ) from error
    if not isinstance(content, dict):
        raise UserError(f"{path} does not hold named tensors. Restore it from a copy.")
    return content


def flat_weights(network: nn.Module) -> dict[str, Tensor]:
    return {name: value.cpu() for name, value in network.state_dict().items()}


def fit_weights(network: nn.Module, weights: Mapping[str, Any], origin: Path | str) -> None:
    """Load `weights`, which must have exactly the network's names and shapes."""
    own = network.state_dict()
    for name in sorted(own.keys() | weights.keys()):
        needed, found = (
            tuple(side[name].shape) if isinstance(side.get(name), Tensor) else "nothing"
            for side in (own, weights)
        )
        if needed != found:
            raise UserError(
                f"The weights in {origin} do not fit this network: for {name} it needs {needed}, "
                f"and they hold {found}. Use the network and settings that they were trained with."
            )
    network.load_state_dict(weights)


def pretrained_model(name: str, source: str | None, **options: Any) -> nn.Module:
    """timm's model `name` with its own weights, or those of another timm name or a local file."""
    file = Path(source or "").expanduser()
    if file.is_file():
        overlay = {"file": str(file), "custom_load": file.suffix == ".npz"}
        options["pretrained_cfg_overlay"] = overlay
    elif source:
        name = source
    try:
        model: nn.Module = timm.create_model(name, pretrained=True, **options)
        # timm passes over what a file lacks, and such weights come out differently each time.
        again = timm.create_model(name, pretrained=True, **options) if file.is_file() else model
    except Exception as error:
        raise UserError(
            f"Cannot load the pretrained weights {source or name!r}: "
            f"{str(error).strip().splitlines()[0]} Without a network, pass --pretrained FILE, "
            "or --pretrained false to train from scratch."
        ) from error
    for (part, one), other in zip(model.named_parameters(), again.parameters(), strict=True):
        if not torch.equal(one, other):
            raise UserError(f"{file} lacks {part}. Give weights of timm's {name}, by its names.")
    return model
