"""The map between a stored image and its canvas.

Coordinates are continuous (x, y), from the top-left corner of the top-left pixel. Boxes are
(x_min, y_min, x_max, y_max) with exclusive maxima. Shapes are (rows, columns).
"""

from dataclasses import dataclass
from enum import Flag, auto
from typing import Self

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

Box = tuple[int, int, int, int]
Shape = tuple[int, int]


class Correction(Flag):
    """What was put right in a picture. `str` gives the words for its row in a table."""

    NONE = 0
    WINDOW = auto()
    NEGATIVE = auto()
    PAGE = auto()
    TURNED = auto()

    def __str__(self) -> str:
        return "; ".join(_WORDS[one] for one in self)


_WORDS = {
    Correction.WINDOW: "its window hid the tissue and was ignored",
    Correction.NEGATIVE: "a negative was inverted",
    Correction.PAGE: "the page round the film was cut off",
    Correction.TURNED: "it lay on its side and was turned",
}


@dataclass(frozen=True, slots=True)
class Placement:
    """The box `crop` of the stored image is turned, and fills the box `target` of the canvas.

    Turning first swaps rows and columns, if the picture lay on its side, and then flips.
    """

    stored_shape: Shape
    canvas: Shape
    crop: Box
    target: Box
    flip_x: bool = False
    flip_y: bool = False
    corrections: Correction = Correction.NONE

    @property
    def transposed(self) -> bool:
        return Correction.TURNED in self.corrections

    @property
    def scale(self) -> tuple[float, float]:
        """Canvas pixels per stored pixel, along the canvas's x and y."""
        gain, _ = self._line()
        return abs(float(gain[0])), abs(float(gain[1]))

    def to_canvas(self, points: ArrayLike) -> NDArray[np.float64]:
        gain, offset = self._line()
        return self._swapped(points) * gain + offset

    def to_stored(self, points: ArrayLike) -> NDArray[np.float64]:
        gain, offset = self._line()
        return self._swapped((np.asarray(points, np.float64).reshape(-1, 2) - offset) / gain)

    def turn(self, picture: NDArray[np.float32]) -> NDArray[np.float32]:
        """Turn a picture that lies as the stored image does, as the canvas has it."""
        if self.transposed:
            picture = np.asarray(cv2.transpose(picture), np.float32)
        if not (self.flip_x or self.flip_y):
            return picture
        axes = -1 if self.flip_x and self.flip_y else int(self.flip_x)
        return np.asarray(cv2.flip(picture, axes), np.float32)

    def boxes_to_canvas(self, boxes: ArrayLike) -> NDArray[np.float64]:
        """Map n x 4 boxes; the results are ordered, and clipped to the canvas."""
        return _boxes(self.to_canvas(boxes), self.canvas)

    def boxes_to_stored(self, boxes: ArrayLike) -> NDArray[np.float64]:
        """Map n x 4 boxes; the results are ordered, and clipped to the stored image."""
        return _boxes(self.to_stored(boxes), self.stored_shape)

    def grid_to_stored(self, grid: ArrayLike, shape: Shape | None = None) -> NDArray[np.float32]:
        """Interpolate a grid that spans the canvas over the stored image, resized to `shape`.

        Parts of the image that lie off the canvas get 0.
        """
        cells = np.ascontiguousarray(grid, np.float32)
        order = -1 if self.transposed else 1
        rows, columns = (shape or self.stored_shape)[::order]
        gain, offset = self._line()
        cells_per_pixel = np.divide(cells.shape, self.canvas)[::-1]
        step = gain * np.divide(self.stored_shape[::order], (rows, columns))[::-1]
        step *= cells_per_pixel
        first = offset * cells_per_pixel + step / 2  # where the first pixel's centre falls
        # OpenCV counts from the centre of the first cell, not from its corner.
        matrix = np.column_stack([np.diag(step), first - 0.5])
        result = cv2.warpAffine(
            cells,
            matrix,
            (columns, rows),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        x = first[0] + step[0] * np.arange(columns)
        y = first[1] + step[1] * np.arange(rows)
        result[:, (x < 0) | (x > cells.shape[1])] = 0
        result[(y < 0) | (y > cells.shape[0])] = 0
        return np.ascontiguousarray(result.T if self.transposed else result, np.float32)

    def as_array(self) -> NDArray[np.float64]:
        """A vector of 15 numbers, which caches and data loaders carry as they would a tensor."""
        boxes = (*self.crop, *self.target)
        turns = (self.flip_x, self.flip_y, self.corrections.value)
        return np.array([*self.stored_shape, *self.canvas, *boxes, *turns], float)

    @classmethod
    def from_array(cls, array: ArrayLike) -> Self:
        v = np.asarray(array).astype(int).tolist()
        stored_shape, canvas, crop, target = map(tuple, (v[:2], v[2:4], v[4:8], v[8:12]))
        return cls(stored_shape, canvas, crop, target, bool(v[12]), bool(v[13]), Correction(v[14]))

    def _swapped(self, points: ArrayLike) -> NDArray[np.float64]:
        return np.asarray(points, np.float64).reshape(-1, 2)[:, :: -1 if self.transposed else 1]

    def _line(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Gain and offset for (x, y), such that canvas = swapped stored * gain + offset."""
        low, high = self._swapped(self.crop)
        flips = [self.flip_x, self.flip_y]
        start, end = np.where(flips, high, low), np.where(flips, low, high)
        corner, far_corner = np.array(self.target, np.float64).reshape(2, 2)
        gain = (far_corner - corner) / (end - start)
        return gain, corner - start * gain


def _boxes(corners: NDArray[np.float64], shape: Shape) -> NDArray[np.float64]:
    pairs = np.sort(corners.reshape(-1, 2, 2), axis=1)  # box, (min, max), (x, y)
    return np.clip(pairs, 0, shape[::-1]).reshape(-1, 4)
