import json

import nrrd
import numpy as np
import pytest

SPACING = np.array([0.07, 0.1])  # across, down
ELSEWHERE = (10, 200, 30, 215)
SIGNS = {"LPS": np.array([1, 1, 1]), "RAS": np.array([-1, -1, 1])}


def lps(points, spacing=SPACING):
    """The first pixel's centre is the origin."""
    return np.c_[(np.array(points) - 0.5) * spacing, np.zeros(len(points))]


@pytest.fixture
def markup(drawn):
    def write(form, positions, name="R-MLO.mrk.json", system="LPS", **more):
        points = [
            {"label": f"CC-{at}", "position": position, "positionStatus": "defined"}
            for at, position in enumerate((positions * SIGNS[system]).tolist())
        ]
        own = {"type": form, "coordinateSystem": system, "coordinateUnits": "mm", **more}
        (drawn / name).parent.mkdir(parents=True, exist_ok=True)
        (drawn / name).write_text(json.dumps({"markups": [{**own, "controlPoints": points}]}))

    return write


@pytest.fixture
def segmentation(drawn):
    """Write layers x rows x columns as Slicer does. Each segment is a name, a layer and a value."""

    def write(layers, segments=(("Segment_1", 0, 1),), name="R-MLO.seg.nrrd", **more):
        system, (left, top) = more.get("system", "LPS"), more.get("corner", (0, 0))
        spacing = more.get("spacing", SPACING) / more.get("finer", 1)
        origin = (np.array([left, top]) + 0.5) * spacing - more.get("spacing", SPACING) / 2
        steps = np.diag([*spacing, 1]) * SIGNS[system]
        voxels = np.array(layers)[:, top:, left:].transpose(0, 2, 1)[..., None]
        is_layered = len(layers) > 1
        header = {
            "space": {"LPS": "left-posterior-superior", "RAS": "right-anterior-superior"}[system],
            "space directions": np.vstack([[np.nan] * 3, steps]) if is_layered else steps,
            "space origin": np.r_[origin, 0] * SIGNS[system],
            "kinds": ["list"] * is_layered + ["domain"] * 3,
        }
        if size := more.get("reference"):
            matrix = np.diag([*-spacing, 1, 1])
            matrix[:2, 3] = spacing * (left, top) - origin
            numbers = [*matrix.ravel().tolist(), 0, size[0] - 1, 0, size[1] - 1, 0, size[2] - 1]
            geometry = "".join(f"{number};" for number in numbers)
            header["Segmentation_ConversionParameters"] = (
                f"Oversampling factor|1|Of the reference image geometry.&"
                f"Reference image geometry|{geometry}|Image geometry description string.&"
            )
        for number, (label, layer, value) in enumerate(segments):
            header[f"Segment{number}_Name"] = label
            header[f"Segment{number}_Tags"] = (
                "Segmentation.Status:inprogress|TerminologyEntry:Segmentation category and type - "
                "3D Slicer General Anatomy list~SCT^85756007^Tissue~SCT^85756007^Tissue~^^~"
                "Anatomic codes - DICOM master list~^^~^^|"
            )
            if value:
                header |= {f"Segment{number}_Layer": layer, f"Segment{number}_LabelValue": value}
        nrrd.write(str(drawn / name), voxels if is_layered else voxels[0], header)

    return write


@pytest.mark.parametrize("system", SIGNS)
def test_a_closed_curve_and_an_roi_land_on_the_lesion(either, markup, outlined, system):
    name = f"{either.path.stem}_mass_1.mrk.json"
    markup("ClosedCurve", lps(either.ring[:4]), name, system)
    assert outlined().has_only(either).kind.startswith("mass")
    centre = lps([either.ring[:4].mean(axis=0)])
    roi = {"center": (centre[0] * SIGNS[system]).tolist(), "size": [*either.xywh[2:] * SPACING, 9]}
    markup("ROI", centre, name, system, orientation=[-1, 0, 0, 0, -1, 0, 0, 0, 1], **roi)
    assert outlined().has_only(either).is_box


@pytest.mark.parametrize(
    "tags",
    [
        {"PixelSpacing": [0.09, 0.06]},
        {"ImagerPixelSpacing": None},
        {"ImagerPixelSpacing": None, "PixelSpacing": [0.09, 0.06]},
        {"SOPClassUID": "1.2.840.10008.5.1.4.1.1.7", "PixelSpacing": [0.09, 0.06]},
        {"ImagePositionPatient": [5, 6, 7], "ImageOrientationPatient": [0, 1, 0, 0, 0, -1]},
    ],
)
def test_millimetres_are_those_that_itk_reads(view, markup, outlined, tags):
    itk = pytest.importorskip("itk")
    view.dataset.file_meta.MediaStorageSOPClassUID = tags.get(
        "SOPClassUID", view.dataset.SOPClassUID
    )
    view.change(**tags)
    io = itk.GDCMImageIO.New()
    io.SetFileName(str(view.path))
    io.ReadImageInformation()
    steps = np.array([np.multiply(io.GetDirection(axis), io.GetSpacing(axis)) for axis in (0, 1)])
    markup("ClosedCurve", [io.GetOrigin(axis) for axis in range(3)] + (view.ring - 0.5) @ steps)
    outlined().has_only(view)


@pytest.mark.parametrize("name", ["P1/R-MLO/CC_1.mrk.json", "by_uid/{uid}.mrk.json"])
def test_a_folder_or_a_uid_may_name_the_image(view, add_view, markup, outlined, name):
    add_view("R-MLO", "P2")
    markup("ClosedCurve", lps(view.ring), name.format(uid=view.uid))
    outlined().has_only(view)


def test_markups_that_cannot_be_placed_are_listed(view, markup, drawn, outlined):
    for form, shift, name, words in [
        ("ClosedCurve", 0, "CC_1.mrk.json", "no image"),
        ("ClosedCurve", (0, 0, 2), "R-MLO.mrk.json", "plane"),
        ("ClosedCurve", (90, 0, 0), "R-MLO.mrk.json", "outside"),
        ("Fiducial", 0, "R-MLO.mrk.json", "how large"),
    ]:
        markup(form, lps(view.ring) + shift, name)
        outlined().refused(words)
        (drawn / name).unlink()


@pytest.mark.parametrize("system", SIGNS)
@pytest.mark.parametrize("reference", [None, (189, 251, 1)])
def test_a_cropped_segmentation_lands_on_the_lesion(
    either, segmentation, outlined, system, reference
):
    name = f"{either.path.stem}-Segmentation.seg.nrrd"
    segmentation([either.mask()], name=name, system=system, corner=(31, 17), reference=reference)
    outlined().has_only(either)


@pytest.mark.parametrize("with_values", [True, False])
def test_segments_share_layers_or_have_one_each(view, segmentation, outlined, with_values):
    breast = view.mask((60, 30, 189, 180))
    if with_values:
        layers = [breast, view.mask() + 2 * view.mask(ELSEWHERE)]
        segments = [("Breast", 0, 1), ("Mass", 1, 1), ("calcs", 1, 2)]
    else:
        layers = [breast, view.mask(), view.mask(ELSEWHERE)]
        segments = [(name, None, None) for name in ("Breast", "Mass", "calcs")]
    segmentation(layers, segments)
    result = outlined()
    result.has_only(view, view.box, ELSEWHERE)
    assert {one.kind: one.box for one in result.lesions} == {"mass": view.box, "calcs": ELSEWHERE}


def test_a_finer_grid_or_a_calibrated_spacing_changes_nothing(view, segmentation, outlined):
    doubled = view.mask().repeat(2, 0).repeat(2, 1)
    segmentation([doubled], finer=2, corner=(9, 9), reference=(378, 502, 1))
    outlined().has_only(view)
    segmentation(
        [view.mask()], spacing=np.array([0.3, 0.3]), corner=(9, 9), reference=(189, 251, 1)
    )
    outlined().has_only(view)


@pytest.mark.parametrize("reference", [(189, 251, 4), (150, 251, 1)])
def test_a_segmentation_of_another_volume_is_listed(view, segmentation, outlined, reference):
    segmentation([view.mask()], reference=reference)
    outlined().refused("another size")


@pytest.mark.parametrize("length", [60, -20])
def test_a_damaged_file_keeps_its_image_from_the_detector(
    view, markup, segmentation, drawn, outlined, length
):
    markup("ClosedCurve", lps(view.ring))
    segmentation([view.mask(ELSEWHERE)])
    file = drawn / "R-MLO.seg.nrrd"
    file.write_bytes(file.read_bytes()[:length])
    result = outlined()
    result.has_only(view)
    assert not result.used


def test_the_images_own_name_says_nothing_of_a_markup(add_view, markup, outlined):
    view = add_view("R-MLO", "breast_normal")
    markup("ClosedCurve", lps(view.ring), "breast_normal_R-MLO.mrk.json")
    assert outlined().has_only(view).kind == "lesion"
