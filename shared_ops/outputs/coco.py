"""Flagged marks as COCO, with pictures to match, for a labelling tool to start from.

CVAT and Label Studio keep a box's category and the name of its picture, and little else. So the
category says that a model drew the box, and the name says which image it is on.
"""

import hashlib
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from shared_ops.cohort.records import CohortImage
from shared_ops.files import replacing, write_json
from shared_ops.outputs.results import Mark, Results
from shared_ops.parallel import map_ahead
from shared_ops.reading import read_mammogram
from shared_ops.reading.image import check_unchanged

FILE = "marks.coco.json"
PICTURES = "pictures"
UNREVIEWED = "unreviewed model-labelled mark"
ACCEPTED = "accepted model-labelled mass"
CATEGORIES = (UNREVIEWED, ACCEPTED, "mass", "calcification")


def write_coco(folder: Path, results: Results) -> list[Path]:
    """List every image that a detector analysed, with its flagged marks in stored pixels."""
    if not (cases := results.image_results):
        return []
    names = _picture_names(results)
    images, annotations = [], []
    for number, case in enumerate(cases, 1):
        images.append({"id": number, "file_name": names[case.image.image], **_image(case.image)})
        annotations += [{"image_id": number, **_box(mark)} for mark in case.marks if mark.flagged]
    model = results.model
    content = {
        "info": {
            "description": "Model-labelled and not reviewed. Research use only.",
            "contributor": f"mammo-bundles {model.name} {model.fingerprint}",
            "version": model.version,
        },
        "licenses": [],
        "categories": [
            {"id": number, "name": name, "supercategory": ""}
            for number, name in enumerate(CATEGORIES, 1)
        ],
        "images": images,
        "annotations": [{"id": number, **one} for number, one in enumerate(annotations, 1)],
    }
    write_json(folder / FILE, content)
    return [folder / FILE]


def write_pictures(folder: Path, results: Results) -> list[Path]:
    """Write the pictures that the COCO file names: 8-bit, and the size and way round as stored."""
    names = _picture_names(results)

    def write(image: CohortImage) -> Path:
        check_unchanged(image.path, image.header)
        levels = np.rint(255 * read_mammogram(image.path).pixels).astype(np.uint8)
        path = folder / PICTURES / names[image.image]
        with replacing(path) as partial:
            Image.fromarray(levels).save(partial, compress_level=3)
        return path

    return list(map_ahead(write, (case.image for case in results.image_results)))


def picture_name(image: str) -> str:
    """For an image without a UID of its own. Label Studio drops folders and odd characters."""
    words = "_".join(re.findall(r"[A-Za-z0-9]+", image))[-40:]
    return f"{words}_{hashlib.sha256(ascii(image).encode()).hexdigest()[:12]}.png"


def _picture_names(results: Results) -> dict[str, str]:
    uids = {name: image.header.instance_uid or "" for name, image in results.images.items()}
    uses = Counter(uids.values())
    return {
        name: f"{uid}.png"
        if uses[uid] == 1 and re.fullmatch(r"[0-9][0-9.]{0,63}", uid)
        else picture_name(name)
        for name, uid in uids.items()
    }


def _image(image: CohortImage) -> dict[str, Any]:
    header = image.header
    uid = {"sop_instance_uid": header.instance_uid} if header.instance_uid else {}
    return {"width": header.columns, "height": header.rows, "image": image.image, **uid}


def _box(mark: Mark) -> dict[str, Any]:
    left, top, right, bottom = map(float, mark.box)
    return {
        "category_id": 1 + CATEGORIES.index(UNREVIEWED),
        "bbox": [left, top, right - left, bottom - top],
        "area": (right - left) * (bottom - top),
        "segmentation": [],
        "iscrowd": 0,
        "score": float(mark.score),
        "attributes": {"model_labelled": True},
    }
