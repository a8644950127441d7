"""MIME-ViT, the multiscale image morphological extraction vision transformer.

After "Applying vision transformer to assess multi-scale morphological features in mammography for
breast cancer detection". The output is one logit per cell, and a cell is 1/32 of the canvas height.
"""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import timm
import torch
from timm.layers import LayerNorm2d, trunc_normal_
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional

from shared_ops.errors import UserError
from shared_ops.methods.cells import CELL_ROWS
from shared_ops.workflow.runs.weights import pretrained_model

# Branches keep the paper's names, their patch sizes on its 2048 canvas. Values: cells per token.
VIT_SPANS = {"vit512": 8, "vit256": 4, "vit64": 1, "vit16": 1}
BRANCHES = (*VIT_SPANS, "cnn")
CNN_WEIGHT = 20.0  # in additive fusion
LESION_PRIOR = 0.02  # roughly the share of cells on a lesion


class VitBranch(nn.Module):
    """A vision transformer whose tokens are spread back over the cells that they span."""

    def __init__(
        self,
        embed: nn.Module,
        tokens: tuple[int, int],
        span: int,
        width: int,
        depth: int,
        heads: int,
        features: int,
    ) -> None:
        super().__init__()
        self.embed = embed
        self.position = nn.Parameter(torch.zeros(1, tokens[0] * tokens[1], width))
        trunc_normal_(self.position, std=0.02)
        self.blocks = nn.Sequential(*(Block(width, heads, 2.0, True) for _ in range(depth)))
        self.norm = nn.LayerNorm(width)
        self.project = nn.Linear(width, features)
        self.span = span

    def forward(self, image: Tensor) -> Tensor:
        patches = self.embed(image)  # batch x width x token rows x token columns
        tokens = self.blocks(patches.flatten(2).transpose(1, 2) + self.position)
        tokens = self.project(self.norm(tokens))
        return _enlarge(tokens.transpose(1, 2).unflatten(2, patches.shape[2:]), self.span)


class ToCells(nn.Module):
    """Brings a CNN feature map of any stride to the cell grid.

    `norm` scales each "cell" by its own features, or the "image" as a whole. The latter lifts the
    strongest spot of every image to the same height, so that a normal breast gets a mark too.
    """

    def __init__(self, channels: int, features: int, stride: int, cell: int, norm: str) -> None:
        super().__init__()
        self.project = nn.Conv2d(channels, features, 1)
        # The maximum, since a calcification lights up one position of the many in a cell.
        self.pool = nn.MaxPool2d(cell // stride) if stride < cell else nn.Identity()
        self.norm = LayerNorm2d(features) if norm == "cell" else nn.GroupNorm(1, features)
        self.span = max(1, stride // cell)

    def forward(self, maps: Tensor) -> Tensor:
        return _enlarge(self.norm(self.pool(self.project(maps))), self.span)


class CnnBranch(nn.Module):
    """The last feature maps of a timm CNN, summed on the cell grid."""

    def __init__(
        self, name: str, levels: Sequence[int], kernel: int, cell: int, features: int, norm: str
    ) -> None:
        super().__init__()
        self.options: dict[str, Any] = {"in_chans": 1, "features_only": True}
        self.options["out_indices"] = tuple(levels)
        self.body = timm.create_model(name, pretrained=False, **self.options)
        if kernel != 3:
            _replace_kernels(self.body, kernel)
        info: Any = self.body.feature_info
        self.to_cells = nn.ModuleList(
            ToCells(channels, features, stride, cell, norm)
            for channels, stride in zip(info.channels(), info.reduction(), strict=True)
        )

    def forward(self, image: Tensor) -> Tensor:
        levels = self.body(image)
        on_cells: list[Tensor] = []
        for index, to_cells in enumerate(self.to_cells):
            on_cells.append(to_cells(levels[index]))
        return torch.stack(on_cells).sum(0)


class MimeVit(nn.Module):
    """Maps batch x 1 x rows x columns, in [0, 1], to batch x 1 x 32 x cell columns of logits.

    `canvas` is those rows and columns. `branches` are any of `BRANCHES`, and `fusion` is concat or
    add. `cnn` names a timm model, `cnn_levels` its feature maps in use, and `kernel` the side of
    its convolutions and the head's. `width` and `depth` are the transformers', and `features` the
    channels that each branch hands on. `patch_samples` caps the side of a patch by average pooling
    before it is projected: without it, the largest projection has 50 million weights.
    """

    def __init__(
        self,
        canvas: Sequence[int],
        branches: Sequence[str] = BRANCHES,
        fusion: str = "concat",
        kernel: int = 3,
        cnn: str = "resnet18.a1_in1k",
        cnn_levels: Sequence[int] = (3, 4),
        width: int = 192,
        depth: int = 6,
        features: int = 128,
        patch_samples: int | None = None,
        norm: str = "image",
    ) -> None:
        super().__init__()
        rows, columns = canvas
        cell = rows // CELL_ROWS
        if cell < 4 or rows != cell * CELL_ROWS or cell & (cell - 1) or columns % (8 * cell):
            raise UserError(
                f"MIME-ViT cannot tile a canvas of {rows} x {columns}. Rows must be 128, 256, 512, "
                "1024, 2048 or 4096, and columns a multiple of a quarter of the rows."
            )
        if patch_samples and patch_samples & (patch_samples - 1):
            raise UserError(f"patch_samples is {patch_samples}. Give a power of two, such as 16.")
        if kernel % 2 == 0:
            raise UserError(f"kernel is {kernel}. Give an odd size, such as 3 or 5.")
        self.cnn_name = cnn
        self.additive = fusion == "add"
        self.branches = nn.ModuleDict()
        for name in branches:
            if name == "cnn":
                self.branches[name] = CnnBranch(cnn, cnn_levels, kernel, cell, features, norm)
                continue
            span = VIT_SPANS[name]
            size = 2 * width if name == "vit64" else width
            heads = min(8, size // 32)  # 6 at 192, 8 at 384
            embed = (
                _reducing_embedding(cell, size, kernel)
                if name == "vit16"
                else _patch_embedding(span * cell, size, patch_samples)
            )
            tokens = (CELL_ROWS // span, columns // cell // span)
            self.branches[name] = VitBranch(embed, tokens, span, size, depth, heads, features)
        self.weights = [CNN_WEIGHT if name == "cnn" else 1.0 for name in self.branches]
        logits = nn.Conv2d(features, 1, 1)
        nn.init.constant_(logits.bias, math.log(LESION_PRIOR / (1 - LESION_PRIOR)))  # type: ignore[arg-type]
        self.head = nn.Sequential(
            nn.Conv2d(features * (1 if self.additive else len(self.branches)), features, 1),
            nn.GELU(),
            nn.Conv2d(features, features, kernel, padding=kernel // 2),
            nn.GELU(),
            logits,
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        image = (image - 0.3) / 0.3  # about the mean and spread of a canvas
        # With one channel this moves no data. Unless the strides say that channels come last, a
        # GPU transposes the gradient of the first convolution, the largest of all, twice over.
        image = image.squeeze(1).unsqueeze(3).permute(0, 3, 1, 2)
        maps: list[Tensor] = []
        for branch in self.branches.values():
            maps.append(branch(image))
        if not self.additive:
            return self.head(torch.cat(maps, 1))
        fused = maps[0] * self.weights[0]
        for index in range(1, len(maps)):
            fused = fused + maps[index] * self.weights[index]
        return self.head(fused)

    def load_pretrained(self, source: str | None = None) -> None:
        """Start the CNN from ImageNet. Kernels of another size than 3 keep their random start."""
        if "cnn" not in self.branches:
            return
        branch = self.branches["cnn"]
        assert isinstance(branch, CnnBranch)
        own = branch.body.state_dict()
        trained = pretrained_model(self.cnn_name, source, **branch.options).state_dict()
        if _outline(trained) != _outline(own):
            raise UserError(
                f"The weights {source} are not those of {self.cnn_name}. To change the CNN, give "
                "--cnn NAME in place of --pretrained."
            )
        own.update(
            {name: value for name, value in trained.items() if value.shape == own[name].shape}
        )
        branch.body.load_state_dict(own)

    def resampled(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """`weights` from another canvas, with their patch kernels and positions made to fit."""
        fitted = dict(weights)
        for name, own in self.state_dict().items():
            other = weights.get(name, own)
            if other.shape == own.shape:
                continue
            if name.endswith(".position") and other.shape[2] == own.shape[2]:
                rows = CELL_ROWS // VIT_SPANS[name.split(".")[1]]
                grid = other.float().transpose(1, 2).unflatten(2, (rows, -1))
                # The breast lies against the left edge, so the columns that both have stay put.
                columns = torch.arange(own.shape[1] // rows).clamp(max=grid.shape[3] - 1)
                fitted[name] = grid[..., columns].flatten(2).transpose(1, 2)
            elif re.search(r"embed\.[13]\.weight", name) and other.shape[:2] == own.shape[:2]:
                kernel = functional.adaptive_avg_pool2d(other.float(), own.shape[2:])
                fitted[name] = kernel * other[0, 0].numel() / own[0, 0].numel()
        return fitted


def _outline(weights: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    """Names and channels, without the kernel sizes."""
    return {name: value.shape[:2] for name, value in weights.items()}


def _enlarge(maps: Tensor, factor: int) -> Tensor:
    if factor == 1:
        return maps
    return functional.interpolate(maps, scale_factor=float(factor), mode="bilinear")


def _patch_embedding(patch: int, width: int, samples: int | None) -> nn.Module:
    side = min(patch, samples or patch)
    pool = nn.AvgPool2d(patch // side) if side < patch else nn.Identity()
    return nn.Sequential(pool, nn.Conv2d(1, width, side, stride=side))


def _reducing_embedding(cell: int, width: int, kernel: int) -> nn.Module:
    """The finest branch, which first reduces the image fourfold by convolution and pooling."""
    return nn.Sequential(
        nn.Conv2d(1, 8, kernel, stride=2, padding=kernel // 2),
        nn.MaxPool2d(2),
        nn.ReLU(),
        nn.Conv2d(8, width, cell // 4, stride=cell // 4),
    )


def _replace_kernels(module: nn.Module, kernel: int) -> None:
    for name, old in module.named_children():
        if isinstance(old, nn.Conv2d) and old.kernel_size == (3, 3):
            new = nn.Conv2d(
                old.in_channels,
                old.out_channels,
                kernel,
                stride=old.stride[0],
                padding=kernel // 2,
                groups=old.groups,
                bias=old.bias is not None,
            )
            setattr(module, name, new)
        else:
            _replace_kernels(old, kernel)
