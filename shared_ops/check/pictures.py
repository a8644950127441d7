"""What decoding each image shows."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from shared_ops.check.findings import Finding
from shared_ops.cohort.records import CohortImage
from shared_ops.errors import UnusableImage
from shared_ops.geometry.digest import digest_keys, picture_digest
from shared_ops.geometry.judgement import read_breast
from shared_ops.geometry.placement import Shape
from shared_ops.outputs.contact_sheet import Picture, captioned, draw_canvas
from shared_ops.parallel import map_ahead

TILES = 96
SUSPICIOUS_TILES = 72  # the rest show what is usual

# What an image may be suspected of, the gravest first: its caption, and its heading in the text.
SUSPICIONS = {
    "lesion off the breast": "A lesion's centre is off the breast. Is y counted from the top?",
    "put right": "The picture was put right, as training and prediction will",
    "header disagrees": "The manifest, which is used, disagrees with the DICOM header",
    "normal with a lesion": "The label is normal, yet a lesion is listed",
}


class Inspection(NamedTuple):
    image: CohortImage
    digest: str
    aspect: float  # the upright breast's width over its height
    suspicions: dict[str, str]  # key of SUSPICIONS -> particulars


def inspect_all(
    images: Sequence[CohortImage], canvas: Shape, seed: int
) -> tuple[list[Inspection], dict[str, Picture], list[Finding]]:
    """Decode each image once, holding on to no more tiles than the contact sheet can show."""
    seen, unusable, shuffle = [], [], random.Random(seed)
    suspicious: list[tuple[int, float, str, Picture]] = []
    usual: list[tuple[int, float, str, Picture]] = []
    results = map_ahead(partial(_inspect, canvas=canvas), images)
    for result in tqdm(results, "Decoding", len(images), unit="image", delay=2, disable=None):
        if isinstance(result, Finding):
            unusable.append(result)
            continue
        inspection, tile = result
        seen.append(inspection)
        gravity = min(map(list(SUSPICIONS).index, inspection.suspicions), default=0)
        kept = suspicious if inspection.suspicions else usual
        kept.append((gravity, shuffle.random(), inspection.image.image, tile))
        kept.sort(key=lambda entry: entry[:2])
        del kept[TILES:]
    shown = suspicious[: max(SUSPICIOUS_TILES, TILES - len(usual))] + usual
    return seen, {name: tile for _, _, name, tile in shown[:TILES]}, unusable


def check_copies(seen: Sequence[Inspection]) -> Iterator[Finding]:
    firsts: dict[str, str] = {}  # a key of a digest -> the first image that has it
    pictures = defaultdict(list)
    for one in seen:
        keys = digest_keys(one.digest)
        first = next((firsts[key] for key in keys if key in firsts), one.image.image)
        firsts |= dict.fromkeys(keys, first)
        pictures[first].append(one.image)
    for copies in pictures.values():
        where = " = ".join(f"{image.image} ({image.split or 'no split'})" for image in copies)
        if len({image.split for image in copies} - {""}) > 1:
            yield Finding(True, "The same picture is in two splits. Remove a copy", where)
        elif len(copies) > 1:
            yield Finding(False, "The same picture is in several files", where)


def list_suspicions(seen: Sequence[Inspection]) -> Iterator[Finding]:
    for name, problem in SUSPICIONS.items():
        for one in seen:
            if name in one.suspicions:
                yield Finding(False, problem, f"{one.image.image}: {one.suspicions[name]}")


def _inspect(image: CohortImage, canvas: Shape) -> tuple[Inspection, Picture] | Finding:
    try:
        judged = read_breast(image.path, listed=image.header)
    except UnusableImage as error:
        return Finding(True, "Files that cannot be used", f"{image.image}: {error.reason}")
    centres = np.reshape([lesion.box for lesion in image.lesions], (-1, 2, 2)).mean(axis=1)
    stated = [(image.side, image.header.side), (image.view, image.header.view)]

    found = {}
    if len(astray := centres[~judged.breast.contains(centres)]):
        found["lesion off the breast"] = "; ".join(f"x {x:.0f}, y {y:.0f}" for x, y in astray)
    if judged.corrections:
        found["put right"] = str(judged.corrections)
    if clashes := [f"{cell}, not {tag}" for cell, tag in stated if tag and cell != tag]:
        found["header disagrees"] = f"the manifest says {' and '.join(clashes)}"
    if image.label == "normal" and image.lesions:
        found["normal with a lesion"] = ", ".join(one.kind or "lesion" for one in image.lesions)

    details = " ".join(filter(None, [image.side, image.view, image.label, image.split]))
    picture = draw_canvas(judged, image.lesions, canvas)
    tile = captioned(picture, image.image, details, next(iter(found), ""))
    left, top, right, bottom = judged.breast.box
    aspect = ((right - left) / (bottom - top)) ** (-1 if judged.on_its_side else 1)
    return Inspection(image, picture_digest(judged), aspect, found), tile
