import numpy as np
import pytest
from pytest import approx

from shared_ops.errors import UserError
from shared_ops.scoring import marks
from shared_ops.scoring.operating_point import OperatingPoint, Rule

RAW = OperatingPoint(kind="detector")
SECOND = (30, 0, 40, 10)


@pytest.fixture
def worked(make):
    """Four images and four lesions. From the highest logit down:

    5 hit, 4 same lesion again, 3 false, 2 hit tied with a false mark, -1 false, -2 hit.
    """
    on, off, lesion = make.ON, make.OFF, make.LESION
    return [
        make.marked("a", [(on, 5), (on, 4), (off, 2)], boxes=[lesion], label="malignant"),
        make.marked(
            "b",
            [(on, 2), (SECOND, -2)],
            boxes=[lesion, SECOND],
            kinds=["mass", "calc"],
            label="benign",
        ),
        make.marked("c", [], boxes=[lesion], label="malignant"),
        make.marked("d", [(off, 3), (off, -1)], label="normal"),
    ]


def test_metrics_match_a_case_worked_on_paper(make, worked):
    evaluation = make.evaluation(worked, (), RAW, resamples=100)
    expected = {
        "sensitivity_at_0.25": 1 / 4,  # the tied hit would bring a second false mark with it
        "sensitivity_at_0.5": 2 / 4,
        "sensitivity_at_1": 3 / 4,
        "sensitivity_at_4": 3 / 4,
        "mean_sensitivity": 12 / 20,
        "average_precision": (1 + 2 / 4 + 3 / 6) / 4,
        "sensitivity": 2 / 4,
        "false_marks_per_image": 2 / 4,
        "specificity": 0,
        "image/auroc": 1 / 3,
        "study/recall_rate": 3 / 4,
        "study/ppv": 1 / 3,
        "study/cancers_per_1000": 250,
    }
    assert {name: evaluation.metrics[name].value for name in expected} == approx(expected)
    assert evaluation.froc.tolist() == [
        [0, 0], [0, 0.25], [0.25, 0.25], [0.5, 0.5], [0.75, 0.5], [0.75, 0.75],
    ]  # fmt: skip
    assert evaluation.confusion.to_numpy().tolist() == [[0, 1], [1, 2]]
    assert evaluation.cohort.loc["all"].tolist() == [4, 4, 4, 4, 4]
    assert "run out" in evaluation.metrics["sensitivity_at_1"].reason


def test_mistakes_come_worst_first(make, worked):
    evaluation = make.evaluation(worked, (), RAW, resamples=100)
    assert [miss.case.image.image for miss in evaluation.misses] == ["c", "b"]
    assert evaluation.misses[0].score is None
    assert "calc" in evaluation.misses[1].caption
    assert [alarm.case.image.image for alarm in evaluation.false_alarms] == ["d", "a"]


def test_a_lesion_kind_is_judged_against_all_false_marks(make, worked):
    kinds = make.evaluation(worked, (), RAW, by=["kind"], resamples=100).subgroups["kind"]
    assert kinds["calc"].metrics["sensitivity_at_0.5"].value == 0
    assert kinds["calc"].metrics["sensitivity_at_1"].value == 1
    assert (kinds["calc"].patients, kinds["mass"].patients) == (1, 3)
    assert kinds["mass"].metrics["sensitivity"].value == approx(2 / 3)


def test_an_image_without_a_full_list_of_lesions_gives_no_false_marks(worked, make):
    unlisted = make.marked("e", [(make.OFF, 9)], annotated="", label="malignant")
    assert marks.validation_metrics([*worked, unlisted], ()) == marks.validation_metrics(worked, ())


def test_a_cancer_without_outlines_counts_per_study_and_not_per_lesion(worked, make):
    unlisted = [
        make.marked("e", [(make.OFF, 9)], annotated="", label="malignant"),
        make.marked("f", [], annotated="no", label="malignant"),
    ]
    before = make.evaluation(worked, (), RAW, resamples=100).metrics
    after = make.evaluation([*worked, *unlisted], (), RAW, resamples=100)
    assert before["study/sensitivity"].value == 1 / 2
    assert after.metrics["study/sensitivity"].value == 2 / 4
    assert after.metrics["study/cancers_per_1000"].value == approx(2000 / 6)
    for name in ("sensitivity_at_0.5", "false_marks_per_image", "specificity", "image/auroc"):
        assert after.metrics[name].value == before[name].value
    assert "2 labelled images are not annotated" in after.split_note
    assert [alarm.case.image.image for alarm in after.false_alarms] == ["d", "a"]


def test_a_detector_without_marks_finds_nothing_and_has_no_precision(make):
    scored = [make.marked("a", [], boxes=[make.LESION], target=[[1]], label="malignant")]
    point = marks.fit(scored, (), Rule())
    metrics = make.evaluation(scored, (), point, resamples=100).metrics
    assert metrics["sensitivity_at_4"].value == metrics["miou"].value == 0
    for name in ("specificity", "study/ppv", "brier", "image/auroc"):
        assert metrics[name].value is None
        assert metrics[name].reason
    results = make.results(scored, (), point)
    assert results.predictions[["score", "flagged"]].to_numpy().tolist() == [[0, False]]
    assert results.detections.empty


def test_miou_cuts_the_cells_at_the_operating_threshold(make):
    scored = [
        make.marked("a", [], boxes=[make.LESION], cells=[[3, 1, -1, -9]], target=[[1, 1, 1, 0]]),
        make.marked("b", [], boxes=[make.LESION], cells=[[-9, -9, 1, 3]], target=[[0, 0, 0, 1]]),
        make.marked("normal", [], cells=[[9, 9, 9, 9]], target=[[0, 0, 0, 0]]),
    ]
    assert marks.validation_metrics(scored, ())["miou"] == approx((2 / 3 + 1 / 2) / 2)
    point = OperatingPoint(kind="detector", outputs={"marks": {"threshold": 2}})
    metrics = make.evaluation(scored, (), point, resamples=100).metrics
    assert metrics["miou"].value == approx((1 / 3 + 1) / 2)


@pytest.mark.parametrize(
    ("rule", "name", "asked"),
    [
        (Rule(), "false_marks_per_image", 0.5),
        (Rule(false_marks=2), "false_marks_per_image", 2),
        (Rule(specificity=0.8), "specificity", 0.8),
        (Rule(recall_rate=0.2), "study/recall_rate", 0.2),
    ],
)
def test_the_threshold_gives_what_was_asked_on_other_images(make, rule, name, asked):
    point = marks.fit(make.detector_cohort(800, seed=1), (), rule)
    metrics = make.evaluation(make.detector_cohort(800, seed=2), (), point, resamples=100).metrics
    assert metrics[name].value == approx(asked, rel=0.2)


def test_calibration_recovers_the_true_odds_at_either_prevalence(make):
    point = marks.fit(make.detector_cohort(2000), (), Rule())
    for each, lesions in ((point, 0.5), (point.at_prevalence(0.01), 0.01)):
        curve = each.output("marks").curve
        assert (curve.scale, curve.bias) == approx((2, np.log(lesions / 6)), abs=0.15)


def test_a_site_of_normal_films_sets_a_threshold_but_stays_uncalibrated(make):
    scored = make.detector_cohort(40, lesions=0)
    point = marks.fit(scored, (), Rule(false_marks=1, prevalence=0.01))
    results = make.results(scored, (), point)
    assert results.detections["flagged"].sum() == 40
    assert set(results.predictions["calibration"]) == {"uncalibrated"}


def test_every_mark_is_flagged_when_the_target_allows_it(make):
    scored = make.detector_cohort(40, false_marks=0)
    assert make.results(scored, (), marks.fit(scored, (), Rule())).detections["flagged"].all()


def test_as_published_flags_a_raw_score_of_a_half(make):
    scored = make.detector_cohort(100)
    table = make.results(scored, (), marks.fit(scored, (), Rule(as_published=True))).detections
    assert table["flagged"].tolist() == [logit >= 0 for each in scored for logit in each.logits]


@pytest.mark.parametrize("rule", [Rule(), Rule(specificity=0.9), Rule(recall_rate=0.1)])
def test_no_cases_give_an_uncalibrated_point_and_empty_results(make, rule):
    point = marks.fit([], (), rule)
    assert not point.calibrated
    assert "raw score of 0.5" in point.describe()
    assert set(marks.validation_metrics([], ()).values()) == {None}
    assert make.results([], (), point).predictions.empty
    metrics = make.evaluation([], (), point, by=["side", "kind"], resamples=100).metrics
    assert all(metric.value is None and metric.reason for metric in metrics.values())


def test_a_score_that_is_not_a_number_is_refused(make):
    with pytest.raises(UserError, match=r"a\.png.*not a number"):
        make.results([make.marked("a.png", [], cells=[[np.nan]])], (), RAW)
