import json

import pytest
from pytest import approx

from shared_ops.errors import UserError
from shared_ops.scoring import breasts
from shared_ops.scoring.operating_point import OperatingPoint, Rule

BINARY = ("benign", "malignant")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"specificity": 90}, "between 0 and 1"),
        ({"prevalence": 0}, "between 0 and 1"),
        ({"recall_rate": float("nan")}, "between 0 and 1"),
        ({"false_marks": 5}, "at most 4"),
        ({"specificity": 0.9, "false_marks": 1}, "only one"),
    ],
)
def test_an_impossible_rule_is_refused(settings, message):
    with pytest.raises(UserError, match=message):
        Rule(**settings)


def test_a_point_survives_strict_json(make):
    point = breasts.fit(make.classifier_cohort(100), BINARY, Rule(prevalence=0.01))
    stored = json.dumps(point.model_dump(), allow_nan=False)
    assert OperatingPoint.model_validate_json(stored) == point


def test_a_prevalence_multiplies_the_odds_and_does_not_pile_up():
    point = OperatingPoint(outputs={"joint": {}}, prevalence=0.5, fitted_prevalence=0.5, caveat="")
    moved = point.at_prevalence(0.9).at_prevalence(0.2)
    assert moved.output("joint").curve.bias == approx(-1.386294)  # the log of 1 to 4
    assert "20% of breasts have cancer, against 50% in the validation data" in moved.describe()


def test_uncalibrated_scores_take_no_prevalence():
    with pytest.raises(UserError, match="Calibrate on labelled data"):
        OperatingPoint().at_prevalence(0.01)


def test_an_ensemble_is_uncalibrated_at_the_mean_raw_threshold():
    members = [
        OperatingPoint(
            outputs={"joint": {"threshold": threshold, "curve": {"scale": 3}, "calibrated": True}},
            prevalence=0.3,
        )
        for threshold in (1, 2, 6)
    ]
    point = OperatingPoint.of_ensemble(members)
    assert (point.output("joint").threshold, point.output("joint").curve.scale) == (3, 1)
    assert str(point.calibration_of("joint")) == "uncalibrated"
    assert "uncalibrated" in point.describe()


def test_a_target_that_the_cases_cannot_show_is_not_claimed(make):
    point = breasts.fit(make.classifier_cohort(100), BINARY, Rule(specificity=0.99))
    assert point.output("joint").threshold == 0
    assert "99% specificity takes 100 cancer-free studies" in point.describe()
