import shutil
import tempfile

import cv2
import numpy as np
import pandas as pd
import pytest

from shared_ops.check import check_cohort, pictures, summary
from shared_ops.errors import UserError
from shared_ops.phantoms import PhantomBreast, draw_view, write_phantoms


def write_breast(path, seed):
    view = draw_view(PhantomBreast(size=0.6), "CC", seed=seed, shape=(200, 200))
    cv2.imwrite(path, (view.pixels * 255).astype(np.uint8))


@pytest.fixture
def data(tmp_path):
    """Three patients with one paired breast each, and one lesion."""
    folder = tmp_path / "data"
    folder.mkdir()
    rows = ["image,patient_id,side,view,label,split"]
    for patient, split in zip("abc", ("train", "val", "test"), strict=True):
        for view in ("CC", "MLO"):
            write_breast(folder / f"{patient}{view}.png", seed=len(rows))
            label = "malignant" if patient == "a" else "normal"
            rows.append(f"{patient}{view}.png,{patient},L,{view},{label},{split}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    (folder / "lesions.csv").write_text("image,x_min,y_min,x_max,y_max\naCC.png,5,90,25,110\n")
    return folder


def append(path, *rows):
    path.write_text(path.read_text() + "\n".join(rows) + "\n")


def run(data):
    return check_cohort(data, output_dir=data.parent / "out")


def found(report, words, *, stops):
    return [f.where for f in report.findings if words in f.problem and f.stops_training == stops]


def test_a_sound_cohort_passes_with_the_counts_worked_on_paper(data):
    report = run(data)
    lines = [" ".join(line.split()) for line in report.text.splitlines()]
    assert not report.stops_training
    assert {
        "train val test",
        "patients 1 1 1",
        "breasts, malignant 1 0 0",
        "breasts, normal 0 1 1",
        "images, MLO 1 1 1",
        "images for the detector 1 2 2",
        "lesions 1 0 0",
    } <= set(lines)
    assert found(report, "few cancers", stops=False) == ["train: 1", "val: 0", "test: 0"]
    assert len(report.findings) == 5  # and aMLO.png, whose lesion is not listed; and one class


def test_every_kind_of_problem_is_listed_at_once(data):
    for seed, name in enumerate(["leak", "nobody", "clash", "typo", "cut"], 10):
        write_breast(data / f"{name}.png", seed)
    (data / "cut.png").write_bytes((data / "cut.png").read_bytes()[:900])
    cv2.imwrite(data / "copy.tif", cv2.imread(data / "aCC.png", 0).astype(np.uint16) * 257)
    append(
        data / "manifest.csv",
        "leak.png,a,R,CC,normal,test",
        "nobody.png,,R,CC,normal,",
        "clash.png,b,L,CC,benign,val",
        "typo.png,d,R,CC,malignnat,train",
        "cut.png,e,R,CC,normal,train",
        "copy.tif,f,R,CC,normal,test",
        "absent.png,g,R,CC,normal,train",
    )
    append(data / "lesions.csv", "aMLO.png,150,10,170,30", "bCC.png,9,9,9,9")
    report = run(data)
    assert report.stops_training
    stopping = report.text[report.text.index("STOPS TRAINING") :]
    for words in (
        "a: test and train",
        "nobody.png",
        "clash.png is benign",
        "malignnat",
        "cut.png",
        "aCC.png (train) = copy.tif (test)",
        "absent.png",
        "the box is empty",
    ):
        assert words in stopping
    assert found(report, "off the breast", stops=False) == ["aMLO.png: x 160, y 20"]
    assert "leak.png" in found(report, "other view is missing", stops=False)
    assert len(pd.read_csv(data.parent / "out/findings.csv")) == len(report.findings)


def test_a_side_or_view_that_contradicts_the_header_is_a_warning(tmp_path):
    manifest = write_phantoms(tmp_path / "data", patients=3)
    table = pd.read_csv(manifest, dtype=str)
    table.loc[0, "view"] = "ML"
    table.to_csv(manifest, index=False)
    report = run(manifest.parent)
    assert not report.stops_training
    assert found(report, "header", stops=False) == [
        f"{table.image[0]}: the manifest says ML, not CC"
    ]
    assert "drawn at random" in report.text


def test_a_breast_twice_too_wide_loses_half_its_resolution():
    text = summary.resolution([0.4, 0.5, 1.0], (1024, 512))
    assert "1 of 3 images are shrunk" in text
    assert "at most 50%" in text


def test_the_sheet_is_bounded_and_starts_with_the_suspicious(data, monkeypatch):
    monkeypatch.setattr(pictures, "TILES", 3)
    append(data / "lesions.csv", "cMLO.png,5,90,25,110", "aMLO.png,150,10,170,30")
    run(data)
    shown = pd.read_csv(data.parent / "out/contact_sheet.csv").image.tolist()
    assert shown[:2] == ["aMLO.png", "cMLO.png"]
    assert len(shown) == 3


def test_a_bare_folder_is_checked_but_cannot_train(data):
    (data / "manifest.csv").unlink()
    report = run(data)
    assert [f.problem for f in report.findings if f.stops_training] == ["No manifest.csv"]
    assert "6 readable images" in report.text
    with pytest.raises(UserError, match="another output_dir"):
        check_cohort(data, output_dir=data / "out")


def test_a_cohort_with_no_readable_image_leaves_no_old_sheet(data):
    run(data)
    assert (data.parent / "out/contact_sheet.png").exists()
    for path in data.glob("*.png"):
        path.write_text("not a picture")
    assert len(found(run(data), "Bad rows", stops=True)) == 6
    assert not (data.parent / "out/contact_sheet.png").exists()


def test_the_default_output_is_never_in_the_data_folder(data, tmp_path, monkeypatch):
    before = sorted(data.rglob("*"))
    monkeypatch.chdir(tmp_path)
    check_cohort("data")
    shutil.rmtree(tmp_path / "mammo-check")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(data)
    report = check_cohort(".")
    assert sorted(data.rglob("*")) == before
    assert str(next(tmp_path.glob("mammo-check-*/contact_sheet.png"))) in report.text


@pytest.mark.parametrize("canvas", [512, (512,), (512, 0), "512x256", (512.5, 256)])
def test_a_bad_canvas_is_refused(data, canvas):
    with pytest.raises(UserError, match="rows and columns"):
        check_cohort(data, canvas=canvas)


def test_one_class_stops_training_only_if_the_detector_cannot_train_either(data):
    assert found(run(data), "classifier cannot train", stops=False)
    (data / "lesions.csv").unlink()
    assert found(run(data), "classifier cannot train", stops=True)


def test_a_year_that_gives_the_label_away_is_reported(tmp_path):
    rows = ["image,patient_id,side,view,label,date,site"]
    for number in range(16):
        write_breast(tmp_path / f"{number}.png", number)
        label, year = ("dcis", 2020) if number % 2 else ("normal", 2018)
        rows.append(f"{number}.png,p{number},L,CC,{label},{year}-03-01,{'abcd'[number // 4]}")
    (tmp_path / "manifest.csv").write_text("\n".join(rows))
    report = check_cohort(tmp_path / "manifest.csv", output_dir=tmp_path / "out", split_by="site")
    (warning,) = found(report, "without the pixels", stops=False)
    assert "the year alone" in warning and "AUROC of 1.00" in warning
    assert "patients 8 4 4" in " ".join(report.text.split())


def test_check_replaces_only_its_own_files(data):
    run(data)
    (data.parent / "out/.written.jsonl").unlink()  # then its files are known by their content
    run(data)
    (data.parent / "out/findings.csv").write_text("my notes")
    with pytest.raises(UserError, match="would be lost"):
        run(data)
    assert (data.parent / "out/findings.csv").read_text() == "my notes"


def test_a_file_that_the_manifest_omits_is_a_warning(data):
    write_breast(data / "new.png", seed=30)
    assert found(run(data), "not used", stops=False) == ["new.png: not listed in manifest.csv"]


def test_pictures_are_judged_as_training_judges_them(data):
    cv2.imwrite(data / "bCC.png", 255 - cv2.imread(data / "bCC.png", 0))
    letter = np.full((200, 200), 255, np.uint8)
    for line in range(20, 190, 15):
        cv2.putText(letter, "Dear colleague, thanks", (10, line), 0, 0.45, 0)
    cv2.imwrite(data / "cCC.png", letter)
    report = run(data)
    assert found(report, "put right", stops=False) == ["bCC.png: a negative was inverted"]
    assert [where[:8] for where in found(report, "cannot be used", stops=True)] == ["cCC.png:"]
