"""Lesion outlines to the grid of cells that a detector learns."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from numpy.typing import NDArray

from shared_ops.errors import UserError
from shared_ops.transforms.lesions import lesion_cover

CELL_ROWS = 32
POSITIVE_COVER = 0.2
LESION_WEIGHT = 6.0  # in cells: about the size of a usual mass


def cell_grid(canvas: Sequence[int]) -> tuple[int, int]:
    """The rows and columns of square cells."""
    cell = canvas[0] // CELL_ROWS
    if canvas[0] % CELL_ROWS or canvas[1] % cell:
        raise UserError(
            f"Square cells cannot tile a canvas of {canvas[0]} x {canvas[1]}. Give rows that are "
            f"a multiple of {CELL_ROWS}, and columns that are a multiple of rows / {CELL_ROWS}."
        )
    return CELL_ROWS, canvas[1] // cell


def cell_targets(
    lesions: Sequence[Sequence[NDArray[np.floating]]], canvas: Sequence[int], keep_small: bool
) -> NDArray[np.bool_]:
    """Cells that lesions cover by over 20%; with `keep_small`, each lesion's best cell as well.

    A lesion is a sequence of polygons in canvas pixels.
    """
    cell = canvas[0] // CELL_ROWS
    positive = (
        lesion_cover([p for lesion in lesions for p in lesion], canvas, cell) > POSITIVE_COVER
    )
    if keep_small:
        for lesion in lesions:
            cover = lesion_cover(lesion, canvas, cell)
            if cover.any():  # augmentation may have moved it off the canvas
                positive.flat[cover.argmax()] = True
    return positive


def cell_weights(
    lesions: Sequence[Sequence[NDArray[np.floating]]], canvas: Sequence[int]
) -> NDArray[np.float32]:
    """Each cell's weight in the loss. A FROC curve counts all lesions alike, and so does this."""
    weights = np.zeros(cell_grid(canvas), np.float32)
    for lesion in lesions:
        cells = cell_targets([lesion], canvas, keep_small=True)
        weights[cells] = np.maximum(weights[cells], LESION_WEIGHT / max(cells.sum(), 1))
    return np.where(weights > 0, weights, np.float32(1))


class CellTargetsd(Transform):
    """Adds `label`, 1 x cell rows x cell columns, and with `keep_small` the cells' `weight`."""

    def __init__(self, keep_small: bool = True) -> None:
        self.keep_small = keep_small

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        (lesions,) = data["lesions"]
        canvas = data["image"].shape[-2:]
        cells = cell_targets(lesions, canvas, self.keep_small)
        sample = {**data, "label": torch.from_numpy(cells)[None].float()}
        if self.keep_small:
            sample["weight"] = torch.from_numpy(cell_weights(lesions, canvas))[None]
        return sample
