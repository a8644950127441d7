"""MIME-ViT's `base` preset beside timm's ResNet-18 on the paper's 2048 x 2048 square."""

from pathlib import Path

import timm
import torch
from torch import nn

from benchmarks.fixtures import batch_size, forward_pass, our_step, stock_step
from benchmarks.measuring import Ways
from shared_ops.workflow.config.reading import Config

SQUARE = (2048, 2048)


def stock_resnet(device: torch.device) -> nn.Module:
    model: nn.Module = timm.create_model("resnet18", in_chans=1, num_classes=1)
    return model.to(device, memory_format=torch.channels_last)


def squares(count: int, device: torch.device) -> torch.Tensor:
    return torch.rand(count, *SQUARE, 1, device=device).permute(0, 3, 1, 2)  # channels last


def forward(device: torch.device, _: Path) -> Ways:
    config, batch = Config.load("detector", "train", {}), 1 if device.type == "cpu" else 4
    square = squares(batch, device)
    canvas = torch.rand(batch, 1, *config.settings.canvas, device=device)
    return {
        "timm": forward_pass(stock_resnet(device).eval(), square),
        "ours": forward_pass(config["network_def"].to(device).eval(), canvas),
    }


def step(device: torch.device, folder: Path) -> Ways:
    batch = batch_size("detector", "train", device)
    return {
        "timm": stock_step(stock_resnet(device), squares(batch, device)),
        "ours, no PCGrad": our_step("detector", "train", device, folder, pcgrad=False),
        "ours, PCGrad": our_step("detector", "train", device, folder, pcgrad=True),
    }
