"""What the tables alone show: splits, labels and pairs."""

from collections.abc import Iterator, Sequence

from shared_ops.check.findings import Finding, findings_in
from shared_ops.cohort.pairing import PAIRED_VIEWS, pair_views
from shared_ops.cohort.records import CANCERS, FEW_CANCERS, SPLITS, CohortImage
from shared_ops.cohort.selection import annotated_images, training_shortfall
from shared_ops.cohort.splits import draw_splits
from shared_ops.errors import UserError


def split(
    images: Sequence[CohortImage], seed: int, by: str
) -> tuple[tuple[CohortImage, ...], list[Finding]]:
    # Drawing stops at the first kind of fault, so images without a patient are tried apart.
    drawn: dict[CohortImage, CohortImage] = {}
    findings = []
    for known in (False, True):
        if part := [image for image in images if bool(image.patient_id) == known]:
            try:
                drawn |= dict(zip(part, draw_splits(part, seed=seed, by=by), strict=True))
            except UserError as error:
                findings += findings_in(error)
    return tuple(drawn.get(image, image) for image in images), findings


def check_labels(images: Sequence[CohortImage]) -> Iterator[Finding]:
    try:
        pair_views(images, strict=True)
    except UserError as error:
        yield from findings_in(error)
    annotated, left_out = annotated_images(images)
    has_lesions = any(image.lesions for image in annotated)
    if has_lesions:
        yield from (Finding(False, "The detector leaves out", ": ".join(one)) for one in left_out)
    if not any(image.label for image in images):
        if images and not has_lesions:
            yield Finding(True, "Nothing to learn from", "Give labels, or lesions.csv, or both.")
        return
    if lack := _classifier_lacks(images):
        yield Finding(not has_lesions, "The classifier cannot train", lack)
    for image in images:
        if not image.label:
            yield Finding(False, "No label", image.image)
    for split in SPLITS if any(image.split for image in images) else ():
        count = len({i.patient_id for i in images if i.split == split and i.label in CANCERS})
        if count < FEW_CANCERS:
            problem = f"Too few cancers to trust a result (under {FEW_CANCERS} patients)"
            yield Finding(False, problem, f"{split}: {count}")


def _classifier_lacks(images: Sequence[CohortImage]) -> str:
    training = [image for image in images if image.split in ("train", "")]
    pairs = [one for one in pair_views(training, strict=False)[0] if len(one.views) == 2]
    alone = training_shortfall((image.label for image in training), "binary", pairs=False)
    return alone or training_shortfall((one.label for one in pairs), "binary", pairs=True)


def check_pairs(images: Sequence[CohortImage]) -> Iterator[Finding]:
    breasts, other_views = pair_views(images, strict=False)
    for breast in breasts:
        best = [repeats[0].image for repeats in breast.views.values()]
        if not (breast.patient_id and breast.side) or "" in breast.views:
            yield Finding(False, "Unpaired: the patient, side or view is unknown", best[0])
        elif len(best) < len(PAIRED_VIEWS):
            yield Finding(False, "Unpaired: the breast's other view is missing", best[0])
        for first, *repeats in breast.views.values():
            for repeat in repeats:
                where = f"{repeat.image}: a repeat of {first.image}"
                yield Finding(False, "The classifier leaves out", where)
    yield from (Finding(False, "The classifier leaves out", ": ".join(one)) for one in other_views)
