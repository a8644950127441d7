"""A lesion from a box, an outline or a mask. Shapes are (rows, columns) of the stored image."""

from collections import defaultdict
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.records import Lesion
from shared_ops.errors import UserError

MAX_POINTS = 20_000
ASPECT_TOLERANCE = 0.02
# The widest gap within one lesion, as a share of the image's longer side: about 5 mm and 1 cm.
GAP, CALCIFICATION_GAP = 0.02, 0.04
STRAY_SHARE = 0.005  # of the largest lesion's area: a slip of the brush
_GAP_PIXELS = 16  # on the grid where gaps are judged

Points = NDArray[np.float64]  # n x (x, y)

_ANGLES = np.linspace(0, 2 * np.pi, 64, endpoint=False)
CIRCLE = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1)
_PIXEL = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])


def from_box(kind: str, corners: Points, shape: tuple[int, int]) -> Lesion:
    """The ellipse inside the box whose top-left and bottom-right `corners` are given."""
    if (corners[1] <= corners[0]).any():
        raise UserError(
            "the box is empty: x_max and y_max must exceed x_min and y_min (they are not a width "
            "and height). Give a single point as an outline, `x y`"
        )
    _refuse_fractions(corners)
    low, high = corners.clip(0, shape[::-1])
    if (high <= low).any():
        raise _outside("box", shape)
    ellipse = (low + high) / 2 + (high - low) / 2 * CIRCLE
    return Lesion(kind, _box(np.stack([low, high])), (ellipse.astype(np.float32),), is_box=True)


def from_outline(kind: str, points: Points, shape: tuple[int, int]) -> Lesion:
    """A polygon, cut to the image. A point or a line stands for the pixels that it touches."""
    if len(points) > MAX_POINTS:
        raise UserError(f"the outline has over {MAX_POINTS:,} points. Simplify it, or give a mask")
    _refuse_fractions(points)
    if cv2.contourArea(cv2.convexHull(points.astype(np.float32))) < 0.5:
        corners = (np.floor(points)[:, None] + _PIXEL).reshape(-1, 2)
        points = cv2.convexHull(corners.astype(np.float32))[:, 0].astype(np.float64)
    for axis, size in enumerate(shape[::-1]):
        points = _cut(points, points[:, axis])
        points = _cut(points, size - points[:, axis])
    if not len(points) or not np.ptp(points, axis=0).min() > 1e-6:
        raise _outside("outline", shape)
    points = points.clip(0, shape[::-1])  # of rounding errors
    return Lesion(kind, _box(points), (points.astype(np.float32),))


def from_parts(kind: str, parts: Sequence[Points], shape: tuple[int, int]) -> Lesion:
    """One lesion of one or more polygons."""
    if sum(map(len, parts)) > MAX_POINTS:
        raise UserError(f"the outline has over {MAX_POINTS:,} points. Simplify it, or give a mask")
    outlines = tuple(from_outline(kind, part, shape).outlines[0] for part in parts)
    return Lesion(kind, _box(np.concatenate(outlines)), outlines)


def from_mask(kind: str, mask: NDArray[np.bool_], shape: tuple[int, int]) -> Lesion:
    """The contours of `mask`, scaled to the image."""
    scale = np.divide(shape, mask.shape)[::-1]
    if abs(scale[1] / scale[0] - 1) > ASPECT_TOLERANCE + 1e-9:
        raise UserError(
            f"the mask is {_size(mask.shape)} and the image {_size(shape)}; their aspects differ "
            f"by over {ASPECT_TOLERANCE:.0%}. Give a mask of the whole image, not a crop"
        )
    if not (contours := trace(mask)):
        raise UserError("the mask is empty. Remove the row if there is no lesion")
    if (np.ptp(np.concatenate(contours), axis=0) == mask.shape[::-1]).all() and mask.mean() > 0.5:
        raise UserError("the mask covers most of the image. It must be 0 outside the lesion")
    if sum(map(len, contours)) > MAX_POINTS:
        raise UserError(
            f"the mask's contours have over {MAX_POINTS:,} points. Remove its specks, or smooth it"
        )
    outlines = [contour * scale for contour in contours]
    box = _box(np.concatenate(outlines).clip(0, shape[::-1]))
    return Lesion(kind, box, tuple(outline.astype(np.float32) for outline in outlines))


def trace(mask: NDArray[np.bool_]) -> list[Points]:
    """The outer contours of `mask`, along its pixels' edges."""
    x, y, width, height = cv2.boundingRect(np.ascontiguousarray(mask, np.uint8))
    if not width:
        return []
    # OpenCV traces pixel centres. On a doubled grid each of those names one corner of a pixel.
    doubled = mask[y : y + height, x : x + width].astype(np.uint8).repeat(2, 0).repeat(2, 1)
    traced, _ = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return [np.add(_without_repeats((one[:, 0] + 1) // 2), (x, y), dtype=float) for one in traced]


def separate(lesion: Lesion, shape: tuple[int, int]) -> list[Lesion]:
    """The lesions that a mask's parts make up. Parts that lie close together are one lesion."""
    if len(lesion.outlines) == 1:
        return [lesion]
    is_specks = "calc" in lesion.kind.casefold()
    scale = _GAP_PIXELS / (max(shape) * (CALCIFICATION_GAP if is_specks else GAP))
    parts = [np.round(outline * scale).astype(np.int32) for outline in lesion.outlines]
    grid = np.zeros(np.ceil(np.multiply(shape, scale)).astype(int) + 2, np.uint8)
    cv2.polylines(grid, parts, True, (1,), thickness=_GAP_PIXELS)
    _, numbers = cv2.connectedComponents(grid)
    groups = defaultdict(list)
    for part, outline in zip(parts, lesion.outlines, strict=True):
        groups[numbers[part[0, 1], part[0, 0]]].append(outline)
    areas = {number: sum(map(cv2.contourArea, own)) for number, own in groups.items()}
    least = 0 if is_specks else STRAY_SHARE * max(areas.values())
    return [
        Lesion(lesion.kind, _box(np.concatenate(own).clip(0, shape[::-1])), tuple(own))
        for number, own in sorted(groups.items())
        if areas[number] >= least
    ]


def _without_repeats(points: NDArray) -> NDArray:
    return points[(points != np.roll(points, 1, axis=0)).any(axis=1)]


def _cut(points: Points, depth: NDArray[np.float64]) -> Points:
    """The part of a polygon inside one edge (Sutherland-Hodgman); `depth` is negative outside."""
    inside = depth >= 0
    if inside.all():
        return points
    crosses = inside != np.roll(inside, -1)
    share = np.divide(depth, depth - np.roll(depth, -1), out=np.zeros_like(depth), where=crosses)
    crossings = points + share[:, None] * (np.roll(points, -1, axis=0) - points)
    return np.stack([points, crossings], axis=1)[np.stack([inside, crosses], axis=1)]


def _refuse_fractions(points: Points) -> None:
    if (np.abs(points) <= 1).all() and (points % 1).any():
        raise UserError("the coordinates are fractions of the image. Give them in pixels")


def _box(points: Points) -> tuple[float, float, float, float]:
    (x_min, y_min), (x_max, y_max) = points.min(axis=0).tolist(), points.max(axis=0).tolist()
    return x_min, y_min, x_max, y_max


def _size(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} wide by {shape[0]} high"


def _outside(what: str, shape: tuple[int, int]) -> UserError:
    return UserError(
        f"the {what} lies outside the image, which is {_size(shape)}. Coordinates are pixels of "
        "the stored image, with x to the right and y down"
    )
