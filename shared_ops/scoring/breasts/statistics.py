"""Calls on breasts or views held against their labels, whichever tool made them."""

from collections.abc import Sequence

import numpy as np

from shared_ops.cohort.selection import class_index
from shared_ops.metrics.calibration import probability_metrics
from shared_ops.metrics.classification import class_metrics, screening_metrics
from shared_ops.metrics.ranking import auroc, roc_metrics
from shared_ops.metrics.statistic import Ints, Statistic, combined, macro, noted, withheld
from shared_ops.scoring.breasts.scored import Calls

UNLABELLED = -1


def true_classes(labels: Sequence[str], classes: Sequence[str]) -> Ints:
    task = "binary" if len(classes) == 2 else "three_class"
    return np.array([class_index(each, task) if each else UNLABELLED for each in labels], np.intp)


def auroc_statistic(patient: Ints, truth: Ints, calls: Calls, classes: Sequence[str]) -> Statistic:
    """For three classes, the mean over each class against the rest."""
    lacking = f"needs breasts of each class: {', '.join(classes)}"
    if len(classes) == 2:
        return auroc(patient, truth > 0, calls.score, lacking)
    return macro(
        [
            auroc(patient, truth == i, score, lacking)
            for i, score in enumerate(calls.probabilities.T)
        ]
    )


def call_statistic(
    patient: Ints,
    truth: Ints,
    calls: Calls,
    classes: Sequence[str],
    specificities: Sequence[float],
    *,
    no_scores: str = "",
    no_flags: str = "",
    no_probabilities: str = "",
    probability_note: str = "",
) -> Statistic:
    """Each `no_` argument gives the reason when a table lacks that part."""
    cancer, binary = truth > 0, len(classes) == 2
    lacking = "needs breasts with and without cancer"
    ranked = roc_metrics(
        patient, cancer, calls.score, lacking, specificities, "auroc" if binary else "cancer_auroc"
    )
    if not binary:
        ranked = combined(auroc_statistic(patient, truth, calls, classes), ranked)
    calibration = probability_metrics(patient, cancer, calls.score, "no labelled breasts")
    return combined(
        withheld(class_metrics(patient, truth, calls.call, classes, "breasts"), no_flags),
        withheld(ranked, no_scores),
        withheld(noted(calibration, probability_note), no_scores or no_probabilities),
        withheld(screening_metrics(patient, cancer, calls.flagged, "breasts"), no_flags),
    )
