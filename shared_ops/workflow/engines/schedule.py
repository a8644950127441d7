"""The learning rate's usual course."""

import math

from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler


class WarmupCosine(LRScheduler):
    """A straight rise from `start` over the share `warmup` of all steps, then a cosine to `final`.

    The peak is the `optimizer`'s own rate, which stays until the trainer calls `begin`.
    """

    def __init__(
        self, optimizer: Optimizer, warmup: float = 0.0, start: float = 1e-6, final: float = 0.0
    ) -> None:
        self.warmup, self.start, self.final, self.steps = warmup, start, final, 0
        super().__init__(optimizer)

    def begin(self, step: int, steps: int) -> None:
        """Set the rate for `step`, of `steps` in all."""
        self.last_epoch, self.steps = step, steps
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate

    def get_lr(self) -> list[float]:  # type: ignore[override]
        if not self.steps:
            return [group["lr"] for group in self.optimizer.param_groups]
        return [self._rate(float(peak)) for peak in self.base_lrs]

    def _rate(self, peak: float) -> float:
        step, rise = self.last_epoch, round(self.warmup * self.steps)
        if step < rise:
            return peak + (min(self.start, peak) - peak) * (1 - step / rise)
        fall = (1 - math.cos(math.pi * (step - rise) / max(1, self.steps - rise))) / 2
        return peak + (min(self.final, peak) - peak) * fall
