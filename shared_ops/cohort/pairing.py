"""Pairing the CC and MLO views of each breast."""

from collections import defaultdict
from collections.abc import Iterable

from shared_ops.cohort.records import Breast, CohortImage, Skipped
from shared_ops.errors import UserError

PAIRED_VIEWS = ("CC", "MLO")


def pair_views(
    images: Iterable[CohortImage], *, strict: bool
) -> tuple[list[Breast], list[Skipped]]:
    """Group images by patient, study and side; views other than CC and MLO are skipped.

    An image whose patient, side or view is unknown makes a Breast of its own. Views with
    different labels are a UserError if `strict`; otherwise the breast's label is unknown.
    """
    groups: defaultdict[object, list[CohortImage]] = defaultdict(list)
    skipped = []
    for number, image in enumerate(images):
        if image.view and image.view not in PAIRED_VIEWS:
            reason = f"the {image.view} view: the classifier reads only CC and MLO"
            skipped.append(Skipped(image.image, reason))
        elif image.patient_id and image.side and image.view:
            groups[image.patient_id, image.study_id, image.side].append(image)
        else:
            groups[number].append(image)

    breasts, conflicts = [], []
    for group in groups.values():
        first = group[0]
        labels = {image.label for image in group} - {""}
        if len(labels) > 1:
            listed = ", ".join(f"{image.image} is {image.label}" for image in group if image.label)
            conflicts.append(f"patient {first.patient_id}, side {first.side}: {listed}")
        views = {
            view: _best_first(image for image in group if image.view == view)
            for view in sorted({image.view for image in group})
        }
        label = labels.pop() if len(labels) == 1 else ""
        breasts.append(Breast(first.patient_id, first.study_id, first.side, label, views))
    if strict and conflicts:
        raise UserError(
            "Views of one breast have different labels. Give them all the breast's worst finding, "
            "or give separate studies their own study_id:\n  " + "\n  ".join(conflicts)
        )
    return breasts, skipped


def _best_first(repeats: Iterable[CohortImage]) -> tuple[CohortImage, ...]:
    """Whole, original and conventional first; then implant-displaced, the latest, and by name."""

    def merit(image: CohortImage) -> tuple[bool, bool, bool, bool, str]:
        header = image.header
        standard = not header.partial, not header.secondary, not header.synthetic
        return *standard, header.implant_displaced, header.acquired or ""

    return tuple(sorted(sorted(repeats, key=lambda image: image.image), key=merit, reverse=True))
