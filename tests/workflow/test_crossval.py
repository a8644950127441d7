from collections import Counter

import pandas as pd
import pytest

from shared_ops.errors import UserError
from shared_ops.phantoms import write_phantoms
from shared_ops.workflow.config.reading import Config
from shared_ops.workflow.jobs.crossval import Protocol, cross_validate, plan_folds


def plans(data, **protocol):
    settings = Config.load("classifier", "train", {"dataset_dir": data}).settings
    return plan_folds(settings, Protocol(**protocol))


def having(plan, split):
    return {patient for patient in plan if plan[patient] == split}


def test_the_papers_protocol_fixes_the_test_set_and_rotates_validation(phantoms):
    folds = plans(phantoms)
    assert len(folds) == 5 and len({frozenset(having(plan, "test")) for plan in folds}) == 1
    assert len(having(folds[0], "test")) == 12
    tuned = Counter(patient for plan in folds for patient in having(plan, "val"))
    assert len(tuned) == 48 and set(tuned.values()) == {1}


def test_pooled_folds_test_each_patient_once_and_tune_on_others(phantoms):
    folds = plans(phantoms, pooled=True, folds=4)
    tested = Counter(patient for plan in folds for patient in having(plan, "test"))
    assert len(tested) == 60 and set(tested.values()) == {1}
    assert all(having(plan, "val") and having(plan, "train") for plan in folds)


def test_the_same_seed_gives_the_same_table_and_finished_folds_are_kept(tmp_path, contents):
    values = {"dataset_dir": write_phantoms(tmp_path / "data", patients=12), "preset": "tiny"}
    values |= {"epochs": 1, "prompt_epochs": 1, "folds": 3, "pooled": True, "precision": "float32"}
    first, second = (
        cross_validate("classifier", {**values, "output_dir": tmp_path / name}) for name in "ab"
    )
    assert first == second == (tmp_path / "a/crossval.md").read_text(encoding="utf-8")
    assert "| joint/auroc |" in first and "Pooled" in first
    assert len(pd.read_csv(tmp_path / "a/pooled/predictions.csv")) == 24
    assert set(pd.read_csv(tmp_path / "a/fold_3/history.csv")["stage"]) == {"train", "prompt"}

    before = contents(tmp_path / "a")
    cross_validate("classifier", {**values, "output_dir": tmp_path / "a"})
    with pytest.raises(UserError, match="another seed"):
        cross_validate("classifier", {**values, "output_dir": tmp_path / "a", "seed": 1})
    assert contents(tmp_path / "a") == before
