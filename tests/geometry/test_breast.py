import csv
import re

import cv2
import numpy as np
import pytest

from shared_ops.geometry.breast import find_breast
from shared_ops.reading import read_mammogram


def tissue_points(pixels):
    return np.argwhere(pixels > 0)[:, ::-1] + 0.5


@pytest.mark.parametrize("shape", [(96, 64), (600, 450), (2000, 1500)])
def test_the_box_is_the_ellipses_with_a_small_margin(draw_breast, shape):
    pixels = draw_breast(shape)
    breast = find_breast(pixels)
    rows, columns = shape
    assert breast.box == pytest.approx((0, 0.1 * rows, 0.6 * columns, 0.9 * rows), abs=0.02 * rows)
    assert breast.chest_wall_left
    assert not breast.contains([(0.55 * columns, 0.12 * rows), (-1, 5), (columns, rows)]).any()


@pytest.mark.parametrize("air", [0, 0.1, 0.3])
def test_dim_fat_round_a_dense_gland_is_kept(draw_breast, air):
    pixels = 0.06 * (draw_breast() > 0) + draw_breast(width=0.3, height=0.4)
    breast = find_breast((pixels + air).astype(np.float32))
    assert breast.contains(tissue_points(pixels)).all()
    assert breast.air == pytest.approx(air, abs=0.005)


def test_black_padding_is_not_taken_for_the_air_of_a_grey_film(draw_breast):
    breast = find_breast(np.pad(draw_breast()[:, ::-1] + 0.15, ((0, 0), (100, 50))))
    assert breast.air == pytest.approx(0.15, abs=0.005)
    assert breast.box == pytest.approx((280, 60, 550, 540), abs=10)
    assert not breast.chest_wall_left


def test_a_label_level_with_the_top_of_the_breast_is_not_a_frame(draw_breast):
    pixels = np.where(draw_breast(height=3) > 0, 0.7, 0).astype(np.float32)
    pixels[40:70, 310:440] = 1
    assert find_breast(pixels).box == pytest.approx((0, 0, 270, 600), abs=10)


@pytest.mark.parametrize("seed", range(5))
def test_an_image_without_air_is_used_whole(draw_breast, seed):
    breast = find_breast(draw_breast(seed=seed)[200:400, :150])
    assert breast.box == (0, 0, 150, 200)
    assert breast.mask.all()
    assert not breast.has_air


@pytest.mark.parametrize(
    ("name", "left", "tissue", "others"),
    [  # shares of the width and height, read off the pictures
        ("film-scan-l-mlo", True, [(0.65, 0.6), (0.44, 0.2)], [(0.8, 0.07), (0.9, 0.99)]),
        ("ge-senographe-r-mlo", False, [(0.5, 0.5), (0.75, 0.05)], [(0.4, 0.5), (0.98, 0.95)]),
    ],
)
def test_real_dicom_files_keep_their_skin_and_lose_the_rest(shared, name, left, tissue, others):
    pixels = read_mammogram(shared / f"data/dicom/{name}.dcm").pixels
    breast = find_breast(pixels)
    assert breast.chest_wall_left == left
    assert breast.contains(np.multiply(tissue, pixels.shape[::-1])).all()
    assert not breast.contains(np.multiply(others, pixels.shape[::-1])).any()


def test_real_lesions_lie_on_the_breast_found(shared):
    """Every fourth mass of CBIS-DDSM, and every lesion of mini-MIAS."""
    cbis, mias = shared / "data/cbis-ddsm-mass", shared / "data/mini-mias"
    centres = []
    for row in list(csv.DictReader((cbis / "lesions.csv").read_text().splitlines()))[::4]:
        centre = [(int(row[f"{axis}_min"]) + int(row[f"{axis}_max"])) / 2 for axis in "xy"]
        centres.append((cbis / row["image"], centre))
    info = (mias / "Info.txt").read_text()
    for name, x, y in re.findall(r"^(mdb\d+) \w \w+ \w +(\d+) +(\d+)", info, re.MULTILINE):
        centres.append((mias / f"{name}.jpg", (int(x), 1024 - int(y))))
    on_breast = [
        find_breast(cv2.imread(path, cv2.IMREAD_GRAYSCALE) / np.float32(255)).contains(centre)
        for path, centre in centres
    ]
    assert len(on_breast) > 500
    assert np.mean(on_breast) >= 0.995


def test_a_collimated_strip_is_not_taken_for_the_air_of_a_grey_detector(draw_breast):
    pixels = draw_breast(height=1.2) + np.float32(0.05)
    pixels[:50], pixels[50:54] = 0, 0.3
    breast = find_breast(pixels)
    assert breast.air == pytest.approx(0.05, abs=0.01)
    assert breast.box == pytest.approx((0, 50, 270, 600), abs=12)
