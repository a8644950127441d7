"""Eight cached, augmented training samples with their cell targets, on the paper's square."""

from math import radians
from pathlib import Path

import cv2
import numpy as np
import torch
from monai import transforms
from monai.data import PersistentDataset
from torch.nn.functional import avg_pool2d

from benchmarks.measuring import Way, Ways
from shared_ops.cohort.loading import load_cohort
from shared_ops.methods.cells import CELL_ROWS, POSITIVE_COVER
from shared_ops.phantoms import write_phantoms
from shared_ops.transforms.loading import Case, as_data
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.engines.batches import SeededBatches

SHAPE = (2294, 1914)  # as in CMMD


def cached(side: int, _: torch.device, folder: Path) -> Ways:
    manifest = write_phantoms(folder / "data", patients=2, shape=SHAPE, lesion_rate=1.0)
    images = load_cohort(manifest, strict=True).images
    values = {"preset": "paper", "canvas": (side, side), "cache_dir": folder / "ours"}
    config = Config.load("detector", "train", values)
    ours = config["train#dataset"]
    ours.data = as_data(Case(((image,),)) for image in images)

    # The stock pipeline caches the very same canvases, and their lesions as masks.
    items = []
    for number, item in enumerate(ours.data):
        sample = config["reader"](item)
        mask = np.zeros((side, side), np.uint8)
        outlines = [line.astype(np.int32) for lesion in sample["lesions"][0] for line in lesion]
        cv2.fillPoly(mask, outlines, (1,))
        items.append({key: folder / f"{key}{number}.npy" for key in ("image", "label")})
        np.save(items[-1]["image"], config["intensity"](sample)["image"].numpy())
        np.save(items[-1]["label"], mask[None])

    # Each sample is dropped at once, as in training.
    def stock(keys: list[str]) -> Way:
        steps = [
            transforms.Lambdad(keys, lambda path: np.load(path)),
            transforms.EnsureTyped(keys, track_meta=False),
            transforms.RandFlipd(keys, prob=0.5, spatial_axis=0),
            transforms.RandAffined(
                keys,
                prob=1,
                rotate_range=radians(config.settings.rotation),
                spatial_size=(side, side),
                cache_grid=True,
                padding_mode="zeros",
                mode=("bilinear", "nearest")[: len(keys)],
            ),
            transforms.Lambdad(
                "label",
                lambda mask: avg_pool2d(mask, side // CELL_ROWS) > POSITIVE_COVER,
                allow_missing_keys=True,
            ),
        ]
        data = [{key: str(item[key]) for key in keys} for item in items]
        dataset = PersistentDataset(data, transforms.Compose(steps), folder / "_".join(keys))
        return Way(lambda: [len(dataset[index]) for index in range(len(dataset))])

    seeded = SeededBatches(ours)
    return {
        "MONAI": stock(["image", "label"]),
        "MONAI, no target": stock(["image"]),
        "ours": Way(lambda: [len(seeded.sample(index, index)) for index in range(len(ours))]),
    }
