"""From a grid of cell logits to candidate marks."""

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

MAX_MARKS = 12  # per image; well past the four false marks that a FROC curve needs
EXTENT = 0.6  # a mark spans what scores at least this share of its peak
SUBCELLS = 4


def find_marks(
    logits: NDArray[np.float32], cell: int
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return boxes in canvas pixels and their logits, the likeliest first.

    A mark is a peak of the grid and the connected area round it, traced between cell centres.
    Its box has that area's size, and is centred on the area's odds, so a faint tail cannot drag it.
    A peak whose area reaches a higher peak is a shoulder of that mark and gets none of its own.
    """
    peaks = np.argwhere(logits >= cv2.dilate(logits, np.ones((3, 3), np.uint8)))
    peaks = peaks[np.argsort(-logits[tuple(peaks.T)], kind="stable")]
    fine = cv2.resize(expit(logits), None, fx=SUBCELLS, fy=SUBCELLS)
    odds = cv2.resize(np.exp(logits.clip(-50, 50)), fine.shape[::-1])
    taken = np.zeros(fine.shape, bool)
    boxes, scores = [], []
    for row, column in peaks:
        y, x = row * SUBCELLS + SUBCELLS // 2, column * SUBCELLS + SUBCELLS // 2
        if taken[y, x]:
            continue
        for share in (EXTENT, 0.8, 0.95):  # a faint peak beside a strong one needs a tighter trace
            above = (fine >= share * fine[y, x]).astype(np.uint8)
            _, traced, _, (_, _, *size) = cv2.floodFill(above, None, (x, y), 2)
            area = traced == 2
            if not (area & taken).any():
                taken |= area
                centre = np.average(np.argwhere(area), axis=0, weights=odds[area])[::-1] + 0.5
                boxes.append((*(centre - np.divide(size, 2)), *(centre + np.divide(size, 2))))
                scores.append(logits[row, column])
                break
        if len(boxes) == MAX_MARKS:
            break
    inside = np.clip(np.reshape(boxes, (-1, 4)), 0, fine.shape[::-1] * 2)
    return (inside * cell / SUBCELLS).astype(np.float32), np.array(scores, np.float32)
