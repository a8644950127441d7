"""Letting a breast's other view inform its marks."""

from collections.abc import Sequence
from dataclasses import replace

from shared_ops.cohort.pairing import pair_views
from shared_ops.cohort.records import CohortImage
from shared_ops.scoring.marks.scored import ScoredImage


def with_other_view(scored: Sequence[ScoredImage], share: float) -> list[ScoredImage]:
    """Move each image's logits by `share` of the way from its top mark to the other view's.

    A mass usually shows in both the CC and the MLO view, and overlapping tissue in only one. The
    order of an image's marks is kept, and an image with no other view stays as it is.
    """
    tops = {each.image: float(each.logits.max()) for each in scored if len(each.logits)}
    shifts: dict[CohortImage, float] = {}
    for breast in pair_views(tops, strict=False)[0]:
        if len(breast.views) == 2:
            first, second = breast.views.values()
            for own, other in ((first, second), (second, first)):
                shifts |= {image: share * (tops[other[0]] - tops[image]) for image in own}
    return [
        replace(each, logits=each.logits + shift, cells=each.cells + shift)
        if (shift := shifts.get(each.image))
        else each
        for each in scored
    ]
