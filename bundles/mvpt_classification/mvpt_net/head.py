"""From the last stage's tokens to class logits."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from shared_ops.errors import UserError

POOLINGS = ("mean", "lesion_map")


class Cells(NamedTuple):
    """What each cell of the last stage says, and how much it counts."""

    logits: Tensor  # ... x h x w x classes
    weights: Tensor  # ... x h x w, summing to 1 over each image
    lesion_logits: Tensor | None  # ... x h x w


def pool(cells: Cells) -> Tensor:
    """Each image's logits. The classifier is linear, so this equals pooling its features."""
    return (cells.logits * cells.weights.unsqueeze(-1)).sum(dim=(-3, -2))


def fold_flips(cells: Cells) -> Cells:
    """One set of cells from those of some breasts, followed by the same breasts upside down.

    Pooling it gives the mean of the two ways' logits.
    """
    logits, weights = cells.logits.unflatten(0, (2, -1)), cells.weights.unflatten(0, (2, -1))
    total = weights[0] + weights[1].flip(2)
    upright = (weights[0] / total.clamp_min(1e-30)).unsqueeze(-1)
    return Cells(upright * logits[0] + (1 - upright) * logits[1].flip(2), total / 2, None)


class Head(nn.Module):
    """A linear classifier, with cells weighted evenly or by the softmax of a lesion map."""

    def __init__(self, width: int, classes: int, pooling: str) -> None:
        super().__init__()
        if pooling not in POOLINGS:
            raise UserError(f"pooling is {pooling!r}. Use one of: {', '.join(POOLINGS)}.")
        self.classifier = nn.Linear(width, classes)
        nn.init.normal_(self.classifier.weight, std=0.01)
        nn.init.zeros_(self.classifier.bias)
        self.lesion_map = nn.Linear(width, 1) if pooling == "lesion_map" else None
        if self.lesion_map is not None:
            # Start as the mean, and from the belief that few cells hold a lesion.
            nn.init.zeros_(self.lesion_map.weight)
            nn.init.constant_(self.lesion_map.bias, -4.0)

    def forward(self, features: Tensor) -> Cells:
        """features: ... x h x w x channels. Pooling is in float32 under mixed precision too."""
        logits = self.classifier(features).float()
        lesion_logits: Tensor | None = None
        scores = torch.zeros_like(logits[..., 0])
        if self.lesion_map is not None:
            scores = self.lesion_map(features).float().squeeze(-1)
            lesion_logits = scores
        return Cells(logits, scores.flatten(-2).softmax(dim=-1).view_as(scores), lesion_logits)
