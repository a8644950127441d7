import cv2
import numpy as np
import pytest

from shared_ops.cohort.outlines import from_box
from shared_ops.geometry.judgement import judge
from shared_ops.outputs.contact_sheet import GREEN, captioned, draw_canvas, write_contact_sheet
from shared_ops.reading import Header, Mammogram


def test_the_outline_is_drawn_round_the_lesions_own_pixels():
    pixels = np.zeros((400, 300), np.float32)
    cv2.ellipse(pixels, (300, 200), (150, 180), 0, 0, 360, 0.3, cv2.FILLED)
    pixels[120:150, 230:260] = 1
    lesion = from_box("mass", np.array([[220.0, 110], [270, 160]]), pixels.shape)
    mammogram = Mammogram(pixels, Header(*pixels.shape))
    picture = draw_canvas(judge(mammogram), [lesion], (1024, 512))
    outline, mass = np.argwhere((picture == GREEN).all(axis=2)), np.argwhere(picture[..., 0] > 180)
    assert outline.mean(axis=0) == pytest.approx(mass.mean(axis=0), abs=1)
    assert picture.shape == (320, 160, 3)


def test_tiles_are_laid_out_in_reading_order_whatever_their_names(tmp_path):
    pictures = [np.full((320, 160, 3), level, np.uint8) for level in range(100, 114)]
    tiles = [captioned(picture, "乳房/é\udcff" * 500, "L CC") for picture in pictures]
    write_contact_sheet(tmp_path / "sheet.png", tiles)
    height, width, _ = tiles[0].shape
    corners = cv2.imread(tmp_path / "sheet.png")[::height, ::width, 0]
    assert corners.ravel().tolist() == [*range(100, 114), *[0] * 10]
