"""How well cancer can be told from the group that a case is in, such as its year or scanner."""

import numpy as np

from shared_ops.metrics.statistic import (
    Bools,
    Estimate,
    Floats,
    Ints,
    Statistic,
    count_patients,
    divide,
    totals,
)

FOLDS = 5


def group_auroc(name: str, patient: Ints, cancer: Bools, group: Ints, lacking: str) -> Statistic:
    """The AUROC of scoring each case by its group's share of cancers among other patients.

    Patients go into folds, and a fold is scored from the rest. Only cases of one fold are ranked
    against each other: across folds, holding a cancer out would lower its own group's score, and
    pull the AUROC below 0.5. The shares are learned anew in each resample.
    """
    groups = int(group.max(initial=0)) + 1
    cell = _folds(patient, cancer) * groups + group
    counters = [totals(patient[kind], cell[kind], FOLDS * groups) for kind in (cancer, ~cancer)]
    patients = min(count_patients(patient[cancer]), count_patients(patient[~cancer]))

    def statistic(weights: Floats) -> dict[str, Estimate]:
        cancers, others = (count(weights).reshape(FOLDS, groups, -1) for count in counters)
        risk = _risk(cancers.sum(axis=0) - cancers, others.sum(axis=0) - others)
        # Groups of equal risk are taken in both orders, which gives their pairs half a point.
        forwards = _pairs_in_order(risk, cancers, others)
        backwards = _pairs_in_order(risk[:, ::-1], cancers[:, ::-1], others[:, ::-1])
        pairs = (cancers.sum(axis=1) * others.sum(axis=1)).sum(axis=0)
        return {name: Estimate(divide(forwards + backwards, 2 * pairs), lacking, patients)}

    return statistic


def _folds(patient: Ints, cancer: Bools) -> Ints:
    """Each case's fold. Patients with cancer are dealt out evenly, and then the others."""
    with_cancer = np.bincount(patient, cancer) > 0
    shuffled = np.random.default_rng(0).permutation(len(with_cancer))
    return np.argsort(np.lexsort((shuffled, ~with_cancer)))[patient] % FOLDS


def _risk(cancers: Floats, others: Floats) -> Floats:
    """Cancers seen against those expected, with one more of each to steady a small group."""
    cases = cancers + others
    share = cancers.sum(axis=1, keepdims=True) / np.maximum(cases.sum(axis=1, keepdims=True), 1)
    return (cancers + 1) / (cases * share + 1)


def _pairs_in_order(risk: Floats, cancers: Floats, others: Floats) -> Floats:
    """Pairs of one fold whose cancer is in the later group; a pair within a group counts half."""
    order = np.argsort(risk, axis=1, kind="stable")
    cancers, others = (np.take_along_axis(each, order, axis=1) for each in (cancers, others))
    return (cancers * (np.cumsum(others, axis=1) - others / 2)).sum(axis=(0, 1))
