from pathlib import Path

import numpy as np
import pandas as pd
import pydicom
import pytest

import shared_ops as mammo


def test_train_evaluate_and_predict_show_themselves_and_write_only_the_run(
    few_phantoms, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run = mammo.train("detector", few_phantoms, output_dir="run", preset="tiny", epochs=1)
    evaluation = mammo.evaluate(run, few_phantoms, resamples=100)
    results = mammo.predict(run, few_phantoms)
    assert run == Path("run") and list(tmp_path.iterdir()) == [tmp_path / "run"]
    assert "mean_sensitivity" in run._repr_html_() and list(run.history["epoch"]) == [1]
    assert "<table" in evaluation._repr_html_() and "<table" in results._repr_html_()
    splits = pd.read_csv(run / "splits.csv").set_index("image")["split"].replace("test", "")
    assert dict(results.predictions[["image", "seen_in"]].to_numpy()) == dict(splits)


@pytest.mark.parametrize(
    "form",
    [
        lambda files: files,
        lambda files: map(str, files),
        lambda files: pd.DataFrame({"image": files}),
        lambda files: [pydicom.dcmread(file) for file in files],
        lambda files: [mammo.read_mammogram(file) for file in files],
    ],
)
def test_images_in_any_form_are_paired_and_scored_alike(form, classifier_run, few_phantoms):
    model, folder = mammo.load_model(classifier_run), few_phantoms / "P1-000"
    columns = ["patient_id", "side", "views", "p_malignant"]
    found = model.predict(form(sorted(folder.iterdir())))
    pd.testing.assert_frame_equal(
        found.predictions[columns], model.predict(folder).predictions[columns]
    )
    assert "<table" in found._repr_html_()


def test_a_table_overrules_the_headers_and_keeps_its_names(
    classifier_run, few_phantoms, monkeypatch
):
    monkeypatch.chdir(few_phantoms)
    table = pd.DataFrame({"image": ["P1-000/L-CC.dcm", "absent.dcm"], "patient_id": [7, None]})
    results = mammo.predict(classifier_run, table)
    assert results.predictions[["patient_id", "images"]].values.tolist() == [
        ["7", "P1-000/L-CC.dcm"]
    ]
    assert list(results.skipped["image"]) == ["absent.dcm"]


def test_what_is_no_mammogram_is_skipped_or_named(detector_run, few_phantoms):
    model, dataset = (
        mammo.load_model(detector_run),
        pydicom.dcmread(few_phantoms / "P1-000/L-CC.dcm"),
    )
    dataset.Modality = "CT"
    assert list(model.predict([dataset]).skipped["image"]) == ["image 0"]
    with pytest.raises(mammo.UserError, match="image 0 is a ndarray"):
        model.predict([np.zeros((64, 64))])


def test_the_detectors_embedding_is_what_its_top_score_is_made_of(detector_run, few_phantoms):
    model = mammo.load_model(detector_run)
    assert model.predict(few_phantoms / "P1-000").embeddings is None
    results, last = model.predict(few_phantoms, embeddings=True), model.evaluator.network.head[-1]
    logits = results.embeddings @ last.weight.detach().flatten().numpy() + last.bias.item()
    tops = [case.heat_maps[0].grid.max() for case in results.cases]
    assert 1 / (1 + np.exp(-logits)) == pytest.approx(tops, abs=1e-5)


def test_the_classifiers_embeddings_tell_cancers_apart(classifier_run, few_phantoms):
    model = mammo.load_model(classifier_run)
    results = model.predict(few_phantoms, embeddings=True)
    rows = model.evaluator.network.head.classifier.weight.detach().numpy()
    evidence = pd.Series(results.embeddings @ (rows[1] - rows[0]))
    assert evidence.corr(results.predictions["p_malignant"]) > 0.9
