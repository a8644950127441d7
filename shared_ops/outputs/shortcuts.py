"""The AUROC that year, scanner and site reach with no pixels, which a network can reach too."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from shared_ops.cohort.records import CANCERS, CohortImage
from shared_ops.cohort.tables import name_key
from shared_ops.metrics.groups import group_auroc
from shared_ops.metrics.intervals import Metric, bootstrap
from shared_ops.metrics.statistic import Ints
from shared_ops.outputs.results import patient_of, study_of

PREFIX = "no_pixels/"
FACTORS = {"year": "year", "scanner": "scanner", "site": "site", "combined": "all three together"}
HIGH = 0.6  # from here on there is a warning, if the interval also leaves out 0.5

_DATES = ("year", "date", "study_date", "exam_date")
_MACHINES = ("scanner", "machine", "machine_id")
_SITES = ("site", "site_id", "hospital", "institution", "centre", "center")
_YEAR = re.compile(r"^(19|20)\d\d|\b(19|20)\d\d\b")
_key = cache(name_key)


def shortcut_metrics(
    images: Iterable[CohortImage], *, resamples: int = 2000, seed: int = 0
) -> dict[str, Metric]:
    """For labelled breasts, cancer against none. An unknown value is a group like any other."""
    breasts: dict[tuple[str, str], list[CohortImage]] = {}
    for image in images:
        if image.label:
            breasts.setdefault((study_of(image), image.side or image.image), []).append(image)
    cancer = np.array(
        [any(one.label in CANCERS for one in each) for each in breasts.values()], bool
    )
    patient = _numbered([patient_of(views[0]) for views in breasts.values()])
    circumstances = [_circumstances(views[0]) for views in breasts.values()]

    def measure(factor: str, values: Sequence[str]) -> Metric:
        lacking = "needs breasts with and without cancer"
        statistic = group_auroc(factor, patient, cancer, _numbered(values), lacking)
        what = "year, scanner or site" if factor == "combined" else factor
        if values and not any(value.strip() for value in values):
            return Metric(None, reason=f"no {what} is recorded")
        patients = int(patient.max(initial=0)) + 1
        metric = bootstrap(statistic, patients, resamples=resamples, seed=seed)[factor]
        if metric.value is not None and len(set(values)) == 1:
            return replace(metric, reason=f"no two breasts differ in {what}")
        return metric

    return {
        _name(factor): measure(factor, [each[factor] for each in circumstances])
        for factor in FACTORS
    }


def shortcut_line(metrics: Mapping[str, Metric]) -> str:
    """All the figures in one sentence."""
    figures = [
        f"{words} {_figure(metrics[_name(factor)])}"
        for factor, words in FACTORS.items()
        if _name(factor) in metrics
    ]
    return f"AUROC with no pixels, where 0.5 is chance: {', '.join(figures)}."


def shortcut_warnings(metrics: Mapping[str, Metric]) -> list[str]:
    """A warning for each factor that gives the label away; for all together, if none does alone."""
    high = {
        factor: metric
        for factor in FACTORS
        if (metric := metrics.get(_name(factor)))
        and (metric.value or 0) >= HIGH
        and (metric.low or 0) > 0.5
    }
    return [
        f"With no pixels, {'year, scanner and site' if factor == 'combined' else f'the {factor}'} "
        f"alone can tell cancers from other breasts, with an AUROC of {_figure(metric)}. A network "
        "can learn that in place of cancer. Take cancers and controls from the same years, "
        "scanners and sites, or judge results within each."
        for factor, metric in high.items()
        if factor != "combined" or len(high) == 1
    ]


def _name(factor: str) -> str:
    return f"{PREFIX}{factor}_auroc"


def _figure(metric: Metric) -> str:
    if metric.value is None:
        return "n/a"
    return f"{metric.value:.2f} ({metric.low:.2f} to {metric.high:.2f})"


def _numbered(values: Sequence[str]) -> Ints:
    numbers = {value: number for number, value in enumerate(sorted(set(values)))}
    return np.array([numbers[value] for value in values], np.intp)


def _circumstances(image: CohortImage) -> dict[str, str]:
    """The manifest's cells win over the header."""
    cells = {_key(column): cell for column, cell in image.columns.items()}

    def given(*columns: str) -> list[str]:
        return [cell for column in columns if (cell := cells.get(_key(column)))]

    header = image.header
    years = [
        found[0] for date in (*given(*_DATES), header.date or "") if (found := _YEAR.search(date))
    ]
    make = [*(given("vendor") or [header.vendor or ""]), *(given("model") or [header.model or ""])]
    found_in = {
        "year": "".join(years[:1]),
        "scanner": "\t".join([*make, *given(*_MACHINES)]).casefold(),
        "site": "\t".join(given(*_SITES) or [header.institution or ""]).casefold(),
    }
    return found_in | {"combined": "\n".join(found_in.values())}
