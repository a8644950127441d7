"""Data sets whose headers say little go from their download to DICOM results."""

import plistlib
from itertools import product

import numpy as np
import pandas as pd
import pydicom
import pytest

from shared_ops.cli import main
from shared_ops.phantoms import SPICULATED_MASS, PhantomBreast, draw_view


def phantom_views():
    """Eight women with a cancer on the left: (woman, image number, view)."""
    for number, (woman, side, view) in enumerate(product(range(8), "LR", ("CC", "MLO"))):
        breast = PhantomBreast(side, SPICULATED_MASS if side == "L" else None)
        yield woman + 10, number + 100, draw_view(breast, view, seed=number)


def grey(view):
    return (view.pixels * 255).astype(np.uint8)


def write_rsna(source, dicom):
    rows = ["site_id,patient_id,image_id,laterality,view,cancer,biopsy,invasive"]
    for woman, number, view in phantom_views():
        path = source / f"train_images/{woman}/{number}.dcm"
        dicom(path, str(woman), view.side, like="rsna", pixels=grey(view))
        rows.append(f"1,{woman},{number},{view.side},{view.view}" + f",{len(view.boxes)}" * 3)
    (source / "train.csv").write_text("\n".join(rows))


def write_inbreast(source, dicom):
    rows = ["Patient ID;Patient age;Laterality;View;Acquisition date;File Name;ACR;Bi-Rads"]
    (source / "AllXML").mkdir()
    for woman, number, view in phantom_views():
        path = source / f"AllDICOMs/{number}_ab{woman}_MG_{view.side}_{view.view[:2]}_ANON.dcm"
        dicom(path, str(woman), like="inbreast", pixels=grey(view))
        birads = 5 if view.boxes else 1
        rows.append(f"removed;removed;{view.side};{view.view};201001;{number};2;{birads}")
        for left, top, right, bottom in view.boxes:
            corners = [(left, top), (right, top), (right, bottom), (left, bottom)]
            regions = [{"Name": "Mass", "Point_px": list(map(str, corners))}]
            content = plistlib.dumps({"Images": [{"ROIs": regions}]})
            (source / f"AllXML/{number}.xml").write_bytes(content)
    (source / "INbreast.csv").write_text("\n".join(rows))


@pytest.mark.parametrize(
    ("kind", "write", "model", "stages"),
    [
        ("rsna", write_rsna, "classifier", ["--prompt_epochs", 1]),
        ("inbreast", write_inbreast, "detector", []),
    ],
)
def test_import_training_and_dicom_results(source, dicom, tmp_path, kind, write, model, stages):
    def mammo(*words):
        main(list(map(str, words)))

    data, run, out = (tmp_path / name for name in ("data", "run", "out"))
    write(source, dicom)
    mammo("import", kind, source, "--output_dir", data)
    quick = ["--preset", "tiny", "--epochs", 1, "--device", "cpu", *stages]
    mammo("train", model, data, "--output_dir", run, *quick)
    mammo("predict", run, data, "--output_dir", out, "--dicom", "true", "--report", "false")

    assert pd.read_csv(out / "skipped.csv").empty
    assert len(pd.read_csv(out / "predictions.csv")) == (16 if model == "classifier" else 32)
    written = [pydicom.dcmread(path) for path in out.rglob("*.dcm")]
    reports = [one for one in written if one.SOPClassUID == pydicom.uid.ComprehensiveSRStorage]
    cited = {
        image.ReferencedSOPInstanceUID
        for report in reports
        for study in report.CurrentRequestedProcedureEvidenceSequence
        for series in study.ReferencedSeriesSequence
        for image in series.ReferencedSOPSequence
    }
    assert len(reports) == 8
    assert cited == {pydicom.dcmread(path).SOPInstanceUID for path in source.rglob("*.dcm")}
