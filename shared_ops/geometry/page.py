"""Finding a film that lies on a page, or in a viewer's window."""

from dataclasses import dataclass

import cv2
import numpy as np

from shared_ops.geometry.breast import Mask, Pixels, bounds
from shared_ops.geometry.placement import Box

SAMPLES = 200  # along the longer side
LEVELS = 64  # into which the greys are sorted, to find the page's
TOLERANCE = 0.012  # of the range of greys: how even a page is
LEAST_SHARE = 0.06  # of the picture; less is a film's own frame


@dataclass(frozen=True)
class Page:
    film: Box
    blank: bool  # it holds nothing but the film
    white: bool  # as the air of a negative is


def find_page(pixels: Pixels) -> Page | None:
    """An even surround on three sides or more of a rectangle. Black is padding, not a page."""
    stride = max(1, max(pixels.shape) // SAMPLES)
    sample = np.ascontiguousarray(pixels[::stride, ::stride])
    darkest, span = float(sample.min()), float(np.ptp(sample))
    if not span:
        return None
    square = np.ones((3, 3), np.uint8)
    even = cv2.morphologyEx(sample, cv2.MORPH_GRADIENT, square) <= 2 * TOLERANCE * span
    levels = np.rint((sample - darkest) * (LEVELS / span)).astype(np.uint8)
    counts = np.bincount(levels[even], minlength=LEVELS + 1)
    for level in np.argsort(-counts)[:3]:
        if level == 0 or counts[level] < LEAST_SHARE / 3 * sample.size:
            continue
        grey = float(np.median(sample[even & (levels == level)]))
        alike = np.abs(sample - grey) <= TOLERANCE * span
        # Tissue has that grey too, in specks and threads.
        paper = cv2.morphologyEx(alike.view(np.uint8), cv2.MORPH_OPEN, square).view(bool)
        if paper.mean() >= LEAST_SHARE and (film := _rectangle_on(paper, alike)):
            outside = np.ones(sample.shape, bool)
            outside[film] = False
            blank = (np.abs(sample[outside] - grey) > 5 * TOLERANCE * span).mean() < 0.001
            exact = _exact(pixels, film, stride, grey, TOLERANCE * span)
            return Page(exact, blank=bool(blank), white=bool(level > 0.7 * LEVELS))
    return None


def _rectangle_on(paper: Mask, alike: Mask) -> tuple[slice, slice] | None:
    rest = (~(paper | _from_the_edges(alike))).view(np.uint8)
    thick = cv2.morphologyEx(rest, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))  # drops lettering
    count, parts, sizes, _ = cv2.connectedComponentsWithStats(thick)
    if count < 2:
        return None
    # A toolbar may be larger than the film, but is not as thick.
    _, _, widths, heights, _ = sizes[1:].T
    part = parts == 1 + np.argmax(np.minimum(widths, heights))
    rows, columns = bounds(part)
    film = part[rows, columns]
    # The film's white rim, or tissue of the page's grey, may take bites out of its outline.
    outline = [film[:2].any(0), film[-2:].any(0), film[:, :2].any(1), film[:, -2:].any(1)]
    margins = [rows.start, len(part) - rows.stop, columns.start, part.shape[1] - columns.stop]
    is_rectangle = film.mean() > 0.9 or sum(side.mean() > 0.9 for side in outline) >= 3
    return (rows, columns) if is_rectangle and np.count_nonzero(margins) >= 3 else None


def _from_the_edges(alike: Mask) -> Mask:
    """Whole rows and columns of the page's grey, which may be too thin to count as paper."""
    return np.asarray(alike.all(axis=0) | alike.all(axis=1, keepdims=True))


def _exact(
    pixels: Pixels, film: tuple[slice, slice], stride: int, grey: float, tolerance: float
) -> Box:
    """Grow a box of the sample to the last row and column that are not all page."""

    def extent(lines: Pixels, own: slice, across: slice) -> tuple[int, int]:
        part = lines[:, across.start * stride : across.stop * stride : stride]
        page = np.flatnonzero((np.abs(part - grey) > tolerance).mean(axis=1) < 0.02)
        middle = (own.start + own.stop) * stride // 2
        before, after = page[page < middle], page[page > middle]
        return int(before.max(initial=-1)) + 1, int(after.min(initial=len(lines)))

    (top, bottom), (left, right) = extent(pixels, *film), extent(pixels.T, *film[::-1])
    return left, top, right, bottom
