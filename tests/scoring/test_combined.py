from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.records import Skipped
from shared_ops.outputs.blind_spots import cannot_find, count_kinds
from shared_ops.outputs.combined import combine
from shared_ops.outputs.folder import write_results
from shared_ops.outputs.results import ImageResult, Mark
from shared_ops.scoring.operating_point import Curve, OperatingPoint, Output

BINARY = ("benign", "malignant")
RAW = OperatingPoint()


@pytest.fixture
def pair(make):
    """A has the top mark and B the likeliest cancer. C lacks a view, D a score and E all."""
    breasts = [
        make.breast(patient, "", [logit - 5 * (side == "R")] * 2, side=side)
        for patient, logit in (("A", -1), ("B", 2))
        for side in "RL"
    ]
    breasts += [make.breast("C", "", [-3, -3], side="R"), make.breast("C", "", [-3], side="L")]
    extra = make.image("D-XCCL.png", patient_id="D", view="XCCL")
    broken = [make.image(f"{name}-L-MLO.png", patient_id=name) for name in "CE"]
    images = [*(image for breast in breasts for image in breast.images), extra]
    logits = {"A-L-CC.png": 4, "D-XCCL.png": 1}
    marked = [
        replace(make.marked("", [(make.ON, logits.get(one.image, -2))]), image=one)
        for one in images
    ]
    skipped = [Skipped(one.image, "is blank") for one in broken]
    listed = [*images, *broken]
    return (
        make.results(marked, (), RAW, skipped_files=skipped, listed=listed, notices=["New."]),
        make.results(
            *(breasts, BINARY, RAW),
            skipped_files=[*skipped, Skipped(extra.image, "not CC or MLO")],
            listed=listed,
            notices=["New.", "Odd."],
        ),
    )


def test_two_models_write_one_set_of_tables(pair, tmp_path):
    files = write_results(tmp_path / "both", combine(*pair[::-1]))
    assert sorted(files) == sorted((tmp_path / "both").iterdir())
    for results in pair:
        write_results(tmp_path / results.model.kind, results, report=False)
    for name, alone in {
        "predictions.csv": "detector/predictions.csv",
        "detections.csv": "detector/detections.csv",
        "breasts.csv": "classifier/predictions.csv",
    }.items():
        assert (tmp_path / "both" / name).read_bytes() == (tmp_path / alone).read_bytes()
    assert pd.read_csv(tmp_path / "both/skipped.csv").to_numpy().tolist() == [
        ["C-L-MLO.png", "is blank"],
        ["D-XCCL.png", "Classifier: not CC or MLO"],
        ["E-L-MLO.png", "is blank"],
    ]
    assert combine(*pair).notices == ["New.", "Classifier: Odd."]

    studies = pd.read_csv(tmp_path / "both/studies.csv", dtype=str, keep_default_na=False)
    assert studies["patient_id"].tolist() == list("BACDE")
    assert [cell[:5] for cell in studies["score"]] == ["0.880", "0.268", "0.047", "", ""]
    assert studies["flagged"].tolist() == ["True", "True", "False", "True", ""]
    assert studies["complete"].tolist() == ["True", "True", "False", "False", "False"]
    assert studies.loc[2, ["missing_views", "skipped_images"]].tolist() == ["L MLO", "1"]
    assert studies.loc[:1, ["flagged_breasts", "flagged_marks"]].sum().tolist() == ["10", "01"]


def test_a_lone_model_gives_its_own_score_for_each_study(pair):
    studies = pair[0].studies
    assert studies["patient_id"].tolist() == list("ADBCE")
    assert studies["score"][0] == pytest.approx(1 / (1 + np.exp(-4)))
    assert "flagged_breasts" not in studies and "top_mark" not in pair[1].studies


def test_only_one_model_of_each_kind_on_the_same_files_is_combined(pair, tmp_path):
    with pytest.raises(ValueError, match="one of each"):
        combine(pair[0], pair[0])
    with pytest.raises(ValueError, match="different files"):
        combine(pair[0], replace(pair[1], paths={"a": tmp_path}))


def test_a_file_refused_by_its_header_counts_against_its_study(few_phantoms, make):
    cohort = load_cohort(few_phantoms, strict=False)
    lost, *kept = cohort.images
    results = replace(
        make.results([], (), RAW, listed=kept, paths=cohort.paths),
        cases=[ImageResult(image) for image in kept],
        skipped_files=[Skipped(lost.image, "is cut short"), Skipped("notes.txt", "is no image")],
    )
    counts = results.studies.set_index("patient_id")["skipped_images"]
    assert counts[counts > 0].to_dict() == {lost.patient_id: 1}


def test_a_mark_has_millimetres_only_where_the_spacing_is_known(make):
    image, marks = make.image("a"), (Mark((10, 10, 110, 50), 0.5, True),)
    spaced = replace(image, header=replace(image.header, spacing=(0.1, 0.07)))
    cases = [ImageResult(spaced, marks), ImageResult(image, marks)]
    sizes = replace(make.results([], (), RAW), cases=cases).detections[["width_mm", "height_mm"]]
    np.testing.assert_equal(sizes.to_numpy(), [[7, 4], [np.nan, np.nan]])


def test_the_threshold_is_given_on_the_scale_of_the_scores():
    output = Output(threshold=1, curve=Curve(scale=2, bias=-2 - np.log(3)))
    assert "it is 0.25." in OperatingPoint(outputs={"a": output, "b": output}).describe()
    assert OperatingPoint(outputs={"a": Output(), "b": output}).threshold_text == "0.25 to 0.5"


def test_kinds_are_counted_in_a_fixed_vocabulary():
    cells = ["Spiculated mass", "mass and calcification", "non-calcified mass", "Mrs Massey", ""]
    assert count_kinds(cells) == {"calcifications": 1, "masses": 3, "other": 2}


@pytest.mark.parametrize(
    ("model", "counts", "words"),
    [
        ("detector", {"masses": 900}, "learnt masses only: it cannot find calcifications, arch"),
        ("detector", {"masses": 900, "calcifications": 3}, "do not count on it to find calcif"),
        ("detector", {"masses": 90, "calcifications": 90}, "cannot find architectural"),
        ("classifier", {"masses": 900}, "learnt masses: do not count on it to find calcif"),
        ("detector", {}, "is not known: do not count on it to find calcifications"),
    ],
)
def test_a_model_says_what_it_cannot_find(model, counts, words):
    assert words in cannot_find(model, counts)
