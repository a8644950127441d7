"""What a run records of its cohort. None of it names a patient or a file."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence

from shared_ops.cohort.records import CohortImage
from shared_ops.cohort.selection import column_value

SCANNER_FIELDS = ("vendor", "model", "software")


def cohort_digests(images: Sequence[CohortImage], pictures: Sequence[str]) -> dict[str, str]:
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
    return {"images": f"{len(images)}", "pictures": _digest(pictures), **digests}


def describe(images: Sequence[CohortImage]) -> str:
    labels = Counter(image.label or "unlabelled" for image in images)
    lesions = sum(len(image.lesions) for image in images)
    by_model = sum(one.model_labelled for image in images for one in image.lesions)
    return (
        f"{len(images):,} images of {len({image.patient_id for image in images}):,} patients "
        f"({', '.join(f'{count:,} {label}' for label, count in sorted(labels.items()))})"
        + (f" with {lesions:,} marked lesions" if lesions else "")
        + (f", {by_model:,} of them model-labelled" if by_model else "")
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
