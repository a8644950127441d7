"""A step's gradients in one flat tensor, so that they add up, travel and combine as a whole."""

from collections.abc import Callable, Sequence

import torch
import torch.distributed as dist
from torch import Tensor, nn


class Gradients:
    """Keeps a row for each term of the loss if given `combine`, and else one for their sum.

    The rows never move, which a CUDA graph relies on.
    """

    def __init__(
        self, weights: Sequence[nn.Parameter], combine: Callable[[Tensor], Tensor] | None
    ) -> None:
        self.weights, self.combine = weights, combine
        self.sizes = [weight.numel() for weight in weights]
        self.rows = torch.empty(0)
        self.views: list[list[Tensor]] = []

    def clear(self) -> None:
        self.rows.zero_()

    def add(self, terms: Tensor) -> None:
        terms = terms if self.combine else terms.sum(0, keepdim=True)
        if not self.views:
            self.rows = self.weights[0].new_zeros((len(terms), sum(self.sizes)))
            self.views = [self._like_weights(row) for row in self.rows]
        for number, term in enumerate(terms):
            self._attach(number)
            term.backward(retain_graph=number + 1 < len(terms))

    def finish(self) -> None:
        """Give the weights the gradient of the whole batch, over all processes."""
        if dist.is_initialized():
            dist.all_reduce(self.rows)
        if self.combine and len(self.rows) > 1:
            self.rows[0] = self.combine(self.rows)
        self._attach(0)

    def _like_weights(self, row: Tensor) -> list[Tensor]:
        pieces = zip(row.split(self.sizes), self.weights, strict=True)
        return [piece.as_strided(weight.shape, weight.stride()) for piece, weight in pieces]

    def _attach(self, number: int) -> None:
        for weight, view in zip(self.weights, self.views[number], strict=True):
            weight.grad = view
