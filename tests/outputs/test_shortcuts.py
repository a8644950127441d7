from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from shared_ops.cohort.records import CohortImage
from shared_ops.outputs.shortcuts import shortcut_line, shortcut_metrics, shortcut_warnings
from shared_ops.reading import Header


def woman(number, cancer, header=None, **columns):
    """Both breasts share her label, which flatters any estimate that does not hold her out."""
    label = "malignant" if cancer else "normal"
    return [
        CohortImage(
            f"{number}{side}", Path(), header or Header(9, 9), f"p{number}", "", side, "CC", label,
            columns=columns,
        )
        for side in "LR"
    ]  # fmt: skip


def measured(women):
    return shortcut_metrics([image for images in women for image in images], resamples=200)


def test_cancers_from_another_year_are_told_apart_without_pixels():
    metrics = measured(
        woman(n, n < 30, Header(9, 9, date=f"{2020 if n < 30 else 2018}-05-01", vendor="GE"))
        for n in range(100)
    )
    assert metrics["no_pixels/year_auroc"].value == 1
    assert metrics["no_pixels/scanner_auroc"].value == 0.5
    assert metrics["no_pixels/site_auroc"].reason == "no site is recorded"
    (warning,) = shortcut_warnings(metrics)
    assert "the year alone" in warning and "1.00" in warning
    assert "scanner 0.50 (0.50 to 0.50), site n/a" in shortcut_line(metrics)


def test_the_header_names_the_site_where_the_manifest_does_not():
    headers = [Header(9, 9, institution=name) for name in ("Screening van", "Cancer centre")]
    metrics = measured(woman(n, n < 30, headers[n < 30]) for n in range(100))
    assert metrics["no_pixels/site_auroc"].value == 1


@pytest.mark.parametrize(
    ("factor", "column", "values"),
    [
        ("year", "Study Date", ("03/04/2018", "20200403")),
        ("scanner", "machine", ("7", "8")),
        ("site", "Hospital", ("", "City")),
    ],
)
def test_a_partial_shortcut_has_the_auroc_worked_on_paper(factor, column, values):
    # 80% of cancers and 30% of the rest have the second value: (0.8 + 0.7) / 2.
    metric = measured(
        woman(n, n < 200, **{column: values[n % 10 < (8 if n < 200 else 3)]}) for n in range(600)
    )[f"no_pixels/{factor}_auroc"]
    assert metric.value == approx(0.75, abs=0.01)
    assert 0.68 < metric.low < 0.75 < metric.high < 0.82


@pytest.mark.parametrize("sites", [2, 10, 60, 1000])
def test_with_no_shortcut_it_is_a_half_however_small_the_groups(sites):
    random, values, warnings = np.random.default_rng(sites), [], 0
    for _ in range(20):
        metrics = measured(woman(n, n < 40, site=str(random.integers(sites))) for n in range(160))
        values.append(metrics["no_pixels/site_auroc"].value)
        warnings += len(shortcut_warnings(metrics))
    assert np.mean(values) == approx(0.5, abs=0.03)
    assert warnings <= 1


def test_a_shortcut_in_the_combination_alone_is_found():
    metrics = measured(
        woman(n, n % 4 in (0, 3), year=str(2018 + n % 2), site="AB"[n // 2 % 2]) for n in range(200)
    )
    (warning,) = shortcut_warnings(metrics)
    assert "year, scanner and site" in warning and "1.00" in warning


@pytest.mark.parametrize("count", [0, 5])
def test_without_cancers_there_is_no_figure(count):
    metrics = measured(woman(n, False, year=str(2000 + n)) for n in range(count))
    assert all(metric.value is None and metric.reason for metric in metrics.values())
    assert shortcut_warnings(metrics) == []
