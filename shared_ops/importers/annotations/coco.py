"""COCO JSON as CVAT and Label Studio export it: boxes, polygons and run-length masks."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from shared_ops.cohort.outlines import Points, trace
from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UnusableImage, UserError
from shared_ops.importers.annotations.drawings import Drawing, Shape, as_points
from shared_ops.importers.annotations.kinds import choose_kind
from shared_ops.importers.annotations.matching import ImageIndex
from shared_ops.outputs.dicom.identity import MANUFACTURER
from shared_ops.reading import MAX_PIXELS, read_mammogram

Json = dict[str, Any]

_LABEL_STUDIO = "Label Studio"
_PREFIXES = r"(?<![^/\\]){}(?:[0-9a-f]{{8}}(?:-|__))+"  # of uploads, and of downloads
_DRAWN_BY = ("annotator", "drawn_by", "reader", "author", "created_by")
_CLEARLY = 0.1  # by how much better a turned picture must correlate with the image


def read(content: Json, path: Path, images: ImageIndex) -> Iterator[Drawing]:
    contributor = str((content.get("info") or {}).get("contributor") or "")
    is_ours = contributor.startswith(MANUFACTURER)
    author = "" if is_ours or contributor == _LABEL_STUDIO else contributor
    kinds = {str(one["id"]): one["name"] for one in content.get("categories") or ()}
    pictures = {str(picture["id"]): picture for picture in content["images"]}
    if len(pictures) < len(content["images"]):
        raise UserError("two of its images have one id, as when files were joined; give them apart")
    annotations = defaultdict(list)
    for number, annotation in enumerate(content["annotations"], 1):
        key = str(annotation.get("image_id"))
        annotations[key].append((annotation.get("id", number), annotation))
    for key in annotations.keys() - pictures.keys():
        for name, _ in annotations[key]:
            yield Drawing(f"id {name}", reason="its image_id is not among the file's images")
    for key, picture in pictures.items():
        find = cache(partial(_image_of, picture, contributor == _LABEL_STUDIO, images))
        scale = cache(partial(_scale, picture, None if is_ours else path.parent, find))
        shared = Drawing(f"on {picture.get('file_name')}", drawn_by=author, reading=key)
        if not annotations[key] and not is_ours:
            with suppress(UserError):
                yield replace(shared, image=find(), is_blank=True)
        for name, annotation in annotations[key]:
            fields = {**_attributes(annotation), **annotation}
            named = next(filter(None, map(fields.get, _DRAWN_BY)), author)
            category = str(annotation.get("category_id"))
            drawing = replace(
                shared,
                name=f"id {name} {shared.name}",
                kind=choose_kind(kinds.get(category)),
                drawn_by=str(named),
                model_labelled=_is_by_model(fields),
            )
            if kinds and category not in kinds:  # it may have been an unreviewed mark's
                yield drawing.refused(find, "its category_id is not among the file's categories")
            else:
                yield drawing.placed(find, partial(_shape, fields, picture, scale))


def _attributes(annotation: Json) -> Json:
    attributes = annotation.get("attributes")
    return attributes if isinstance(attributes, dict) else {}


def _is_by_model(fields: Json) -> bool:
    """Tools that score everything give what a person drew a 1."""
    return (
        fields.get("score") not in (None, "", 1)
        or str(fields.get("model_labelled")).lower() in ("true", "yes", "1")
        or fields.get("source") in ("auto", "semi-auto")
    )


def _image_of(picture: Json, by_label_studio: bool, images: ImageIndex) -> CohortImage:
    uid = picture.get("sop_instance_uid") or picture.get("SOPInstanceUID")
    if uid and not images.is_shared(uid):
        return images.by_uid(uid)
    name = str(picture.get("file_name"))
    # From another tool, eight digits are more likely a date or a patient.
    prefixes = _PREFIXES.format("" if by_label_studio else r"(?!\d{8})")
    return images.by_name([name, re.sub(prefixes, "", name)])


def _scale(picture: Json, folder: Path | None, find: Callable[[], CohortImage]) -> Points:
    """From the picture that was annotated to the image, which it must show whole and unturned."""
    image = find()
    if not (picture.get("width") and picture.get("height")):
        raise UserError("the file gives no width and height for its picture")
    size = as_points([picture["width"], picture["height"]])[0]
    scale = np.divide((image.header.columns, image.header.rows), size)
    if size.min() < 1 or np.ptp(scale) > (scale / size).sum():  # more than rounding explains
        raise UserError("its picture has another shape than the image: cropped, padded or turned")
    if folder and _is_turned(str(picture.get("file_name")), folder, image.path):
        raise UserError("its picture is the image mirrored or upside down")
    return scale


def _is_turned(name: str, folder: Path, image: Path) -> bool:
    """False if the picture is not where Label Studio and CVAT put those of an export."""
    places = [folder, folder / "images", *sorted(folder.parent.glob("images/*/")), folder.parent]
    try:
        picture = next((place / name for place in places if (place / name).is_file()), image)
        if picture == image:
            return False
        shown, stored = (
            cv2.resize(read_mammogram(path).pixels, (32, 32), interpolation=cv2.INTER_AREA)
            for path in (picture, image)
        )
    except (UnusableImage, OSError):
        return False
    ways = [shown, shown[:, ::-1], shown[::-1], shown[::-1, ::-1]]
    # Without the sign, since a converter may have left MONOCHROME1 negative.
    likeness = [abs(np.corrcoef(stored.ravel(), way.ravel()).item(1)) for way in ways]
    return bool(max(likeness) > likeness[0] + _CLEARLY)


def _shape(fields: Json, picture: Json, scale: Callable[[], Points], _: CohortImage) -> Shape:
    factor, drawn = scale(), fields.get("segmentation")
    if any(fields.get("keypoints") or ()) and not drawn:
        return Shape("line", [as_points(fields["keypoints"], 3)[:, :2] * factor])
    if isinstance(drawn, dict):
        if drawn["size"] != [picture["height"], picture["width"]]:
            raise UserError("its mask has another size than its picture")
        return Shape("outline", [part * factor for part in trace(_mask(drawn))])
    if drawn and any(drawn):
        parts = drawn if isinstance(drawn[0], list) else [drawn]
        return Shape("outline", [as_points(part) * factor for part in parts if part])
    corner, size = as_points(fields["bbox"])
    if angle := np.radians(float(fields.get("rotation") or 0)):  # CVAT's: clockwise
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        corners = (size / 2 * [[-1, -1], [1, -1], [1, 1], [-1, 1]]) @ turn
        return Shape("outline", [(corner + size / 2 + corners) * factor])
    if (corner + size <= 1).all():
        raise UserError("its coordinates are fractions of the picture, not pixels")
    return Shape("box", [np.stack([corner, corner + size]) * factor])


def _mask(encoded: Json) -> NDArray[np.bool_]:
    """Runs go down the columns, and begin with the background."""
    (rows, columns), counts = encoded["size"], encoded["counts"]
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    if rows * columns > MAX_PIXELS or sum(runs) != rows * columns:
        raise UserError("its run lengths do not add up to the size of a picture")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(columns, rows).T


def _unpacked(counts: str) -> list[int]:
    """Five bits and a flag for more to a character; from the fourth on, runs are differences."""
    runs: list[int] = []
    for number in re.findall(r"[P-o]{0,7}[0-O]", counts):
        run = sum((ord(letter) - 48 & 31) << 5 * at for at, letter in enumerate(number))
        if ord(number[-1]) - 48 & 16:
            run -= 1 << 5 * len(number)
        runs.append(run + (runs[-2] if len(runs) > 2 else 0))
    return runs
