"""Pools the shipped detector's training and validation images. docs/results.md has the commands.

python -m recipes.detector_cohort CBIS MIAS COHORT [--mcbd MCBD --marks DETECTIONS.csv]
"""

import argparse
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from recipes.agreeing_marks import label_by_agreement
from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.records import CohortImage
from shared_ops.cohort.tables import write_table

MIAS_SPLITS = ("test", "train", "val", "test", "train")  # of every five women, in their order
# How often an epoch shows an image. Beside CBIS-DDSM's, the others would hardly count.
COPIES = {"cbis-ddsm": 1, "mini-mias": 3, "mcbd": 1}


def with_mias_splits(images: Sequence[CohortImage]) -> list[CohortImage]:
    patients = sorted({image.patient_id for image in images})
    splits = {patient: MIAS_SPLITS[at % len(MIAS_SPLITS)] for at, patient in enumerate(patients)}
    return [replace(image, split=splits[image.patient_id]) for image in images]


def without_calcifications(images: Sequence[CohortImage]) -> Iterator[CohortImage]:
    """Normal films, and those with other lesions. The canvas is too coarse for calcifications."""
    for image in images:
        kinds = {lesion.kind for lesion in image.lesions}
        if image.label == "normal" or (kinds and "calcification" not in kinds):
            yield image


def write_cohort(sites: dict[str, list[CohortImage]], folder: Path) -> None:
    rows, lesions = [], []
    for site, images in sites.items():
        (folder / site).mkdir(parents=True)
        for image in (one for one in images if one.split != "test"):
            for copy in range(COPIES[site] if image.split == "train" else 1):
                name = f"{site}/{copy}-{image.path.name}"
                shutil.copyfile(image.path, folder / name)
                cells = image.patient_id, image.side, image.view, image.label, image.split
                rows.append((name, *cells, "yes", site))
                by_model = "yes" if site == "mcbd" else "no"
                lesions += [(name, lesion.kind, *lesion.box, by_model) for lesion in image.lesions]
    columns = ["image", "patient_id", "side", "view", "label", "split", "annotated", "site"]
    write_table(pd.DataFrame(rows, columns=columns), folder / "manifest.csv")
    columns = ["image", "kind", "x_min", "y_min", "x_max", "y_max", "model_labelled"]
    write_table(pd.DataFrame(lesions, columns=columns), folder / "lesions.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("cbis", "mias", "cohort", "--mcbd", "--marks"):
        parser.add_argument(name, type=Path)
    given = parser.parse_args()
    mias = with_mias_splits(load_cohort(given.mias, strict=True).images)
    sites = {
        "cbis-ddsm": list(load_cohort(given.cbis, strict=True).images),
        "mini-mias": list(without_calcifications(mias)),
    }
    if given.mcbd:
        images = load_cohort(given.mcbd, strict=True).images
        sites["mcbd"] = list(label_by_agreement(images, pd.read_csv(given.marks)))
    write_cohort(sites, given.cohort)
    splits = sorted({(image.patient_id, image.split) for image in mias})
    table = pd.DataFrame(splits, columns=["patient_id", "split"])
    write_table(table, given.cohort / "mias_splits.csv")


if __name__ == "__main__":
    main()
