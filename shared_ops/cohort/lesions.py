"""Giving a cohort's images the lesions that lesions.csv lists."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from shared_ops.cohort.cells import composed, is_empty, parse_word
from shared_ops.cohort.coordinates import decimal_marks, parse_coordinate, parse_outline
from shared_ops.cohort.outlines import from_box, from_mask, from_parts, separate
from shared_ops.cohort.paths import Locator, missing
from shared_ops.cohort.records import Cohort, CohortImage, Lesion
from shared_ops.cohort.tables import name_key, numbered_rows, read_table, row_problem
from shared_ops.errors import UserError
from shared_ops.reading import read_mask

BOX = ("x_min", "y_min", "x_max", "y_max")
BETWEEN_PARTS = " / "  # of an outline
_PLACES = (*BOX, "outline", "mask")
_OPTIONAL = ("kind", *_PLACES, "one_lesion", "model_labelled")
_UID_HEADINGS = ("sop_instance_uid", "instance_uid")
_ALIASES = {"image_path": "image", "mask_path": "mask"} | dict.fromkeys(_UID_HEADINGS, "image")
_SCORES = ("score", "probability", "confidence")
_FRACTION = re.compile(r"0?[.,]\d")
_GIVE = f"Give a box ({', '.join(BOX)}), an outline or a mask"


def add_lesions(cohort: Cohort, path: Path) -> tuple[Cohort, list[str]]:
    """An image with a bad row becomes `annotated` "no": not all its lesions are known."""
    table = read_table(path, ("image",), _OPTIONAL, aliases=_ALIASES)
    _refuse_marks(table, path)
    sides = [name for name in BOX if name in table]
    if len(table) and len(sides) < len(BOX) and (sides or not {"outline", "mask"} & set(table)):
        raise UserError(f"{path} has the columns {', '.join(table.columns)}. {_GIVE}.")
    marks = decimal_marks(table[sides].to_numpy().flat)
    locate = Locator(path.parent)
    listed = set(cohort.paths.values())
    headers = {image.path: image.header for image in cohort.images}
    instances = _by_instance_uid(cohort.images)
    uid_columns = [name for name in table if name_key(name) in map(name_key, _UID_HEADINGS)]
    lesions: defaultdict[Path, list[Lesion]] = defaultdict(list)
    problems, incomplete = [], set()
    rows = numbered_rows(table)
    for row, cells in tqdm(rows, "Reading lesions", unit="lesion", delay=2, disable=None):
        name = next(filter(None, (cells[column] for column in ("image", *uid_columns))), "")
        files = [file] if (file := locate(name)) in listed else instances.get(name, [])
        try:
            if not files:
                raise UserError(
                    f"no such image in {cohort.source.name}. Spell it as it is there, or give its "
                    "SOP Instance UID"
                )
            if files[1:]:
                raise UserError(f"{len(files)} images have this SOP Instance UID. Give the path")
            if header := headers.get(files[0]):  # else the image's own row is at fault
                by_model = parse_word("model_labelled", cells.get("model_labelled", "")) == "yes"
                others = {key: cells[key] for key in cells if key not in ("image", *_OPTIONAL)}
                lesions[files[0]] += [
                    replace(lesion, model_labelled=by_model, columns=others)
                    for lesion in _lesions(cells, (header.rows, header.columns), marks, locate)
                ]
        except UserError as error:
            problems.append(row_problem(path, row, name, str(error)))
            incomplete.update(files)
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


def _by_instance_uid(images: Iterable[CohortImage]) -> dict[str, list[Path]]:
    files = defaultdict(list)
    for image in images:
        if image.header.instance_uid:
            files[image.header.instance_uid].append(image.path)
    return files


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
        parts = given["outline"].split(BETWEEN_PARTS)
        lesion = from_parts(kind, [parse_outline(part) for part in parts], shape)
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
    return [lesion] if is_one or "outline" in given else separate(lesion, shape)


def _overlap(one: Lesion, other: Lesion) -> bool:
    return all(one.box[at] < other.box[at + 2] and other.box[at] < one.box[at + 2] for at in (0, 1))
