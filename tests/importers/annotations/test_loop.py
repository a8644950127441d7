"""Predict, export, change and add marks, import, fine-tune."""

import json
import shutil
from collections import defaultdict

import numpy as np
import pandas as pd
from pydicom import dcmread

import shared_ops as mammo
from shared_ops.cli import main
from shared_ops.cohort.lesions import BOX
from shared_ops.cohort.loading import load_cohort
from shared_ops.importers.annotations.drawings import UNREVIEWED
from shared_ops.outputs.coco import ACCEPTED


def review(coco, truth):
    """Of the lesions that have a mark, accept every second and redraw the rest; add the missed."""
    categories = {one["name"]: one["id"] for one in coco["categories"]}
    marks = defaultdict(list)
    for mark in coco["annotations"]:
        marks[mark["image_id"]].append(mark["bbox"])
    kept, accepted, turn = [], {}, 0
    for picture in coco["images"]:
        if (box := truth.get(picture["image"])) is None:
            continue
        bbox, kind = [*box[:2], box[2] - box[0], box[3] - box[1]], "mass"
        for x, y, width, height in marks[picture["id"]][:1]:
            if box[0] < x + width / 2 < box[2] and box[1] < y + height / 2 < box[3]:
                turn += 1
                if turn % 2:
                    bbox, kind = [x, y, width, height], ACCEPTED
                    accepted[picture["image"]] = [x, y, x + width, y + height]
        kept.append({"image_id": picture["id"], "category_id": categories[kind], "bbox": bbox})
    # Labelling tools keep only a picture's name and size.
    pictures = [
        {key: one[key] for key in ("id", "width", "height")}
        | {"file_name": f"images/5e1f09ab-{one['file_name']}"}
        for one in coco["images"]
    ]
    return coco | {"images": pictures, "annotations": kept, "info": {}}, accepted


def test_round_the_loop(detector_run, few_phantoms, train, tmp_path):
    export, marks = tmp_path / "export", tmp_path / "export/results"
    shutil.copytree(few_phantoms, export, ignore=shutil.ignore_patterns("*.csv", ".*"))
    labels = pd.read_csv(few_phantoms / "manifest.csv")[["patient_id", "side", "label"]]
    labels.drop_duplicates().to_csv(tmp_path / "labels.csv", index=False)
    lesions = pd.read_csv(few_phantoms / "lesions.csv")
    truth = dict(zip(lesions["image"], lesions[list(BOX)].to_numpy().tolist(), strict=True))

    def run_import(name, source, *words):
        main(["import", "dicom", str(source), "--output_dir", str(tmp_path / name), *words])
        cohort = load_cohort(tmp_path / name, strict=True)
        return {one.path.relative_to(export).as_posix(): one.lesions for one in cohort.images}

    mammo.predict(detector_run, export, output_dir=marks, dicom=True, report=False, device="cpu")
    for path in sorted(marks.glob("dicom/*.dcm"))[::2]:  # as an anonymiser may
        dataset = dcmread(path)
        dataset.Manufacturer = dataset.ManufacturerModelName = dataset.SeriesDescription = ""
        dataset.save_as(path)
    options = "--labels", str(tmp_path / "labels.csv"), "--annotations", str(export)
    assert not any(run_import("unreviewed", export, *options).values())
    exported = json.loads((marks / "marks.coco.json").read_text())
    account = pd.read_csv(tmp_path / "unreviewed/annotations.csv").dropna(subset="image")
    assert set(account["fate"]) == {UNREVIEWED}
    assert len(account) >= 3 * len(exported["annotations"]) > 0  # report, state and COCO

    reviewed, accepted = review(exported, truth)
    (tmp_path / "result.json").write_text(json.dumps(reviewed))
    options = "--annotations", str(tmp_path / "result.json")
    found = run_import("reviewed", tmp_path / "unreviewed", *options)
    assert {name for name in found if found[name]} == truth.keys()
    assert 0 < len(accepted) < len(truth)
    for name, box in (truth | accepted).items():
        (lesion,) = found[name]
        np.testing.assert_allclose(lesion.box, box, atol=0.01)
        assert lesion.model_labelled == (name in accepted)

    run = train("detector", tmp_path / "reviewed", tmp_path / "run", init_from=detector_run)
    splits = pd.read_csv(run / "splits.csv")
    trained = tuple(splits[splits["split"] == "train"]["patient_id"])
    total, by_model = (sum(name.startswith(trained) for name in own) for own in (truth, accepted))
    said = json.loads((run / "run.json").read_text())["trained_on"]
    assert f"with {total} marked lesions, {by_model} of them model-labelled, starting from" in said
