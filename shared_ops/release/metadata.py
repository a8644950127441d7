"""A packed bundle's metadata.json: the shipped one, with what is true of one run."""

import json
from importlib.metadata import version
from typing import Any

import torch
from torch import nn

from shared_ops.outputs.evaluation import StoredEvaluation
from shared_ops.workflow.bundles import Bundle
from shared_ops.workflow.runs.folder import RunRecord

# What the packed code imports, besides the three that the schema has fields for. MONAI's command
# line needs fire, and timm needs the torchvision that fits torch.
REQUIRED = (
    *("filelock", "fire", "highdicom", "imagecodecs", "jinja2", "markupsafe", "matplotlib"),
    *("nibabel", "opencv-python-headless", "openpyxl", "pandas", "pillow", "pydantic", "pydicom"),
    *("pytorch-ignite", "pyyaml", "scipy", "tensorboard", "timm", "torchvision", "tqdm"),
)
FIT = {
    "breast": "the breast, facing left on a black canvas",
    "pad": "the image, facing left and padded to the canvas",
    "whole": "the whole image, facing left and resized to the canvas",
}


def run_metadata(
    bundle: Bundle, record: RunRecord, network: nn.Module, measured: StoredEvaluation | None
) -> dict[str, Any]:
    metadata: dict[str, Any] = json.loads(bundle.config_file("metadata").read_bytes())
    image = metadata["network_data_format"]["inputs"]["image"]
    pred = metadata["network_data_format"]["outputs"]["pred"]
    image["spatial_shape"] = list(record.settings["canvas"])
    if record.own_architecture:
        name = record.own_architecture.rpartition(".")[2]
        metadata |= {"name": f"{name} for mammography", "references": []}
        metadata |= {
            "description": f"MONAI's {name}, as a {record.kind}.",
            "image_classes": "One channel",
        }
        image |= {"num_channels": 1, "channel_def": {"0": "mammogram"}}
    with torch.no_grad():
        output = network.eval()(torch.zeros(1, image["num_channels"], *image["spatial_shape"]))
    pred["num_channels"], *pred["spatial_shape"] = output.shape[1:]
    channels = metadata["image_classes"].partition(":")[0]
    metadata["image_classes"] = (
        f"{channels}: {FIT[record.settings['fit']]}, with grey levels in [0, 1]"
    )
    if record.classes:
        pred["channel_def"] = {str(at): name for at, name in enumerate(record.classes)}
        names = ("benign or normal", *record.classes[1:])
        metadata["label_classes"] = ", ".join(f"{at}: {name}" for at, name in enumerate(names))
    scores = {f"validation/{name}": value for name, value in record.validation.items()}
    if measured is not None:
        scores |= {f"held_out/{name}": one.value for name, one in measured.metrics.items()}
    return metadata | {
        "monai_version": _release("monai"),
        "pytorch_version": _release("torch"),
        "numpy_version": _release("numpy"),
        "required_packages_version": {name: _release(name) for name in REQUIRED},
        "data_source": f"Trained on {record.trained_on}",
        "eval_metrics": {name: value for name, value in scores.items() if value is not None},
    }


def requirements(metadata: dict[str, Any]) -> str:
    """The text of a requirements.txt with the metadata's versions."""
    pins = {
        "monai": metadata["monai_version"],
        "torch": metadata["pytorch_version"],
        "numpy": metadata["numpy_version"],
        **metadata["required_packages_version"],
    }
    return "".join(f"{name}=={release}\n" for name, release in pins.items())


def _release(package: str) -> str:
    """Without a build's suffix, such as +cu130, which most indexes do not have."""
    return version(package).partition("+")[0]
