import cv2
import numpy as np
import pytest

from shared_ops.errors import UserError
from shared_ops.geometry.canvas import FITS, WHITE, place_on_canvas
from shared_ops.reading.mammogram import Header, Mammogram


def place(pixels, canvas=(256, 128), fit="breast", *, upside_down=False):
    header = Header(*pixels.shape, upside_down=upside_down)
    return place_on_canvas(Mammogram(pixels.astype(np.float32), header), canvas, fit)


def difference(first, second):
    return np.abs(place(first)[0] / WHITE - place(second)[0] / WHITE).mean()


def labelled(pixels):
    letters = np.zeros(pixels.shape, np.uint8)
    cv2.putText(letters, "L MLO", (290, 70), cv2.FONT_HERSHEY_SIMPLEX, 1.4, 255, 4)
    letters[500:560, 340:420] = 255
    return np.maximum(pixels, letters / 255)


def fogged(pixels):
    noise = np.random.default_rng(0).normal(0, 0.02, pixels.shape)
    return 0.2 + 0.8 * pixels + noise * (pixels == 0)


@pytest.mark.parametrize("fit", FITS)
def test_an_image_and_its_mirror_give_exactly_the_same_canvas(draw_breast, fit):
    rng = np.random.default_rng(1)
    for seed in range(8):
        pixels = fogged(labelled(draw_breast(rng.integers(60, 1700, 2), seed=seed)))
        assert np.array_equal(place(pixels, fit=fit)[0], place(pixels[:, ::-1], fit=fit)[0])


@pytest.mark.parametrize("fit", FITS)
def test_a_box_goes_where_its_pixels_went(draw_breast, fit):
    rng = np.random.default_rng(2)
    for _ in range(12):
        pixels = np.minimum(draw_breast(), 0.4)
        x, y = rng.integers((10, 200), (120, 350))
        pixels[y : y + 30, x : x + 40] = 1
        pixels = np.pad(pixels, rng.integers(0, 60, (2, 2)))[:, :: rng.choice([1, -1])]
        rows, columns = np.nonzero(pixels == 1)
        box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        canvas = tuple(rng.integers(100, 900, 2).tolist())
        picture, placement = place(pixels, canvas, fit, upside_down=rng.random() < 0.5)
        rows, columns = np.nonzero(picture > 0.6 * WHITE)
        seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert placement.boxes_to_canvas(box)[0] == pytest.approx(seen, abs=1)


def test_an_upside_down_image_is_set_upright(draw_breast):
    pixels = draw_breast()
    pixels[130:170, :40] = 1
    picture, _ = place(pixels[::-1, ::-1], upside_down=True)
    assert np.nonzero(picture > 0.9 * WHITE)[0].max() < 128


@pytest.mark.parametrize("width", [0.2, 0.95])
def test_the_breast_fills_the_canvas_from_the_left_with_its_aspect_kept(draw_breast, width):
    pixels = draw_breast(width=width)[:, ::-1]
    picture, placement = place(pixels)
    x_scale, y_scale = placement.scale
    assert x_scale == pytest.approx(y_scale, rel=0.01)
    assert (picture > 0).sum() == pytest.approx((pixels > 0).sum() * x_scale * y_scale, rel=0.04)
    assert picture[128, 0] > 0
    assert max(picture.any(axis=0).mean(), picture.any(axis=1).mean()) > 0.96


def test_pad_keeps_the_whole_image_and_its_aspect_and_whole_stretches_it(draw_breast):
    corners = [(450, 0), (0, 600)]
    padded, stretched = (place(draw_breast()[:, ::-1], (200, 200), f)[1] for f in ("pad", "whole"))
    assert padded.to_canvas(corners) == pytest.approx(np.array([(0, 0), (150, 200)]))
    assert stretched.to_canvas(corners) == pytest.approx(np.array([(0, 0), (200, 200)]))


@pytest.mark.parametrize("thickness", [3, 20, 60])
def test_a_white_frame_round_the_image_changes_nothing(draw_breast, thickness):
    assert difference(draw_breast(), np.pad(draw_breast(), thickness, constant_values=1)) == 0


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("spoil", [labelled, fogged, lambda pixels: pixels / 16])
def test_a_label_grey_air_or_a_dim_window_barely_changes_the_canvas(draw_breast, spoil, seed):
    assert difference(draw_breast(seed=seed), spoil(draw_breast(seed=seed))) < 0.01


def test_bright_lesions_keep_their_order(draw_breast):
    pixels = draw_breast() / 2
    points = [(50, 200), (50, 300), (50, 400)]
    for (x, y), level in zip(points, (0.5, 0.75, 1), strict=True):
        pixels[y - 5 : y + 5, x - 5 : x + 5] = level
    picture, placement = place(pixels)
    x, y = placement.to_canvas(points).astype(int).T
    assert (np.diff(picture[y, x].astype(int)) > 256).all()


def test_shrinking_misses_no_single_bright_pixel(draw_breast):
    pixels = np.minimum(draw_breast((1200, 900)), 0.3)
    points = [(100 + 21 * step, 400 + 23 * step) for step in range(10)]
    pixels[*np.transpose(points)[::-1]] = 1
    picture, placement = place(pixels)
    for x, y in placement.to_canvas(np.add(points, 0.5)).astype(int):
        assert picture[y - 1 : y + 2, x - 1 : x + 2].max() > 0.41 * WHITE


def test_any_picture_gives_a_canvas():
    rng = np.random.default_rng(3)
    for _ in range(150):
        shape = rng.choice([1, 2, 5, 33, 500], 2)
        pixels = rng.random(shape) * (rng.random(shape) < rng.choice([0, 0.001, 0.5, 1]))
        with np.errstate(all="raise"):
            picture, placement = place(pixels, (64, 32), rng.choice(FITS))
        assert picture.shape == (64, 32)
        assert np.isfinite(placement.to_stored([(0, 0)])).all()


def test_an_unknown_fit_is_refused_with_the_valid_ones(draw_breast):
    with pytest.raises(UserError, match="breast, pad, whole"):
        place(draw_breast(), fit="crop")
