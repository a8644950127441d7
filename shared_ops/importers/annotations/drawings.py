"""What every format's reader gives: each annotation, placed on its image or with the reason."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import cv2
import numpy as np

from shared_ops.cohort.outlines import CIRCLE, Points, from_box, from_parts, separate
from shared_ops.cohort.records import CohortImage, Lesion
from shared_ops.errors import UserError
from shared_ops.importers.annotations.kinds import (
    is_breast,
    is_calcification,
    is_no_lesion,
    is_of_model,
    may_be_a_place,
    names_a_lesion,
)
from shared_ops.outputs.coco import ACCEPTED

# What a field that is absent, or of another type than its format says, makes a reader raise.
MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, cv2.error)
UNREVIEWED = "a model's mark that no reader has accepted"
_CLOSED_WITHIN = 0.1  # the gap between a freehand line's ends, as a share of its length
_LARGEST_LESION, _LARGEST_UNNAMED, _SMALLEST_BREAST = 0.5, 0.15, 0.05  # shares of the image


@dataclass(frozen=True)
class Shape:
    """In stored pixels. A box has two corners, and only an outline has several parts."""

    form: Literal["box", "outline", "point", "line"]
    parts: Sequence[Points]


@dataclass(frozen=True, eq=False)
class Drawing:
    name: str  # by which to find it in its file
    kind: str = ""
    drawn_by: str = ""
    model_labelled: bool = False
    unreviewed: bool = False
    may_be_resaved: bool = False  # by a viewer that saves all it has loaded as the reader's
    made: str = ""  # YYYYMMDDHHMMSS, where the file says
    file: Path = Path()
    reading: str = ""  # tells apart the readings of one image that a file holds
    image: CohortImage | None = None
    shape: Shape | None = None
    lesions: tuple[Lesion, ...] = ()
    reason: str = ""  # why it gives no lesion
    in_doubt: bool = False  # it may stand for a lesion, though it gives none
    is_blank: bool = False  # no annotation: the file lists the image without any

    def placed(
        self, find: Callable[[], CohortImage], draw: Callable[[CohortImage], Shape | None]
    ) -> Self:
        """With the image that `find` gives and the shape on it. Both refuse by UserError."""
        unreviewed = self.unreviewed or "unreviewed" in self.kind
        drawing = replace(
            self,
            kind="mass" if self.kind.startswith(ACCEPTED) else self.kind,
            unreviewed=unreviewed,
            model_labelled=self.model_labelled or unreviewed or is_of_model(self.kind),
        )
        try:
            drawing = replace(drawing, image=(image := find()))
            drawing = replace(drawing, shape=(shape := draw(image)))
            if shape is None or not shape.parts:
                drawing = replace(drawing, shape=None, reason="it is empty")
            else:
                drawing = replace(drawing, lesions=_lesions(drawing.kind, shape, image))
        except UserError as error:
            drawing = replace(drawing, reason=str(error), in_doubt=True)
        except MALFORMED as error:
            drawing = replace(drawing, reason=damaged(error), in_doubt=True)
        if unreviewed:
            return replace(drawing, lesions=(), reason=UNREVIEWED, in_doubt=False)
        if is_no_lesion(drawing.kind) or is_breast(drawing.kind):
            is_vague = may_be_a_place(drawing.kind) or not is_no_lesion(drawing.kind)
            in_doubt = is_vague and 0 < drawing.share < _SMALLEST_BREAST
            reason = "its name says that it is no lesion"
            return replace(drawing, lesions=(), reason=reason, in_doubt=in_doubt)
        if drawing.share > _LARGEST_UNNAMED and not names_a_lesion(drawing.kind):
            reason = "it is as large as a breast; if it is a lesion, name it as a mass or the like"
            return replace(drawing, lesions=(), reason=reason, in_doubt=True)
        return drawing

    def refused(self, find: Callable[[], CohortImage], reason: str) -> Self:
        """On its image, where it may stand for a lesion, but without a shape."""

        def refuse(_: CohortImage) -> None:
            raise UserError(reason)

        return self.placed(find, refuse)

    @property
    def share(self) -> float:
        """How much of the image its lesions cover."""
        return _share(self.lesions, self.image) if self.image else 0.0


def damaged(error: Exception) -> str:
    detail = " ".join(str(error).split())[:80]
    return f"damaged or incomplete ({type(error).__name__}: {detail!a}); export it again"


def as_points(numbers: Any, axes: int = 2) -> Points:
    points = np.array(numbers, float).reshape(-1, axes)
    if not len(points) or not (np.abs(points) < 1e7).all():
        raise UserError("its coordinates are missing, or are not numbers of pixels")
    return points


def polygon(points: Points) -> Shape:
    """An upright rectangle is a box, in whatever order its corners come."""
    low, high = points.min(axis=0), points.max(axis=0)
    is_high = np.abs(points - high) < 0.01
    at_corners = (is_high | (np.abs(points - low) < 0.01)).all()
    if at_corners and len(np.unique(is_high, axis=0)) == 4:
        return Shape("box", [np.stack([low, high])])
    return Shape("outline", [points])


def dicom_graphic(graphic_type: str, points: Points, *, is_closed: bool) -> Shape:
    """A graphic of a report (PS3.3 C.18.6.1.2) or a presentation state (C.10.5.1.2)."""
    if graphic_type == "CIRCLE":
        centre, edge = points
        return Shape("outline", [centre + np.linalg.norm(edge - centre) * CIRCLE])
    if graphic_type == "ELLIPSE":  # the ends of one axis, then those of the other
        axes = (points[[1, 3]] - points[[0, 2]]) / 2
        fine = np.linspace(0, 2 * np.pi, 128, endpoint=False)  # it may lie at any angle
        return Shape("outline", [points.mean(axis=0) + np.c_[np.cos(fine), np.sin(fine)] @ axes])
    if graphic_type in ("POINT", "MULTIPOINT"):
        return Shape("point", [points])
    return polygon(points) if encloses(points, is_closed) else Shape("line", [points])


def encloses(points: Points, is_closed: bool) -> bool:
    length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
    ends_meet = np.linalg.norm(points[-1] - points[0]) <= _CLOSED_WITHIN * length
    return len(np.unique(points, axis=0)) > 2 and bool(is_closed or ends_meet)


def _share(lesions: Sequence[Lesion], image: CohortImage) -> float:
    area = sum(cv2.contourArea(part) for lesion in lesions for part in lesion.outlines)
    return area / (image.header.rows * image.header.columns)


def _lesions(kind: str, shape: Shape, image: CohortImage) -> tuple[Lesion, ...]:
    size = image.header.rows, image.header.columns
    parts = shape.parts
    if shape.form == "point" and is_calcification(kind):
        parts = list(parts[0][:, None])
    elif shape.form in ("point", "line"):
        raise UserError(f"a {shape.form} does not say how large a lesion is; draw round it")
    whole = from_box(kind, parts[0], size) if shape.form == "box" else from_parts(kind, parts, size)
    if _share([whole], image) > _LARGEST_LESION:
        raise UserError("it covers most of the image, so it is no lesion")
    return tuple(separate(whole, size))
