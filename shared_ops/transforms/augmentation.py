"""Random changes to the uint16 canvases of a sample. Each view gets its own."""

from collections.abc import Hashable, Mapping
from itertools import pairwise
from typing import Any

import cv2
import numpy as np
from monai.transforms import RandomizableTransform
from numpy.typing import NDArray

from shared_ops.geometry.canvas import WHITE, tissue_width, tone_curve


class RandWarpd(RandomizableTransform):
    """A vertical flip, rotation, zoom and shift, resampled once, of `image` and its `lesions`.

    `rotation` is in degrees; `zoom` and `shift` are shares of the canvas. Each is the largest
    change in either direction.
    """

    def __init__(
        self, flip: bool = True, rotation: float = 0.0, zoom: float = 0.0, shift: float = 0.0
    ) -> None:
        super().__init__()
        self.flip, self.rotation, self.zoom, self.shift = flip, rotation, zoom, shift

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        views = data["image"]
        rows, columns = views.shape[1:]
        warped = np.zeros(views.shape, views.dtype)
        lesions = []
        for view, target, outlines in zip(views, warped, data["lesions"], strict=True):
            linear, offset = self._draw(np.array([columns, rows], float))
            # OpenCV counts from the centre of the first pixel, and we from its corner.
            matrix = np.column_stack([linear, offset + linear.sum(1) / 2 - 0.5])
            # Only the columns that tissue can reach, with a pixel's margin for interpolation.
            reach = matrix[0, 0] * tissue_width(view) + max(0, matrix[0, 1] * rows) + matrix[0, 2]
            width = int(np.clip(reach + 3, 1, columns)) if matrix[0, 0] > 0 else columns
            cv2.warpAffine(view, matrix, (width, rows), dst=target[:, :width])
            lesions.append([[line @ linear.T + offset for line in lesion] for lesion in outlines])
        return {**data, "image": warped, "lesions": lesions}

    def _draw(self, size: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        flip, turn, zoom, *shift = self.R.uniform(-1, 1, 5)
        angle = np.radians(turn * self.rotation)
        linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        linear *= (1 + self.zoom) ** zoom
        if self.flip and flip < 0:
            linear[:, 1] *= -1
        centre = size / 2
        return linear, centre - linear @ centre + self.shift * size * shift


class RandContrastd(RandomizableTransform):
    """A random tone curve and local contrast on `image`, as vendors' processing differs.

    `strength` sets the gamma and gain, and `sharpen` the largest unsharp mask. Air stays 0.
    """

    def __init__(self, strength: float = 0.0, sharpen: float = 0.0) -> None:
        super().__init__()
        self.strength, self.sharpen = strength, sharpen

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if not (self.strength or self.sharpen):
            return dict(data)
        levels = np.linspace(0, 1, WHITE + 1, dtype=np.float32)
        changed = np.empty_like(data["image"])
        for view, target in zip(data["image"], changed, strict=True):
            gamma = (1 + self.strength) ** self.R.uniform(-1, 1)
            gain = 1 - self.R.uniform(0, self.strength / 2)
            table = (levels**gamma * gain * WHITE).astype(np.uint16)
            table.take(view, out=target, mode="clip")
            amount = self.sharpen * self.R.uniform(-1, 1)  # half of the draws leave it as it is
            side = 2 * round(len(view) * 2 ** self.R.uniform(-9, -4)) + 1
            if amount > 0:
                blurred = cv2.blur(target, (side, side))
                cv2.addWeighted(target, 1 + amount, blurred, -amount, 0, dst=target)
        return {**data, "image": changed}


class RandProcessingd(RandomizableTransform):
    """With chance `prob`, gives `image` the look of another vendor's processing.

    Digital units even out the breast's thickness, raise fine detail and draw a bright skin line,
    each in its own measure. So four bands of detail get random gains, some noise and a skin line
    are added, and the tissue is scaled anew as on any canvas. Air stays 0.
    """

    RADII = (1 / 512, 1 / 96, 1 / 16)  # between the bands, as shares of the canvas's height
    GAINS = ((-0.7, 1.5), (-0.3, 1), (-0.6, 0.4), (-2, 0.3))  # powers of two, the finest band first

    def __init__(self, prob: float = 0.0) -> None:
        super().__init__(prob)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        if not self.prob:
            return dict(data)
        views = [self._process(one) if self.R.rand() < self.prob else one for one in data["image"]]
        return {**data, "image": np.stack(views)}

    def _process(self, view: NDArray[np.uint16]) -> NDArray[np.uint16]:
        levels, tissue = np.divide(view, WHITE, dtype=np.float32), view > 0
        sampled = tissue[::4, ::4]
        if not sampled.any():
            return view
        smoothed = [_blur_within(levels, tissue, radius) for radius in self.RADII]
        layers: list[Any] = [levels, *smoothed, np.median(levels[::4, ::4][sampled])]
        changed = self.R.uniform(0, 0.015) * self.R.standard_normal(view.shape).astype(np.float32)
        for (finer, coarser), gains in zip(pairwise(layers), self.GAINS, strict=True):
            changed += (finer - coarser) * 2 ** self.R.uniform(*gains)
        if self.R.rand() < 0.5:
            inside = (cv2.blur(levels, (3, 3)) > 0.05).view(np.uint8)
            depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3) * (512 / len(view))
            changed += self.R.uniform(0, 0.35) * np.exp(-depth / self.R.uniform(1, 4)) * inside
        median, bright = np.percentile(changed[::4, ::4][sampled], [50, 99]).tolist()
        air = median - (bright - median) * 2 ** self.R.uniform(-1.2, 1)
        fading = np.minimum(levels / 0.08, 1)  # as the tissue did, at the skin
        return (tone_curve(changed, air, median, bright) * fading * WHITE).astype(np.uint16)


def _blur_within(levels: NDArray[np.float32], tissue: NDArray[np.bool_], radius: float) -> NDArray:
    """A blur that draws on the tissue alone, so that the air does not darken its rim."""
    size = (2 * round(radius * len(levels)) + 1,) * 2
    both = cv2.blur(cv2.blur(np.dstack([levels, tissue.astype(np.float32)]), size), size)
    return both[..., 0] / np.maximum(both[..., 1], 1e-3)
