"""Reads, splits and decodes a cohort before training, and describes it for run.json."""

import hashlib
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.records import SPLITS, CohortImage, Skipped
from shared_ops.cohort.selection import column_value
from shared_ops.cohort.splits import draw_splits, with_listed_splits
from shared_ops.errors import UnusableImage, refuse_files
from shared_ops.parallel import map_ahead
from shared_ops.transforms.cache import CanvasSource
from shared_ops.workflow.devices import decoding_threads, gather, rank, world_size
from shared_ops.workflow.engine import progress_bar
from shared_ops.workflow.leaks import (
    LeakGuard,
    check_pictures_apart,
    with_stored_splits,
)
from shared_ops.workflow.run_folder import SEEN, Row, read_rows, read_splits
from shared_ops.workflow.settings import TrainSettings

logger = logging.getLogger(__name__)

SCANNER_FIELDS = ("vendor", "model", "software")


@dataclass(frozen=True)
class TrainingData:
    images: Sequence[CohortImage]
    label_rule: str
    inherited: Sequence[Row]  # what the parent run saw

    def split(self, name: str) -> list[CohortImage]:
        return [image for image in self.images if image.split == name]


def read_training_data(settings: TrainSettings, source: CanvasSource) -> TrainingData:
    cohort = load_cohort(settings.require("dataset_dir"), strict=True)
    images, inherited = with_listed_splits(cohort.images, settings.splits), []
    if settings.init_from is not None:
        inherited = read_rows(settings.init_from / SEEN)
        images = with_stored_splits(images, read_splits(settings.init_from), source)
    images = list(draw_splits(images, seed=settings.seed, by=settings.split_by))
    patients = Counter(split for _, split in {(one.patient_id, one.split) for one in images})
    logger.info("Patients: %s.", ", ".join(f"{patients[name]} {name}" for name in SPLITS))
    return TrainingData(images, cohort.label_rule, inherited)


def decode_all(data: TrainingData, source: CanvasSource, settings: TrainSettings) -> list[Row]:
    """Fill the cache, refuse every unreadable file at once, and refuse leaks between splits."""

    def digest(image: CohortImage) -> str | Skipped:
        try:
            return source(image.path).digest
        except UnusableImage as error:
            return Skipped(image.image, error.reason)

    own, found = data.images[rank() :: world_size()], {}
    with progress_bar(len(own), "reading", "image") as bar:
        outcomes = map_ahead(digest, own, decoding_threads(settings.workers or None))
        for image, outcome in zip(own, outcomes, strict=True):
            found[image.image] = outcome
            bar.update()
    found = dict(chain.from_iterable(part.items() for part in gather(found)))
    refuse_files(one for one in found.values() if isinstance(one, Skipped))

    rows = [Row(one.image, one.patient_id, one.split, str(found[one.image])) for one in data.images]
    check_pictures_apart(rows)
    guard = LeakGuard(
        (row for row in data.inherited if row.split == "train"),
        "That model is init_from, so such cases cannot validate this one: give them split train.",
        other_site=settings.other_site,
    )
    guard.check_patients(data.split("val"))
    guard.check_pictures(data.split("val"), (row.digest for row in rows if row.split == "val"))
    return rows


def data_digests(images: Sequence[CohortImage], rows: Sequence[Row]) -> dict[str, str]:
    """A digest for each aspect of a cohort, so that a change can be named. None holds a path."""
    aspects: Mapping[str, Callable[[CohortImage], object]] = {
        "patients, studies, sides or views": lambda i: (i.patient_id, i.study_id, i.side, i.view),
        "labels": lambda image: image.label,
        "splits": lambda image: image.split,
        "lesions": lambda image: (
            image.annotated,
            [[line.tobytes() for line in lesion.outlines] for lesion in image.lesions],
        ),
    }
    digests = {name: _digest(map(aspect, images)) for name, aspect in aspects.items()}
    return {"images": f"{len(rows)}", "pictures": _digest(row.digest for row in rows), **digests}


def describe(images: Sequence[CohortImage]) -> str:
    labels = Counter(image.label or "unlabelled" for image in images)
    lesions = sum(len(image.lesions) for image in images)
    return (
        f"{len(images):,} images of {len({image.patient_id for image in images}):,} patients "
        f"({', '.join(f'{count:,} {label}' for label, count in sorted(labels.items()))})"
        + (f" with {lesions:,} marked lesions" if lesions else "")
    )


def scanners(
    images: Sequence[CohortImage], *known: Mapping[str, Sequence[str]]
) -> dict[str, list[str]]:
    """The vendors, models and software versions of the images, and those `known` already."""
    return {
        name: sorted(
            {column_value(image, name) for image in images}.union(
                *(one.get(name, ()) for one in known)
            )
            - {""}
        )
        for name in SCANNER_FIELDS
    }


def _digest(values: Iterable[object]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(repr(value).encode())
    return digest.hexdigest()[:16]
