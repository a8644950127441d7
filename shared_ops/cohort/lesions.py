"""Giving a cohort's images the lesions that lesions.csv lists."""

import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from shared_ops.cohort.cells import composed, is_empty, parse_word
from shared_ops.cohort.coordinates import decimal_marks, parse_coordinate, parse_outline
from shared_ops.cohort.outlines import from_box, from_mask, from_outline, separate
from shared_ops.cohort.paths import Locator, missing
from shared_ops.cohort.records import Cohort, Lesion
from shared_ops.cohort.tables import name_key, numbered_rows, read_table, row_problem
from shared_ops.errors import UserError
from shared_ops.reading import read_mask

BOX = ("x_min", "y_min", "x_max", "y_max")
_PLACES = (*BOX, "outline", "mask")
_ALIASES = {"image_path": "image", "mask_path": "mask"}
_SCORES = ("score", "probability", "confidence")
_FRACTION = re.compile(r"0?[.,]\d")
_GIVE = f"Give a box ({', '.join(BOX)}), an outline or a mask"


def add_lesions(cohort: Cohort, path: Path) -> tuple[Cohort, list[str]]:
    """An image with a bad row becomes `annotated` "no": not all its lesions are known."""
    table = read_table(path, ("image",), ("kind", *_PLACES, "one_lesion"), aliases=_ALIASES)
    _refuse_marks(table, path)
    sides = [name for name in BOX if name in table]
    if len(table) and len(sides) < len(BOX) and (sides or not {"outline", "mask"} & set(table)):
        raise UserError(f"{path} has the columns {', '.join(table.columns)}. {_GIVE}.")
    marks = decimal_marks(table[sides].to_numpy().flat)
    locate = Locator(path.parent)
    listed = set(cohort.paths.values())
    headers = {image.path: image.header for image in cohort.images}
    lesions: defaultdict[Path, list[Lesion]] = defaultdict(list)
    problems, incomplete = [], set()
    rows = numbered_rows(table)
    for row, cells in tqdm(rows, "Reading lesions", unit="lesion", delay=2, disable=None):
        file = locate(cells["image"])
        try:
            if file not in listed:
                raise UserError(f"no such image in {cohort.source.name}. Spell it as it is there")
            if header := headers.get(file):  # else the image's own row is at fault
                lesions[file] += _lesions(cells, (header.rows, header.columns), marks, locate)
        except UserError as error:
            problems.append(row_problem(path, row, cells["image"], str(error)))
            incomplete.add(file)
    images = tuple(
        replace(
            image,
            lesions=tuple(lesions[image.path]),
            annotated="no" if image.path in incomplete else image.annotated,
        )
        for image in cohort.images
    )
    masks = {locate(cell) for cell in table.get("mask", ()) if not is_empty(cell)}
    return replace(cohort, images=images, masks=frozenset(masks)), problems


def _refuse_marks(table: pd.DataFrame, path: Path) -> None:
    """A detector's table has the same columns for boxes, but lists every candidate."""
    for column, cells in table.items():
        key = name_key(str(column))
        if key == "flagged" or (key in _SCORES and any(map(_FRACTION.match, cells))):
            raise UserError(
                f"{path} has the column {column!r}, so it lists a model's marks, as detections.csv "
                "does, and not known lesions. Have a radiologist keep the true ones and add those "
                "that were missed; then delete the columns of scores and flags."
            )


def _lesions(
    cells: dict[str, str], shape: tuple[int, int], marks: set[str], locate: Locator
) -> list[Lesion]:
    kind = composed(cells.get("kind", ""))
    given = {name: cells[name] for name in _PLACES if not is_empty(cells.get(name, ""))}
    boxed = None
    if given.keys() & set(BOX):
        box = [parse_coordinate(name, cells[name], marks) for name in BOX]
        boxed = from_box(kind, np.reshape(box, (2, 2)), shape)

    if "outline" in given and "mask" in given:
        raise UserError("the row has both an outline and a mask. Keep one")
    if "outline" in given:
        lesion = from_outline(kind, parse_outline(given["outline"]), shape)
    elif "mask" in given:
        file = locate(given["mask"])
        if absent := missing(given["mask"], file):
            raise UserError(f"mask {given['mask']!r}: {absent}")
        lesion = from_mask(kind, read_mask(file), shape)
    elif boxed:
        return [boxed]
    else:
        raise UserError(
            f"the row does not say where the lesion is. {_GIVE}; an image without lesions has no "
            "row here, and `annotated` yes in the manifest"
        )
    if boxed and not _overlap(boxed, lesion):
        raise UserError("the box lies apart from the outline or mask. Give each lesion a row")
    is_one = parse_word("one_lesion", cells.get("one_lesion", "")) == "yes"
    return [lesion] if is_one else separate(lesion, shape)


def _overlap(one: Lesion, other: Lesion) -> bool:
    return all(one.box[at] < other.box[at + 2] and other.box[at] < one.box[at + 2] for at in (0, 1))
