from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from shared_ops.cohort.records import CohortImage, Lesion
from shared_ops.outputs.results import ModelSummary, Results
from shared_ops.reading.mammogram import Header
from shared_ops.scoring import TASKS
from shared_ops.scoring.breasts import ScoredBreast
from shared_ops.scoring.marks import ScoredImage

LESION = (10, 10, 20, 20)
ON, OFF = (12, 12, 18, 18), (40, 40, 50, 50)


def image(name, *, boxes=(), kinds=None, vendor=None, **fields):
    kinds = kinds or ["mass"] * len(boxes)
    return CohortImage(
        name,
        Path(name),
        Header(64, 64, vendor=vendor),
        lesions=tuple(Lesion(kind, box, ()) for kind, box in zip(kinds, boxes, strict=True)),
        **{"patient_id": name, "side": "L", "view": "MLO", "annotated": "yes"} | fields,
    )


def marked(name, marks, *, cells=((-5.0,),), target=None, **fields):
    """`marks` holds pairs of a box and a logit."""
    return ScoredImage(
        image(name, **fields),
        np.array([box for box, _ in marks], np.float32).reshape(-1, 4),
        np.array([logit for _, logit in marks], np.float32),
        np.array(cells, np.float32),
        None if target is None else np.array(target, bool),
    )


def detector_cohort(count, seed=0, lesions=0.5, false_marks=6):
    """Two images a patient. A mark's true log-odds is 2 x logit + log(lesions / false_marks)."""
    random = np.random.default_rng(seed)
    scored = []
    for index in range(count):
        has_lesion = random.random() < lesions
        marks = [(OFF, logit) for logit in random.normal(-1, 1, false_marks)]
        marks += [(ON, random.normal(1, 1))] * has_lesion
        scored.append(
            marked(
                f"{index}.png",
                sorted(marks, key=lambda mark: -mark[1]),
                boxes=[LESION] * has_lesion,
                patient_id=f"p{index // 2}",
                side="LR"[index % 2],
                label="malignant" if has_lesion else "normal",
            )
        )
    return scored


def breast(patient, label, views, joint=None, *, prompted=None, side="L", **fields):
    """Logits are rows of classes, or else the log-odds of cancer."""

    def logits(values):
        values = np.array(values, np.float32)
        return values if values.ndim == 2 else np.column_stack([np.zeros_like(values), values])

    images = tuple(
        image(
            f"{patient}-{side}-{view}.png",
            patient_id=patient,
            side=side,
            view=view,
            label=label,
            **fields,
        )
        for view in ("CC", "MLO")[: len(views)]
    )
    return ScoredBreast(
        images,
        label,
        logits(views),
        None if prompted is None else logits(prompted),
        None if joint is None else logits([joint])[0],
    )


def classifier_cohort(count, seed=0, shares=(0.7, 0.3), one_view=0.2):
    """Two breasts a patient, scored as by a network that saw its classes evenly and is too sure."""
    random = np.random.default_rng(seed)
    labels = ("benign", "malignant") if len(shares) == 2 else ("benign", "dcis", "invasive")
    scored = []
    for index, truth in enumerate(random.choice(len(shares), count, p=shares)):
        views = 1 if random.random() < one_view else 2
        evidence = np.eye(len(shares))[truth] + random.normal(size=(5, len(shares)))
        scored.append(
            breast(
                f"p{index // 2}",
                labels[truth],
                2 * evidence[:views],
                0.5 * evidence[2:].sum(axis=0) if views == 2 else None,
                prompted=3 * evidence[2 : 2 + views],
                side="LR"[index % 2],
                columns={"density": "ABC"[index // 2 % 3]},
            )
        )
    return scored


def results(scored, classes, point, **fields):
    """A detector's if there are no classes."""
    kind = "classifier" if classes else "detector"
    model = ModelSummary(kind, "Net", "", "", "f00d", "", "", False, None, tuple(classes))
    return Results(model, TASKS[kind].interpret(scored, classes, point), **fields)


def evaluation(scored, classes, point, **options):
    made = results(scored, classes, point)
    return TASKS[made.model.kind].evaluate(scored, made, point, **options)


@pytest.fixture(scope="session")
def make():
    return SimpleNamespace(
        image=image,
        results=results,
        evaluation=evaluation,
        marked=marked,
        breast=breast,
        detector_cohort=detector_cohort,
        classifier_cohort=classifier_cohort,
        LESION=LESION,
        ON=ON,
        OFF=OFF,
    )
