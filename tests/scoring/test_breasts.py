from dataclasses import replace

import numpy as np
import pytest
from pytest import approx
from scipy.special import softmax
from sklearn import metrics as sk

from shared_ops.errors import UserError
from shared_ops.scoring import breasts
from shared_ops.scoring.operating_point import OperatingPoint, Rule

BINARY, THREE = ("benign", "malignant"), ("benign", "dcis", "invasive")
TASKS = [(BINARY, (0.7, 0.3)), (THREE, (0.6, 0.15, 0.25))]
RAW = OperatingPoint()


def values(make, scored, classes, point):
    metrics = make.evaluation(scored, classes, point, resamples=100).metrics
    return {name: metric.value for name, metric in metrics.items()}


def sklearn_row(truth, probabilities, call):
    binary = probabilities.shape[1] == 2
    precision, recall, f1, _ = sk.precision_recall_fscore_support(
        truth, call, average="binary" if binary else "macro"
    )
    cancer = 1 - probabilities[:, 0]
    return {
        "accuracy": sk.accuracy_score(truth, call),
        "precision": precision,
        "recall": recall,
        "f1": f1,
        "auroc": sk.roc_auc_score(truth, cancer if binary else probabilities, multi_class="ovr"),
        "average_precision": sk.average_precision_score(truth > 0, cancer),
        "brier": sk.brier_score_loss(truth > 0, cancer),
    }


@pytest.mark.parametrize(("classes", "shares"), TASKS)
def test_the_papers_four_rows_equal_scikit_learn_on_the_two_view_breasts(make, classes, shares):
    scored = make.classifier_cohort(120, shares=shares)
    got = values(make, scored, classes, OperatingPoint(rule=Rule(as_published=True)))
    pairs = [each for each in scored if len(each.images) == 2]
    truth = np.array([classes.index(each.label) for each in pairs])
    first, prompted, joint = (
        softmax(np.array([getattr(each, name) for each in pairs], float), axis=-1)
        for name in ("stage_one", "single_view", "joint")
    )
    for name, true, probabilities in [
        ("stage_one", truth.repeat(2), np.vstack(first)),
        ("single_view", truth.repeat(2), np.vstack(prompted)),
        ("mean_of_views", truth, first.mean(axis=1)),
        ("joint", truth, joint),
    ]:
        expected = sklearn_row(true, probabilities, probabilities.argmax(axis=1))
        assert {key: got[f"{name}/{key}"] for key in expected} == approx(expected, abs=1e-5)


@pytest.mark.parametrize(("classes", "shares"), TASKS)
def test_breast_metrics_can_be_worked_out_from_the_table(make, classes, shares):
    scored = make.classifier_cohort(200, shares=shares)
    point = breasts.fit(scored, classes, Rule())
    table = make.results(scored, classes, point).predictions
    probabilities = table[[f"p_{name}" for name in classes]].to_numpy()
    assert probabilities[:, 1:].sum(axis=1) == approx(table["p_malignant"].to_numpy())
    call = np.where(table["flagged"], 1 + probabilities[:, 1:].argmax(axis=1), 0)
    truth = np.array([classes.index(each.label) for each in scored])
    expected, got = sklearn_row(truth, probabilities, call), values(make, scored, classes, point)
    assert {key: got[f"breast/{key}"] for key in expected} == approx(expected)


def test_each_breast_gets_the_best_output_it_has(make):
    scored = [
        make.breast("a", "", [1, 2], 4, prompted=[3, 3]),
        make.breast("b", "", [1], prompted=[-3]),
        make.breast("c", "", [np.log(4), 0]),
        make.breast("d", "", [-1]),
    ]
    table = make.results(scored, BINARY, RAW).predictions
    assert table["p_malignant"].tolist() == approx([0.9820, 0.0474, 0.65, 0.2689], abs=1e-4)
    assert table["flagged"].tolist() == [True, False, True, False]
    assert table["views"].tolist() == ["CC+MLO", "CC", "CC+MLO", "CC"]
    assert table["images"][0] == "a-L-CC.png|a-L-MLO.png"


def test_studies_match_a_case_worked_on_paper(make):
    scored = [
        make.breast(patient, label, [logit], side=side)
        for patient, *sides in [
            ("recalled for the wrong breast", ("malignant", -1), ("normal", 2)),
            ("missed", ("malignant", -2), ("", 9)),
            ("unknown", ("benign", 3), ("", -3)),
            ("false recall", ("benign", 1), ("normal", -4)),
            ("clear", ("normal", -3), ("normal", -5)),
            ("one-sided", ("normal", -1)),
        ]
        for side, (label, logit) in zip("LR", sides, strict=False)
    ]
    got = values(make, scored, BINARY, RAW)
    expected = {
        "study/recall_rate": 2 / 5,
        "study/ppv": 1 / 2,
        "study/cancers_per_1000": 200,
        "study/specificity": 2 / 3,
        "study/auroc": 4 / 6,
        "breast/recall_rate": 3 / 9,
        "breast/sensitivity": 0,
    }
    assert {name: got[name] for name in expected} == approx(expected)


def test_an_output_that_does_not_exist_is_null_with_its_reason(make):
    pairs = [make.breast("a", "benign", [0, 1]), make.breast("b", "malignant", [2, 1])]
    metrics = make.evaluation(pairs, BINARY, RAW, resamples=100).metrics
    assert metrics["mean_of_views/auroc"].value == metrics["breast/auroc"].value == 1
    assert metrics["joint/auroc"].value is None
    assert "never tuned" in metrics["joint/auroc"].reason
    alone = make.evaluation([make.breast("a", "benign", [0])], BINARY, RAW, resamples=100).metrics
    assert "both views" in alone["stage_one/accuracy"].reason
    assert alone["breast/f1"].value is alone["breast/auroc"].value is None


@pytest.mark.parametrize(("classes", "shares"), TASKS)
def test_one_view_and_two_view_scores_are_each_calibrated(make, classes, shares):
    point = breasts.fit(make.classifier_cohort(2000, seed=1, shares=shares), classes, Rule())
    for one_view in (0, 1):
        other = make.classifier_cohort(2000, seed=2, shares=shares, one_view=one_view)
        assert values(make, other, classes, point)["breast/calibration_error"] < 0.04
        assert values(make, other, classes, RAW)["breast/calibration_error"] > 0.1
        table = make.results(other, classes, point).predictions
        assert [table[f"p_{name}"].mean() for name in classes] == approx(shares, abs=0.03)


@pytest.mark.parametrize(
    ("rule", "name", "asked"),
    [
        (Rule(), "study/specificity", 0.9),
        (Rule(specificity=0.75, as_published=True), "study/specificity", 0.75),
        (Rule(recall_rate=0.1), "study/recall_rate", 0.1),
    ],
)
def test_the_threshold_meets_its_target_per_study(make, rule, name, asked):
    scored = make.classifier_cohort(600)
    assert values(make, scored, BINARY, breasts.fit(scored, BINARY, rule))[name] == approx(
        asked, abs=0.007
    )


def test_a_recall_rate_needs_no_labels(make):
    scored = [make.breast(f"p{index}", "", [index]) for index in range(40)]
    table = make.results(scored, BINARY, breasts.fit(scored, BINARY, Rule(recall_rate=0.1)))
    assert table.predictions["flagged"].tolist() == [False] * 36 + [True] * 4


@pytest.mark.parametrize(("classes", "shares"), TASKS)
def test_a_new_prevalence_keeps_flags_and_order(make, classes, shares):
    scored = make.classifier_cohort(300, shares=shares)
    point = breasts.fit(scored, classes, Rule())
    rare = breasts.fit(scored, classes, Rule(prevalence=0.003))
    before, after = (make.results(scored, classes, each).predictions for each in (point, rare))
    assert after["flagged"].equals(before["flagged"])
    assert after["p_malignant"].rank().equals(before["p_malignant"].rank())
    assert set(after["calibration"]) == {"prevalence 0.003"}
    assert "0.3% of breasts" in rare.describe()


def test_the_curves_recover_the_true_odds_at_a_stated_prevalence(make):
    point = breasts.fit(make.classifier_cohort(4000), BINARY, Rule(prevalence=0.02))
    # The cohort's logits are these multiples of the log of the likelihood ratio.
    for name, multiple in (("stage_one", 2), ("single_view", 3), ("joint", 0.5)):
        curve = point.output(name).curve
        assert curve.scale * multiple == approx(1, abs=0.1)
        assert curve.bias == approx(np.log(0.02 / 0.98), abs=0.15)


def test_two_view_scores_say_so_when_only_single_views_were_calibrated(make):
    point = breasts.fit(make.classifier_cohort(200, one_view=1), BINARY, Rule())
    table = make.results(make.classifier_cohort(40), BINARY, point).predictions
    assert (table["calibration"] == "uncalibrated").equals(table["views"] == "CC+MLO")
    assert "two-view scores are uncalibrated" in point.describe()


def test_too_few_dcis_leave_only_the_kind_of_cancer_uncalibrated(make):
    scored = make.classifier_cohort(200, shares=(0.6, 0.01, 0.39))
    table = make.results(scored, THREE, breasts.fit(scored, THREE, Rule())).predictions
    assert table["calibration"].str.endswith("(p_malignant only)").all()


def test_scores_that_point_the_wrong_way_are_not_turned_round(make):
    other = {"benign": "malignant", "malignant": "benign"}
    scored = [replace(each, label=other[each.label]) for each in make.classifier_cohort(200)]
    point = breasts.fit(scored, BINARY, Rule())
    assert not point.calibrated
    assert values(make, scored, BINARY, point)["breast/auroc"] < 0.3


@pytest.mark.parametrize("count", [0, 1, 12])
@pytest.mark.parametrize(("classes", "shares"), TASKS)
def test_too_few_cases_are_uncalibrated(make, count, classes, shares):
    scored = make.classifier_cohort(count, shares=shares)
    point = breasts.fit(scored, classes, Rule(prevalence=0.01))
    assert "uncalibrated" in point.describe()
    table = make.results(scored, classes, point).predictions
    assert table["calibration"].tolist() == ["uncalibrated"] * count
    metrics = make.evaluation(scored, classes, point, by=["side"], resamples=100).metrics
    assert all(each.reason for each in metrics.values() if each.value is None)


def test_validation_takes_every_image_and_weighs_classes_evenly(make):
    scored = make.classifier_cohort(80)
    truth = [each.label == "malignant" for each in scored for _ in each.images]
    score = softmax(np.vstack([each.stage_one for each in scored]).astype(float), axis=1)[:, 1]
    weight = 1 / np.bincount(truth)[np.array(truth, int)]
    got = breasts.validation_metrics(scored, BINARY)
    assert got["stage_one/auroc"] == approx(sk.roc_auc_score(truth, score))
    assert got["stage_one/log_loss"] == approx(sk.log_loss(truth, score, sample_weight=weight))
    assert set(breasts.validation_metrics([], BINARY).values()) == {None}


def test_a_subgroup_equals_the_evaluation_of_its_breasts_alone(make):
    scored = make.classifier_cohort(90)
    groups = make.evaluation(scored, BINARY, RAW, by=["density"], resamples=100).subgroups
    alone = [each for each in scored if each.images[0].columns["density"] == "B"]
    assert groups["density"]["B"].patients == 15
    own = make.evaluation(alone, BINARY, RAW, resamples=100).metrics
    assert groups["density"]["B"].metrics == {
        name: own[name] for name in own if "no_pixels" not in name
    }


def test_intervals_do_not_depend_on_the_order_of_the_rows(make):
    scored = make.classifier_cohort(60)
    first, second = (
        make.evaluation(each, BINARY, RAW, resamples=100).metrics["joint/auroc"]
        for each in (scored, scored[::-1])
    )
    assert first == second


def test_mistakes_come_worst_first(make):
    rows = [("benign", 1), ("normal", 3), ("malignant", -1), ("malignant", -4), ("", 9)]
    scored = [make.breast(str(at), label, [logit]) for at, (label, logit) in enumerate(rows)]
    evaluation = make.evaluation(scored, BINARY, RAW, resamples=100)
    assert [each.case.images[0].image[0] for each in evaluation.misses] == ["3", "2"]
    assert [each.case.images[0].image[0] for each in evaluation.false_alarms] == ["1", "0"]


def test_the_classifier_refuses_a_rate_of_false_marks():
    with pytest.raises(UserError, match="specificity or recall_rate"):
        breasts.fit([], BINARY, Rule(false_marks=1))
