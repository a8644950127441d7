"""From 3D Slicer's millimetres to stored pixels.

Slicer reads an image through ITK, and puts the centre of its first pixel at the origin.
"""

import re
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydicom import Dataset

from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.outputs.dicom.sources import read_source
from shared_ops.reading.dicom_values import numbers

TO_LPS = {
    **dict.fromkeys(("LPS", "left-posterior-superior"), np.array([1.0, 1.0, 1.0])),
    **dict.fromkeys(("RAS", "right-anterior-superior"), np.array([-1.0, -1.0, 1.0])),
}
_SPACINGS = ("ImagerPixelSpacing", "PixelSpacing", "NominalScannedPixelSpacing")
_REFERENCE = re.compile(r"Reference image geometry\|([^|&]+)\|")

Spacing = tuple[float, float]  # mm between columns, mm between rows


def points_to_pixels(points: NDArray, image: CohortImage) -> NDArray:
    """From LPS to x, y and the distance from the image's plane."""
    source = read_source(image.path) or Dataset()
    stated, by_itk = _spacings(source, image)
    # Where ITK overlooks the spacing it takes 1 mm, and then points lie far beyond the real size.
    for spacing in [by_itk] if by_itk else [*stated[:1], (1.0, 1.0)]:
        placed = _apply(np.linalg.inv(_pixels_to_lps(source, spacing)), points)
        if (placed[:, :2].mean(axis=0) < (image.header.columns, image.header.rows)).all():
            break
    return placed


def grid_to_pixels(header: dict[str, Any], sizes: tuple[int, ...], image: CohortImage) -> NDArray:
    """The 2 x 3 matrix from a segmentation's own pixels, which may be cropped or finer."""
    directions = header["space directions"]
    steps = directions[~np.isnan(directions).any(axis=1)] * TO_LPS[header["space"]]
    grid = _from_corners(steps.T, header.get("space origin", 0) * TO_LPS[header["space"]])
    size = (image.header.columns, image.header.rows, 1)
    reference, reference_size = _reference(header)
    if reference is None or reference_size != size:
        source = read_source(image.path) or Dataset()
        stated, by_itk = _spacings(source, image)
        own = tuple(np.linalg.norm(steps[:2], axis=1))
        is_whole = sizes == size and reference is None
        if is_whole or any(np.allclose(own, one, rtol=1e-4) for one in (*stated, (1, 1))):
            by_itk = own
        if not by_itk:
            raise UserError("its pixels have another size than the image's")
        described, reference = reference, _pixels_to_lps(source, by_itk)
        if described is not None:  # a finer grid is still as large as the image
            ends = np.array([[0, 0, 0], [*reference_size[:2], 0]])
            covered = np.ptp(_apply(np.linalg.inv(reference) @ described, ends), axis=0)
            if reference_size[2] > 1 or np.abs(covered[:2] - size[:2]).max() > 1:
                raise UserError("it was drawn on an image of another size, or on a stack of them")
    matrix = np.linalg.inv(reference) @ grid
    corners = _apply(matrix, np.array([[0, 0, 0], [*sizes[:2], 0]]))
    on_image(corners[:, 2])
    if corners[:, :2].min() < -1 or (corners[:, :2] > np.add(size[:2], 1)).any():
        raise UserError("it reaches beyond the image, so it was drawn on another, or moved")
    return matrix[:2, [0, 1, 3]]


def on_image(distances: ArrayLike) -> None:
    if np.abs(distances).max() > 0.75:  # of a slice that is 1 thick
        raise UserError(
            "it lies off the image's plane; load one mammogram at a time, untransformed"
        )


def _reference(header: dict[str, Any]) -> tuple[NDArray | None, tuple[int, ...]]:
    """The grid that Slicer recorded for the source volume: a matrix to RAS, and an extent."""
    if not (found := _REFERENCE.search(header.get("Segmentation_ConversionParameters", ""))):
        return None, ()
    values = np.array(found[1].rstrip(";").split(";"), float)
    matrix, extent = values[:12].reshape(3, 4) * TO_LPS["RAS"][:, None], values[16:].reshape(3, 2)
    origin = matrix[:, 3] + matrix[:, :3] @ extent[:, 0]
    return _from_corners(matrix[:, :3], origin), tuple(np.diff(extent).ravel().astype(int) + 1)


def _spacings(source: Dataset, image: CohortImage) -> tuple[list[Spacing], Spacing | None]:
    """All that the image states, and the one that ITK reads."""
    if not image.header.is_dicom:
        down, across = image.header.spacing or (1.0, 1.0)
        return [], (across, down)
    stated = {
        keyword: (mm[1], mm[0])
        for keyword in _SPACINGS
        if len(mm := numbers(source, keyword)) == 2 and min(mm) > 0
    }
    is_capture = "Secondary Capture" in getattr(source.get("SOPClassUID"), "name", "")
    read = [
        stated[one] for one in (_SPACINGS[1:] if is_capture else _SPACINGS[:1]) if one in stated
    ]
    return list(stated.values()), read[0] if read else None


def _pixels_to_lps(source: Dataset, spacing: tuple[float, ...]) -> NDArray:
    """Mammograms seldom have a position or an orientation, but ITK heeds them."""
    across, down = np.reshape(
        numbers(source, "ImageOrientationPatient") or [1, 0, 0, 0, 1, 0], (2, 3)
    )
    steps = np.c_[across * spacing[0], down * spacing[1], np.cross(across, down)]
    return _from_corners(steps, np.array(numbers(source, "ImagePositionPatient") or [0, 0, 0]))


def _from_corners(steps: NDArray, first_centre: NDArray) -> NDArray:
    """The 4 x 4 matrix for pixels that are measured from the first one's corner."""
    return np.vstack([np.c_[steps, first_centre - steps[:, :2].sum(axis=1) / 2], [0, 0, 0, 1]])


def _apply(matrix: NDArray, points: NDArray) -> NDArray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]
