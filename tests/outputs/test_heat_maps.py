import gzip
import struct
from dataclasses import replace
from types import SimpleNamespace

import cv2
import nibabel
import numpy as np
import pytest

from shared_ops.cohort.records import CohortImage
from shared_ops.cohort.tables import read_table
from shared_ops.geometry.placement import Placement
from shared_ops.outputs.heat_maps import write_heat_maps
from shared_ops.outputs.results import HeatMap, ImageResult, Results
from shared_ops.phantoms import write_phantoms
from shared_ops.reading import Header, read_header

SHAPE = (60, 50)
# Columns 20 to 50 are mirrored onto the canvas, so the hot cell is x 40 to 50, y 10 to 20.
PLACEMENT = Placement(SHAPE, (120, 60), (20, 0, 50, 60), (0, 0, 60, 120), flip_x=True)
GRID = np.zeros((6, 3), np.float32)
GRID[1, 0] = 0.8


def written(folder, images):
    cases = []
    for image in images:
        placement = replace(PLACEMENT, stored_shape=(image.header.rows, image.header.columns))
        cases.append(ImageResult(image, heat_maps=(HeatMap(GRID, placement),)))
    results = Results(SimpleNamespace(kind="detector"), cases)
    write_heat_maps(folder, results)
    return read_table(folder / "heat_maps" / "index.csv")


def map_of(source, folder):
    index = written(folder, [CohortImage(source.name, source, read_header(source))])
    return folder / "heat_maps" / index["nifti"].iloc[0]


def test_both_files_are_hot_over_the_stored_pixels_of_the_hot_cell(tmp_path):
    image = CohortImage("a.dcm", tmp_path / "a.dcm", Header(*SHAPE, spacing=(0.1, 0.2)))
    row = written(tmp_path, [image]).iloc[0]
    png = cv2.imread(str(tmp_path / "heat_maps" / row["png"]), cv2.IMREAD_UNCHANGED)
    assert png.shape == SHAPE
    assert np.flatnonzero(png[:, 47] > 102).tolist() == list(range(10, 20))
    assert np.flatnonzero(png[14] > 102).tolist() == list(range(40, 50))
    assert not png[:, :20].any()

    # By the byte offsets of nifti1.h.
    data = gzip.decompress((tmp_path / "heat_maps" / row["nifti"]).read_bytes())
    assert struct.unpack_from("<3h", data, 42) == (50, 60, 1)
    offset, slope, intercept = struct.unpack_from("<3f", data, 108)
    assert (slope, intercept) == pytest.approx((1 / 255, 0))
    assert data[int(offset) :] == png.tobytes()
    to_ras = np.reshape(struct.unpack_from("<12f", data, 280), (3, 4))
    np.testing.assert_allclose(to_ras, np.diag([-0.2, -0.1, 1, 0])[:3], atol=1e-7)


@pytest.mark.parametrize("shape", [(50, 60), (50, 1, 60)])
def test_a_nifti_source_lends_its_place_in_space(tmp_path, shape):
    affine = np.array([[0, 0.3, 0, 5], [-0.2, 0, 0, -7], [0, 0, 2, 9], [0, 0, 0, 1]])
    nibabel.Nifti1Image(np.ones(shape, np.int16), affine).to_filename(tmp_path / "a.nii.gz")
    heat = nibabel.load(map_of(tmp_path / "a.nii.gz", tmp_path))
    assert heat.shape == shape
    np.testing.assert_allclose(heat.affine, affine, atol=1e-6)
    assert heat.get_fdata().squeeze()[47, 14] == pytest.approx(0.76, abs=0.01)


@pytest.mark.parametrize("suffix", [".dcm", ".png", ".nrrd", ".mha"])
def test_itk_puts_the_map_where_it_puts_the_source(tmp_path, suffix):
    itk = pytest.importorskip("itk", reason="needs the itk extra")
    source = tmp_path / f"a{suffix}"
    if suffix == ".dcm":
        source = next(write_phantoms(tmp_path / "data", patients=1).parent.rglob("*.dcm"))
    else:
        picture = itk.image_from_array(np.arange(3000).reshape(SHAPE).astype(np.uint8))
        if suffix != ".png":
            picture.SetSpacing((0.2, 0.3))
            picture.SetOrigin((4, -9))
            picture.SetDirection(np.array([[0.0, -1.0], [1.0, 0.0]]))
        itk.imwrite(picture, str(source))

    def corners(path):
        reader = itk.ImageFileReader[itk.Image[itk.F, 3]].New(FileName=str(path))
        reader.Update()
        image = reader.GetOutput()
        columns, rows, _ = itk.size(image)
        indices = [(0, 0, 0), (columns, 0, 0), (0, rows, 0)]
        return [list(image.TransformIndexToPhysicalPoint(index)) for index in indices]

    np.testing.assert_allclose(corners(map_of(source, tmp_path)), corners(source), atol=1e-4)


def test_any_image_names_give_distinct_files_inside_the_folder(tmp_path):
    names = ["../../a.png", "A.png", "a.png", "a.dcm", "=1+1", "乳房", "CON", "x" * 400, "index"]
    index = written(tmp_path, [CohortImage(n, tmp_path / "a", Header(*SHAPE)) for n in names])
    assert index["image"].tolist() == names
    files = [*index["png"], *index["nifti"], "index.csv"]
    assert len({name.lower() for name in files}) == 2 * len(names) + 1
    on_disk = {path for path in tmp_path.rglob("*") if path.is_file()}
    assert on_disk == {tmp_path / "heat_maps" / name for name in files}


@pytest.mark.parametrize("replaced", [False, True])
def test_a_nifti_source_that_is_gone_gets_no_map_in_a_guessed_place(tmp_path, caplog, replaced):
    path = tmp_path / "a.nii"
    nibabel.Nifti1Image(np.ones((50, 60), np.int16), np.eye(4)).to_filename(path)
    image = CohortImage("a.nii", path, read_header(path))
    path.unlink()
    if replaced:
        nibabel.Nifti1Image(np.ones((70, 60), np.int16), np.eye(4)).to_filename(path)
    assert written(tmp_path, [image]).iloc[0].tolist() == ["a.nii", "00001_a.png", "", "detector"]
    assert "has changed or gone" in caplog.text


@pytest.mark.parametrize("shape", [(3, 60_000), (60_000, 3), (1, 2)])
def test_an_extreme_shape_gets_its_maps(tmp_path, shape):
    image = CohortImage("a.png", tmp_path / "a.png", Header(*shape))
    placement = Placement(shape, (120, 60), (0, 0, *shape[::-1]), (0, 0, 60, 120))
    heat_map = HeatMap(np.full((6, 3), 0.8, np.float32), placement)
    _, png, nifti = write_heat_maps(
        tmp_path,
        Results(SimpleNamespace(kind="detector"), [ImageResult(image, heat_maps=(heat_map,))]),
    )
    assert cv2.imread(str(png), cv2.IMREAD_UNCHANGED).shape == shape
    np.testing.assert_allclose(
        nibabel.load(nifti).get_fdata(), np.full((*shape[::-1], 1), 0.8), atol=0.01
    )
