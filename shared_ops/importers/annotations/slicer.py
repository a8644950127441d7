"""3D Slicer's markups (.mrk.json) and segmentations (.seg.nrrd).

Both are in millimetres and name no image, so a file's own name must.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import nrrd
import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.outlines import trace
from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UserError
from shared_ops.importers.annotations.drawings import (
    Drawing,
    Shape,
    as_points,
    encloses,
    polygon,
)
from shared_ops.importers.annotations.kinds import choose_kind, is_telling
from shared_ops.importers.annotations.matching import ImageIndex, shortened
from shared_ops.importers.annotations.slicer_space import (
    TO_LPS,
    grid_to_pixels,
    on_image,
    points_to_pixels,
)
from shared_ops.reading import MAX_PIXELS

Json = dict[str, Any]
Find = Callable[[], CohortImage]

_SUFFIX = re.compile(r"(\.mrk|\.seg)?\.(json|nrrd)$", re.I)
_WORD = re.compile(r"[^\W\d_]+")
_MM = {"mm": 1.0, "um": 0.001}
_MOST_LAYERS = 8  # of the largest image


def image_of(path: Path, root: Path, images: ImageIndex) -> CohortImage:
    """The image that the file is named after, or else its folder."""
    folders = path.parent.relative_to(root).parts
    names = ["/".join([*folders, name]) for name in shortened(_SUFFIX.sub("", path.name))]
    if folders:
        return images.by_name([*names, "/".join(folders)], root.parts)
    return images.by_name([*names, root.name], root.parts)


def read_markups(content: Json, path: Path, find: Find) -> Iterator[Drawing]:
    # Slicer keeps a markup's name as that of its file, and in the labels of its points.
    words_of_image = set()
    with suppress(UserError):
        words_of_image = set(_WORD.findall(str(find().path).lower()))
    for number, markup in enumerate(content["markups"], 1):
        points = [
            point
            for point in markup.get("controlPoints", ())
            if point.get("positionStatus", "defined") == "defined"
        ]
        labels = [point.get("label", "") for point in points[:1]]
        names = [
            " ".join(word for word in _WORD.findall(name.lower()) if word not in words_of_image)
            for name in (markup.get("name", ""), *labels, _SUFFIX.sub("", path.name))
        ]
        kinds = filter(is_telling, names)
        drawing = Drawing(f"markup {number} {markup['type']}", choose_kind(*kinds))
        yield drawing.placed(find, partial(_markup_shape, markup, points))


def _markup_shape(markup: Json, controls: list[Json], image: CohortImage) -> Shape | None:
    units = markup.get("coordinateUnits", "mm")
    to_lps = TO_LPS[markup.get("coordinateSystem", "LPS")]
    to_lps = to_lps * _MM[units if isinstance(units, str) else units[0]]
    form = markup["type"]
    if form == "ROI" and any(markup["size"]):
        centre = markup.get("center") or controls[0]["position"]
        axes = np.reshape(markup.get("orientation", np.eye(3)), (3, 3)) * markup["size"] / 2
        corners = as_points(centre + np.array(list(product((-1, 1), repeat=3))) @ axes.T, 3)
        placed = points_to_pixels(corners * to_lps, image)
        on_image(np.clip(0, placed[:, 2].min(), placed[:, 2].max()))
        return polygon(cv2.convexHull(placed[:, :2].astype(np.float32))[:, 0].astype(float))
    if not controls:
        return None
    placed = points_to_pixels(as_points([one["position"] for one in controls], 3) * to_lps, image)
    on_image(placed[:, 2])
    points = placed[:, :2]
    if form in ("ClosedCurve", "Curve") and encloses(points, form == "ClosedCurve"):
        return Shape("outline", [points])
    return Shape("point" if form == "Fiducial" else "line", [points])


def read_segmentation(path: Path, find: Find) -> Iterator[Drawing]:
    with path.open("rb") as stream:
        header = nrrd.read_header(stream)
    numbers = sorted(int(key[7:-5]) for key in header if re.fullmatch(r"Segment\d+_Name", key))
    if not numbers:
        if path.name.lower().endswith(".seg.nrrd") and "encoding" not in header:
            raise EOFError("the header is cut short")
        raise UserError("it has no segments; save it from 3D Slicer as .seg.nrrd")
    layers = cache(partial(_layers, path, header))
    is_layered = any(f"Segment{number}_Layer" in header for number in numbers)
    for number in numbers:
        name = header[f"Segment{number}_Name"]
        # The third part of a terminology entry is the type, as scheme^code^meaning.
        coded = re.search(
            r"TerminologyEntry:[^~]*~[^~]*~[^~]*\^([^~^]*)", header.get(f"Segment{number}_Tags", "")
        )
        # Before Slicer 4.11 each segment had a layer to itself, and no value.
        layer = int(header.get(f"Segment{number}_Layer", 0 if is_layered else number))
        value = header.get(f"Segment{number}_LabelValue")
        drawing = Drawing(f"segment {number} {name}", choose_kind(name, coded and coded[1]))
        yield drawing.placed(find, partial(_segment_shape, header, layers, layer, value))


def _layers(path: Path, header: Json) -> NDArray:
    """Layers x the grid's three axes."""
    if np.prod(header["sizes"], dtype=float) > _MOST_LAYERS * MAX_PIXELS:
        raise UserError("it is far larger than a mammogram")
    if {"data file", "datafile"} & header.keys():
        raise UserError("its pixels are in another file; save it from 3D Slicer as .seg.nrrd")
    try:
        voxels, _ = nrrd.read(str(path))
    except Exception as error:  # each decompressor has its own
        raise ValueError(error) from error
    listed = np.flatnonzero(np.isnan(header["space directions"]).any(axis=1))
    return np.moveaxis(voxels, listed[0], 0) if len(listed) else voxels[None]


def _segment_shape(
    header: Json, layers: Callable[[], NDArray], layer: int, value: str | None, image: CohortImage
) -> Shape:
    voxels = layers()[layer if len(layers()) > 1 else 0]
    if voxels.ndim != 3 or voxels.shape[2] != 1:
        raise UserError("it was drawn on a stack of images; load one mammogram at a time")
    mask = voxels[:, :, 0].T
    if not (parts := trace(mask != 0 if value is None else mask == int(value))):
        return Shape("outline", [])
    to_pixels = grid_to_pixels(header, voxels.shape, image)
    return Shape("outline", [part @ to_pixels[:, :2].T + to_pixels[:, 2] for part in parts])
