import shutil
from dataclasses import replace

import cv2
import highdicom as hd
import numpy as np
import pydicom
import pytest
from pydicom.sr.codedict import codes

from shared_ops.errors import UserError
from shared_ops.geometry.placement import Correction
from shared_ops.outputs.dicom import write_dicom_results
from shared_ops.outputs.results import (
    Calibration,
    ImageResult,
    Provenance,
    Results,
)
from shared_ops.scoring.operating_point import OperatingPoint, Output
from tests.outputs.dicom.helpers import (
    BREASTS,
    CLASSIFIER,
    DETECTOR,
    assert_valid,
    classified,
    detected,
    edit,
    groups,
    needs_validators,
    numbers,
    read_back,
    run,
    statuses,
    texts,
    uid_of,
    write_study,
)


@needs_validators
@pytest.mark.parametrize("case", ["marks", "MONOCHROME1", "no findings", "partly", "not analysed"])
def test_a_detectors_objects_are_valid(tmp_path, case):
    paths, marks = write_study(tmp_path, monochrome1=case == "MONOCHROME1")
    skipped = {"partly": ["A/L-CC"], "not analysed": paths}.get(case, [])
    marks = [] if case in ("no findings", "not analysed") else marks
    results = detected(paths, marks, dict.fromkeys(skipped, "a copy of é\\\x00\udcff.dcm"))
    files = write_dicom_results(tmp_path / "out", DETECTOR, results)
    assert len(files) == 6 - len(skipped)
    assert_valid(files)


@needs_validators
def test_a_classifiers_report_is_valid(tmp_path):
    results = classified(write_study(tmp_path)[0], BREASTS)
    (report,) = write_dicom_results(tmp_path / "out", CLASSIFIER, results)
    assert_valid([report])


@needs_validators
@pytest.mark.parametrize("name", ["ge-senographe-r-mlo.dcm", "film-scan-l-mlo.dcm"])
def test_objects_for_real_files_are_valid(shared, tmp_path, name):
    marks = [(name, 1200.5, 900, 1500, 1300, 0.7, True)]
    results = detected({name: shared / "data/dicom" / name}, marks)
    files = write_dicom_results(tmp_path, DETECTOR, results)
    assert len(files) == 3
    assert_valid(files)


@pytest.mark.parametrize("monochrome1", [False, True])
def test_coordinates_read_back_from_each_object_lie_on_the_lesion(tmp_path, monochrome1):
    paths, marks = write_study(tmp_path, monochrome1=monochrome1)
    unflagged = ("A/L-CC", 10, 10, 30, 30, 0.1, False)
    results = detected(paths, [unflagged, *marks])
    report, states = read_back(write_dicom_results(tmp_path / "out", DETECTOR, results))
    regions = report.content.get_planar_roi_measurement_groups()
    assert len(regions) == 2
    for region, (name, *box, score, _) in zip(regions, marks, strict=True):
        image = pydicom.dcmread(paths[name])
        assert region.roi.ContentSequence[0].referenced_sop_instance_uid == image.SOPInstanceUID
        assert region.finding_sites[0].laterality == codes.SCT.Right
        spacing = float(image.ImagerPixelSpacing[0])
        width, height = spacing * (box[2] - box[0]), spacing * (box[3] - box[1])
        expected = {"Score of the mark": score, "Width": width, "Height": height}
        assert numbers(region) == pytest.approx(expected, abs=0.051)
        (drawn,) = states[image.SOPInstanceUID].GraphicAnnotationSequence[0].GraphicObjectSequence
        assert (drawn.GraphicAnnotationUnits, drawn.TrackingUID) == ("PIXEL", region.tracking_uid)
        brightness = 4095 - image.pixel_array if monochrome1 else image.pixel_array
        for points in (region.roi.value, np.reshape(drawn.GraphicData, (-1, 2))):
            assert [*points.min(0), *points.max(0)] == box
            assert (points[0] == points[-1]).all()
            x, y = points[:4].mean(0).astype(int)
            assert brightness[y, x] > 0.8 * 4095
    healthy = states[uid_of(paths["A/L-CC"])]
    assert "GraphicObjectSequence" not in healthy.GraphicAnnotationSequence[0]


def render(image, state, folder):
    assert run("dcmp2pgm", "-p", state, image, folder / "shown.pgm")[0] == 0
    return cv2.imread(str(folder / "shown.pgm"), cv2.IMREAD_GRAYSCALE).astype(int)


@needs_validators
@pytest.mark.parametrize(
    "case",
    [
        *(f"window-{kind}" for kind in ["linear", "several", "none", "empty", "zero-width"]),
        *(f"lut-{kind}" for kind in ["and-window", "words", "8-bit", "65536"]),
        *["mono1", "mono1-inverse", "mono1-lut", "rescale", "signed"],
    ],
)
def test_dcmtk_shows_the_expected_picture_through_the_state(shared, tmp_path, case):
    image = shared / "cases/dicom" / f"{case}.dcm"
    _, state, _ = write_dicom_results(tmp_path, DETECTOR, detected({case: image}))
    expected = cv2.imread(str(image.with_suffix(".png")), cv2.IMREAD_GRAYSCALE)
    assert np.abs(render(image, state, tmp_path) - expected).max() <= 2
    assert_valid([state])


@needs_validators
def test_a_table_over_signed_pixels_keeps_its_place(tmp_path):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "SS", [256, -100, 8])
    table.add_new("LUTData", "US", list(range(256)))
    stored = np.resize(np.arange(-150, 200, dtype="<i2"), (256, 192))
    settings = {"PixelRepresentation": 1, "PixelData": stored.tobytes(), "VOILUTSequence": [table]}
    image = write_study(tmp_path, **settings)[0]["A/L-CC"]
    _, state, _ = write_dicom_results(tmp_path / "out", DETECTOR, detected({"one": image}))
    assert np.abs(render(image, state, tmp_path) - np.clip(stored + 100, 0, 255)).max() <= 1


@needs_validators
def test_a_state_keeps_the_sigmoid_the_shutter_and_the_shape_of_pixels(tmp_path):
    shutter = {
        "ShutterShape": "CIRCULAR",
        "CenterOfCircularShutter": [128, 96],
        "RadiusOfCircularShutter": 90,
    }
    paths, _ = write_study(
        tmp_path, VOILUTFunction="SIGMOID", ImagerPixelSpacing=[0.1, 0.05], **shutter
    )
    files = write_dicom_results(tmp_path / "out", DETECTOR, detected({"one": paths["A/L-CC"]}))
    state = pydicom.dcmread(files[1])
    (window,) = state.SoftcopyVOILUTSequence
    assert (window.WindowCenter, window.WindowWidth) == (2048, 4096)
    assert window.VOILUTFunction == "SIGMOID"
    assert state.DisplayedAreaSelectionSequence[0].PresentationPixelAspectRatio == [2, 1]
    assert {keyword: state.get(keyword) for keyword in shutter} == shutter
    assert_valid(files)


def test_each_breast_has_its_probability_its_views_and_the_prevalence(tmp_path):
    paths, _ = write_study(tmp_path)
    report, _ = read_back(write_dicom_results(tmp_path, CLASSIFIER, classified(paths, BREASTS)))
    expected = [(codes.SCT.Left, codes.SCT.No), (codes.SCT.Right, codes.SCT.Yes)]
    for group, row, (side, flag) in zip(groups(report, "breast"), BREASTS, expected, strict=True):
        assert group.finding_sites[0].laterality == side
        assert group.get_qualitative_evaluations()[0].value == flag
        assert numbers(group) == {
            "Probability of cancer": row[1],
            "Prevalence of cancer assumed": 0.006,
        }
        used = [image.referenced_sop_instance_uid for image in group.source_images]
        assert used == [uid_of(paths[name]) for name in row[0].split("|")]
    assert "Breasts flagged: 1." in texts(report)


def test_a_row_that_a_calibrated_model_left_raw_is_reported_raw(tmp_path):
    outputs = {"joint": Output(calibrated=True, kinds_raw=True)}
    point = OperatingPoint(outputs=outputs, prevalence=0.006)
    cells = [point.calibration_of("single_view"), point.calibration_of("joint")]
    paths, _ = write_study(tmp_path)
    results = classified(paths, BREASTS, cells, dcis=0.0001, invasive=0.0002)
    model = replace(CLASSIFIER, classes=("benign", "dcis", "invasive"))
    report, _ = read_back(write_dicom_results(tmp_path, model, results))
    kinds = ["Score for DCIS, uncalibrated", "Score for invasive cancer, uncalibrated"]
    assert [list(numbers(group)) for group in groups(report, "breast")] == [
        ["Score for cancer, uncalibrated", *kinds],
        ["Probability of cancer", *kinds, "Prevalence of cancer assumed"],
    ]


def test_an_uncalibrated_score_is_not_called_a_probability(tmp_path):
    model = replace(
        CLASSIFIER, calibrated=False, prevalence=None, classes=("benign", "dcis", "invasive")
    )
    paths = {"a": write_study(tmp_path)[0]["A/L-CC"], "c": tmp_path / "A/L-MLO.dcm"}
    results = classified(paths, [("a|c", 0.75, True)], [Calibration()], dcis=0.5, invasive=0.25)
    report, _ = read_back(write_dicom_results(tmp_path, model, results))
    assert numbers(*groups(report, "breast")) == {
        "Score for cancer, uncalibrated": 0.75,
        "Score for DCIS, uncalibrated": 0.5,
        "Score for invasive cancer, uncalibrated": 0.25,
    }


@pytest.mark.parametrize(
    ("skips", "says"), [(0, "No findings"), (1, "Partly analysed"), (4, "Not analysed")]
)
def test_every_image_is_listed_and_only_a_whole_study_has_no_findings(tmp_path, skips, says):
    paths, _ = write_study(tmp_path)
    skipped = {name: f"reason {name}" for name in list(paths)[:skips]}
    for name in skipped:
        paths[name].write_bytes(paths[name].read_bytes()[:-1000])
    report, _ = read_back(write_dicom_results(tmp_path, DETECTOR, detected(paths, (), skipped)))
    assert statuses(report) == {
        uid_of(path): "Not analysed" if name in skipped else "Analysed"
        for name, path in paths.items()
    }
    assert all(words in texts(report) for words in [says, *skipped.values()])
    assert ("no findings" in texts(report).lower()) == (skips == 0)
    assert ("analysed" in report.SeriesDescription) == (skips > 0)


def test_an_image_without_a_prediction_is_not_analysed(tmp_path):
    paths, _ = write_study(tmp_path)
    report, _ = read_back(write_dicom_results(tmp_path, CLASSIFIER, classified(paths, BREASTS[:1])))
    assert statuses(report)[uid_of(paths["A/R-CC"])] == "Not analysed"


def test_objects_join_the_study_name_the_algorithm_and_use_known_codes(tmp_path):
    paths, marks = write_study(tmp_path, AccessionNumber="007", IssuerOfPatientID="Ward")
    source = pydicom.dcmread(paths["A/L-CC"])
    files = write_dicom_results(tmp_path, DETECTOR, detected(paths, marks, {"A/L-CC": "blank"}))
    files += write_dicom_results(tmp_path, CLASSIFIER, classified(paths, BREASTS))
    used = set()
    for result in map(pydicom.dcmread, files):
        for keyword in ["StudyInstanceUID", "PatientID", "AccessionNumber", "IssuerOfPatientID"]:
            assert result.get(keyword) == source.get(keyword)
        assert result.SeriesDescription.startswith("Research use only")
        assert result.ManufacturerModelName in ("MIME-ViT", "MVPT-NET")
        assert (result.SoftwareVersions, result.DeviceSerialNumber) == ("0.1.0", "0123abcd")
        result.walk(
            lambda item, _: used.add((item.get("CodingSchemeDesignator"), item.get("CodeValue")))
        )
    for scheme in ("DCM", "SCT"):
        known = {code.value for code in getattr(codes, scheme).concepts.values()}
        assert {value for name, value in used if name == scheme and value} <= known


def test_the_same_results_make_no_duplicates_wherever_the_files_lie(tmp_path):
    paths, marks = write_study(tmp_path / "first")
    first = write_dicom_results(tmp_path / "out", DETECTOR, detected(paths, marks))
    paths, marks = write_study(tmp_path / "second")
    paths = {f"moved/{name}": path for name, path in reversed(paths.items())}
    marks = [(f"moved/{name}", *box, score + 1e-7, True) for name, *box, score, _ in marks]
    extras = {"copy": paths["moved/A/L-CC"], "report": first[0], "state": first[1]}
    results = detected(paths | extras, marks, dict.fromkeys(extras, "not used"))
    assert write_dicom_results(tmp_path / "out", DETECTOR, results) == first
    assert sorted((tmp_path / "out").iterdir()) == sorted(first)
    assert [path.stem.partition(".")[2] for path in first] == [uid_of(path) for path in first]


def test_different_results_never_share_a_uid(tmp_path):
    paths, (mark, _) = write_study(tmp_path)
    one = {mark[0]: paths[mark[0]]}
    variants = [
        (DETECTOR, detected(one, [mark])),
        (replace(DETECTOR, fingerprint="other"), detected(one, [mark])),
        (DETECTOR, detected(one, [(*mark[:5], 0.876, True)])),
        (DETECTOR, detected(one, [(mark[0], mark[1] + 1, *mark[2:])])),
        (DETECTOR, detected(one)),
        (DETECTOR, detected({"other": paths["A/L-CC"]})),
        (DETECTOR, detected(one, skipped={mark[0]: "blank"})),
        (DETECTOR, detected(one, skipped={mark[0]: "damaged"})),
        (CLASSIFIER, classified(one, [(mark[0], 0.5, True)])),
        (CLASSIFIER, classified(one, [(mark[0], 0.6, True)])),
        (replace(CLASSIFIER, prevalence=0.5), classified(one, [(mark[0], 0.6, True)])),
    ]
    files = [path for variant in variants for path in write_dicom_results(tmp_path, *variant)]
    objects = [pydicom.dcmread(path) for path in files]
    uids = {uid for one in objects for uid in (one.SOPInstanceUID, one.SeriesInstanceUID)}
    assert len(uids) == 2 * len(files) == 50


@pytest.mark.parametrize(
    ("character_set", "name"),
    [
        ("ISO_IR 100", "Müller^Zoë"),
        ("ISO_IR 144", "Иванова^Анна"),
        (["", "ISO 2022 IR 87"], "Yamada^Hanako=山田^花子"),
        ("ISO_IR 192", "王芳"),
    ],
)
def test_names_survive_in_any_character_set(tmp_path, character_set, name):
    paths, _ = write_study(tmp_path, SpecificCharacterSet=character_set, PatientName=name)
    files = write_dicom_results(tmp_path, DETECTOR, detected({"one": paths["A/L-CC"]}))
    assert [pydicom.dcmread(path).PatientName for path in files] == [name] * 3


@needs_validators
@pytest.mark.parametrize(
    "attributes",
    [
        dict.fromkeys(["PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyID"]),
        dict.fromkeys(["StudyDate", "StudyTime", "AccessionNumber", "ImageLaterality"]),
        {"PatientSex": "U", "PatientBirthDate": "00000000", "StudyTime": "09:30:00"},
        {"PatientID": "../../elsewhere", "StudyDate": "2020.01.31"},
    ],
)
def test_a_careless_header_still_gets_valid_results(tmp_path, attributes):
    paths, (mark, _) = write_study(tmp_path, **attributes)
    results = detected({mark[0]: paths[mark[0]]}, [mark])
    files = write_dicom_results(tmp_path / "out", DETECTOR, results)
    assert [path.parent for path in files] == [tmp_path / "out"] * 3
    assert_valid(files)


@pytest.mark.parametrize(
    ("spoil", "when", "says"),
    [
        (lambda path: path.unlink(), "after", "changed or gone"),
        (lambda path: shutil.copy(path.with_stem("L-MLO"), path), "after", "changed or gone"),
        (lambda path: edit(path, SeriesInstanceUID=None), "before", "lacks a series"),
        (lambda path: edit(path, PatientID="B"), "before", "different Patient IDs"),
        (
            lambda path: edit(path, SOPInstanceUID=uid_of(path.with_stem("L-CC"))),
            "before",
            "shares its SOP",
        ),
    ],
)
def test_a_bad_study_is_an_error_once_the_next_has_its_results(tmp_path, spoil, when, says):
    bad, marks = write_study(tmp_path, "A")
    if when == "before":
        spoil(bad["A/R-CC"])
    results = detected(bad | write_study(tmp_path, "B")[0], marks)
    if when == "after":
        spoil(bad["A/R-CC"])
    with pytest.raises(UserError, match=says):
        write_dicom_results(tmp_path / "out", DETECTOR, results)
    assert [pydicom.dcmread(path).PatientID for path in (tmp_path / "out").iterdir()] == ["B"] * 6


def test_a_library_that_fails_or_a_missing_study_uid_is_an_error(tmp_path, monkeypatch):
    paths, _ = write_study(tmp_path, "A", StudyInstanceUID=None)
    with pytest.raises(UserError, match=r"L-CC.dcm has no Study Instance UID"):
        write_dicom_results(tmp_path / "out", DETECTOR, detected(paths))
    monkeypatch.delattr(hd.sr, "ComprehensiveSR")
    with pytest.raises(UserError, match="asked for are missing"):
        write_dicom_results(tmp_path / "out", DETECTOR, detected(write_study(tmp_path, "B")[0]))


def test_pictures_alone_are_an_error_and_beside_dicom_files_a_warning(tmp_path, caplog):
    cv2.imwrite(str(tmp_path / "film.png"), np.eye(64, dtype=np.uint8))
    paths = {"film.png": tmp_path / "film.png"}
    with pytest.raises(UserError, match=r"such as 'film.png', are not DICOM"):
        write_dicom_results(tmp_path / "out", DETECTOR, detected(paths))
    results = detected(paths | write_study(tmp_path)[0])
    assert len(write_dicom_results(tmp_path / "out", DETECTOR, results)) == 6
    assert "such as 'film.png', are not DICOM" in caplog.text


RAW = {"SOPClassUID": pydicom.uid.DigitalMammographyXRayImageStorageForProcessing}
VOLUME = {"SOPClassUID": pydicom.uid.BreastTomosynthesisImageStorage, "NumberOfFrames": 50}
NO_VIEW = {"ViewCodeSequence": None}


@pytest.mark.parametrize(
    ("beside", "absent", "says"),
    [
        (RAW, "", "nothing flagged"),
        (VOLUME | NO_VIEW, "", "nothing flagged"),
        ({}, "", "nothing flagged"),  # a repeat
        (NO_VIEW, "", "partly analysed"),  # a mammogram that could be any view
        (RAW, "A/L-CC", "partly analysed"),
        (VOLUME, "A/L-CC", "partly analysed"),
        ({}, "A/R-MLO", "partly analysed"),
    ],
)
def test_a_study_is_whole_when_its_standard_views_were_analysed(tmp_path, beside, absent, says):
    paths, _ = write_study(tmp_path)
    paths["extra"] = shutil.copy(paths["A/L-CC"], tmp_path / "extra.dcm")
    edit(paths["extra"], SOPInstanceUID="2.25.1", **beside)
    paths.pop(absent, None)
    results = detected(paths, skipped={"extra": "not used"})
    report, states = read_back(write_dicom_results(tmp_path / "out", DETECTOR, results))
    assert report.SeriesDescription.endswith(says)
    assert statuses(report)["2.25.1"] == "Not analysed" and "2.25.1" not in states
    if absent:
        assert f"Standard views not analysed: {absent[2:].replace('-', ' ')}." in texts(report)


def test_a_repeat_is_known_by_its_manifest_row_when_headers_name_no_view(tmp_path):
    paths, _ = write_study(tmp_path, **NO_VIEW)
    paths["extra"] = shutil.copy(paths["A/L-CC"], tmp_path / "extra.dcm")
    edit(paths["extra"], SOPInstanceUID="2.25.1")
    images = detected(paths).images.values()
    listed = [
        replace(one, view=view)
        for one, view in zip(images, ["CC", "MLO"] * 2 + ["CC"], strict=True)
    ]
    results = Results(DETECTOR, list(map(ImageResult, listed[:4])), paths=paths, listed=listed)
    report, _ = read_back(write_dicom_results(tmp_path / "out", DETECTOR, results))
    assert report.SeriesDescription.endswith("nothing flagged")


@needs_validators
@pytest.mark.parametrize(
    ("sop_class", "kept"),
    [
        (pydicom.uid.DigitalXRayImageStorageForPresentation, {"ImageLaterality": "L"}),
        (
            pydicom.uid.SecondaryCaptureImageStorage,
            {"Modality": "OT", "SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage},
        ),
    ],
    ids=["RSNA", "INbreast"],
)
def test_the_bare_headers_of_public_sets_get_valid_results(tmp_path, sop_class, kept):
    path = write_study(tmp_path)[0]["A/L-CC"]
    full, bare = pydicom.dcmread(path), pydicom.Dataset()
    bare.update(full.group_dataset(0x0028))
    for keyword in (
        "PatientID",
        "StudyInstanceUID",
        "SeriesInstanceUID",
        "SOPInstanceUID",
        "PixelData",
    ):
        bare.add(full[keyword])
    bare.update(kept)
    bare.file_meta, bare.preamble = full.file_meta, full.preamble
    bare.file_meta.MediaStorageSOPClassUID = sop_class
    bare.save_as(path)
    results = detected({"one": path}, [("one", 10, 10, 30, 30, 0.9, True)])
    files = write_dicom_results(tmp_path / "out", DETECTOR, results)
    assert_valid(files)
    (state,) = read_back(files)[1].values()
    assert (
        state.ReferencedSeriesSequence[0].ReferencedImageSequence[0].ReferencedSOPClassUID
        == sop_class
    )


@needs_validators
@pytest.mark.parametrize("put_right", [Correction.WINDOW, Correction.NEGATIVE])
def test_a_state_shows_the_picture_as_it_was_put_right(tmp_path, put_right):
    path = write_study(tmp_path)[0]["A/L-CC"]
    stored = pydicom.dcmread(path).pixel_array
    if put_right is Correction.WINDOW:
        edit(path, WindowCenter=128, WindowWidth=256)
    else:
        edit(path, PixelData=(4095 - stored).tobytes())
    results = replace(detected({"one": path}), provenance={"one": Provenance("", put_right)})
    _, state, _ = write_dicom_results(tmp_path / "out", DETECTOR, results)
    assert np.abs(render(path, state, tmp_path) - stored * (255 / 4095)).max() <= 2
    assert_valid([state])


def test_the_report_says_what_was_put_right(tmp_path):
    results = detected(write_study(tmp_path)[0])
    results = replace(results, provenance={"A/L-CC": Provenance(put_right=Correction.NEGATIVE)})
    report, _ = read_back(write_dicom_results(tmp_path / "out", DETECTOR, results))
    assert texts(report).count("Put right first: a negative") == 1


def test_a_skipped_file_with_a_damaged_header_stops_no_other_study(tmp_path):
    damaged = write_study(tmp_path, "A")[0]["A/L-CC"].read_bytes()
    paths = {"good": write_study(tmp_path, "B")[0]["B/L-CC"]}
    for tag in [b"\x20\x00\x0d\x00UI", b"\x08\x00\x16\x00UI", b"\x10\x00\x20\x00LO"]:
        paths[tag.hex()] = tmp_path / tag.hex()
        paths[tag.hex()].write_bytes(damaged.replace(tag, tag[:4] + b"ZZ"))
    results = detected(paths, skipped=dict.fromkeys(list(paths)[1:], "damaged"))
    files = write_dicom_results(tmp_path / "out", DETECTOR, results)
    assert [pydicom.dcmread(path).PatientID for path in files] == ["B"] * 3
