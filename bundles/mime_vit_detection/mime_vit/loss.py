"""The detector's loss: Dice over the batch, and focal loss."""

import torch
from monai.losses import FocalLoss
from torch import Tensor, nn


class DiceAndFocal(nn.Module):
    """Returns the two terms apart, since PCGrad treats them as two tasks.

    Dice spans the batch because a lesion-free image alone scores 1 whatever is predicted.
    `gamma` is the focal loss's, and `focal_weight` its weight against Dice.
    """

    def __init__(self, gamma: float = 2.0, focal_weight: float = 1.0) -> None:
        super().__init__()
        self.focal = FocalLoss(gamma=gamma, reduction="none")
        self.focal_weight = focal_weight

    def forward(self, logits: Tensor, target: Tensor, weight: Tensor | float = 1.0) -> Tensor:
        """`weight` says how much each cell counts."""
        logits = logits.float()  # Dice's sums overflow in float16
        found = weight * logits.sigmoid()
        # Smoothing by one cell lets a batch with no lesion at all still reward silence.
        dice = 1 - (2 * (found * target).sum() + 1) / (found.sum() + (weight * target).sum() + 1)
        focal = self.focal_weight * (weight * self.focal(logits, target)).mean()
        return torch.stack([dice, focal])
