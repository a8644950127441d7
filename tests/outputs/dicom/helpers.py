"""Phantom studies, results that stand for a model's, and the validators."""

import shutil
import subprocess
from dataclasses import replace

import highdicom as hd
import pydicom
import pytest

from shared_ops.cohort.records import CohortImage, Skipped
from shared_ops.outputs.results import (
    BreastScore,
    Calibration,
    ImageResult,
    Mark,
    ModelSummary,
    Results,
)
from shared_ops.phantoms import SPICULATED_MASS, PhantomBreast, draw_view, phantom_dataset
from shared_ops.reading import read_header

DETECTOR = ModelSummary(
    kind="detector",
    name="MIME-ViT",
    preset="small",
    version="0.1.0",
    fingerprint="0123abcd",
    trained_on="40 images of 10 patients.",
    operating_point="Flags a score of 0.5 or more; uncalibrated.",
    calibrated=False,
    prevalence=None,
    lesion_kinds={"masses": 100},
)
CLASSIFIER = replace(
    DETECTOR,
    kind="classifier",
    name="MVPT-NET",
    operating_point="Flags 0.5 or more.",
    calibrated=True,
    prevalence=0.006,
    classes=("benign", "malignant"),
)
VIEWS = ["L-CC", "L-MLO", "R-CC", "R-MLO"]

needs_validators = pytest.mark.skipif(
    not (shutil.which("dciodvfy") and shutil.which("dsrdump")),
    reason="needs Debian's dicom3tools and dcmtk",
)


def write_study(folder, patient="A", *, monochrome1=False, **attributes):
    """Four views with a cancer on the right. An attribute given as None is removed."""
    (folder / patient).mkdir(parents=True, exist_ok=True)
    paths, marks = {}, []
    for seed, name in enumerate(VIEWS):
        side, projection = name.split("-")
        breast = PhantomBreast(side, SPICULATED_MASS if side == "R" else None)
        view = draw_view(breast, projection, seed=seed)
        image = phantom_dataset(view, patient_id=patient, monochrome1=monochrome1)
        paths[f"{patient}/{name}"] = path = folder / patient / f"{name}.dcm"
        image.save_as(path)
        edit(path, **attributes)
        marks += [(f"{patient}/{name}", *box, 0.875, True) for box in view.boxes]
    return paths, marks


def edit(path, **attributes):
    image = pydicom.dcmread(path)
    with pydicom.config.disable_value_validation():
        for keyword, value in attributes.items():
            if value is None:
                delattr(image, keyword)
            else:
                setattr(image, keyword, value)
        image.save_as(path)


def detected(paths, marks=(), skipped=None):
    skipped, images = skipped or {}, {}
    for name in (name for name in paths if name not in skipped):
        header = read_header(paths[name])
        side, view = header.side or "", header.view or ""
        images[name] = CohortImage(name, paths[name], header, side=side, view=view)
    found = {name: [] for name in images}
    for name, *box, score, flagged in marks:
        found.get(name, []).append(Mark(tuple(box), score, flagged))
    cases = [ImageResult(images[name], tuple(found[name])) for name in images]
    return Results(DETECTOR, cases, [Skipped(*each) for each in skipped.items()], paths)


def classified(paths, rows, calibrations=None, **kinds):
    results = detected(paths)
    cases = [
        BreastScore(
            tuple(results.images[name] for name in names.split("|")),
            score,
            flagged,
            {"benign": 1 - score, **(kinds or {"malignant": score})},
            calibration,
        )
        for (names, score, flagged), calibration in zip(
            rows, calibrations or [Calibration(0.006)] * len(rows), strict=True
        )
    ]
    return replace(results, model=CLASSIFIER, cases=cases)


BREASTS = [("A/L-CC|A/L-MLO", 0.0004, False), ("A/R-CC|A/R-MLO", 0.625, True)]


def read_back(files):
    """The one report, and the presentation states by the UID of their image."""
    (report,) = [hd.sr.srread(path) for path in files if path.name.startswith("SR")]
    states = [pydicom.dcmread(path) for path in files if path.name.startswith("PR")]
    images = [state.ReferencedSeriesSequence[0].ReferencedImageSequence[0] for state in states]
    uids = [image.ReferencedSOPInstanceUID for image in images]
    return report, dict(zip(uids, states, strict=True))


def uid_of(path):
    return pydicom.dcmread(path).SOPInstanceUID


def texts(dataset):
    return " ".join(item.value for item in dataset.iterall() if item.VR in ("UT", "ST", "LO"))


def groups(report, prefix):
    found = report.content.get_image_measurement_groups()
    return [group for group in found if prefix in group.tracking_identifier]


def statuses(report):
    return {
        group.source_images[0].referenced_sop_instance_uid: (
            group.get_qualitative_evaluations()[0].value.meaning
        )
        for group in groups(report, "Image")
    }


def numbers(group):
    return {one.name.meaning: one.value for one in group.get_measurements()}


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return done.returncode, (done.stdout + done.stderr).splitlines()


def assert_valid(files):
    assert files
    for path in files:
        status, said = run("dciodvfy", path)
        assert (status, [line for line in said if "Error" in line]) == (0, [])
        is_report = not path.name.startswith("PR")
        status, said = run("dsrdump" if is_report else "dcmpschk", path)
        assert (status, [line for line in said if line.startswith(("E:", "F:"))]) == (0, [])
        assert is_report or "W: Test passed." in said


def children(item, *names):
    """The content items down a path of concept names. None stands for a reference."""
    found = [item]
    for name in names:
        found = [
            child
            for parent in found
            for child in parent.get("ContentSequence", [])
            if name
            == next((one.CodeMeaning for one in child.get("ConceptNameCodeSequence", [])), None)
        ]
    return found
