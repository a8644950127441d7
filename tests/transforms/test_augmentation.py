import numpy as np
import pytest

from shared_ops.geometry.canvas import WHITE, place_on_canvas
from shared_ops.phantoms import PhantomBreast, draw_view
from shared_ops.reading import Header, Mammogram
from shared_ops.transforms.augmentation import RandContrastd, RandProcessingd, RandWarpd
from shared_ops.transforms.lesions import lesion_cover


def test_an_outline_follows_its_pixels_through_any_warp():
    image = np.zeros((1, 128, 64), np.uint16)
    image[0, 40:52, 24:32] = 60000
    outline = np.array([[24, 40], [32, 40], [32, 52], [24, 52]], float)
    warp = RandWarpd(flip=True, rotation=40, zoom=0.2, shift=0.05)
    centres = []
    for seed in range(30):
        sample = warp.set_random_state(seed)({"image": image, "lesions": [[[outline]]]})
        pixels, centre = sample["image"][0].astype(float), sample["lesions"][0][0][0].mean(0)
        rows, columns = np.indices(pixels.shape) + 0.5
        mass = [np.average(columns, weights=pixels), np.average(rows, weights=pixels)]
        np.testing.assert_allclose(centre, mass, atol=0.1)
        centres.append(centre[1])
    assert min(centres) < 55 and max(centres) > 73  # both ways up


def test_a_flip_alone_moves_no_pixel_sideways_and_blurs_none():
    image = np.random.default_rng(0).integers(0, 65535, (1, 32, 16)).astype(np.uint16)
    warp = RandWarpd(flip=True)
    seen = {
        warp.set_random_state(seed)({"image": image, "lesions": [[]]})["image"].tobytes()
        for seed in range(10)
    }
    assert seen == {image.tobytes(), image[:, ::-1].tobytes()}


def test_contrast_keeps_air_black_and_grey_levels_in_order():
    ramp = np.arange(0, 65536, 257, dtype=np.uint16).reshape(1, 16, 16)
    changed = RandContrastd(0.3).set_random_state(0)({"image": ramp})["image"].ravel()
    assert changed[0] == 0
    assert (np.diff(changed.astype(int)) > 0).all()
    assert not np.array_equal(changed, ramp.ravel())


def test_sharpening_raises_an_edge_and_leaves_air_and_even_tissue_alone():
    image = np.zeros((1, 256, 128), np.uint16)
    image[..., :64] = 20000
    draws = [RandContrastd(sharpen=1).set_random_state(n)({"image": image}) for n in range(10)]
    changed = np.concatenate([draw["image"] for draw in draws])
    assert (changed[..., 64:] == 0).all() and (changed[..., :40] == 20000).all()
    assert changed[..., 63].min() == 20000 and changed[..., 63].max() > 24000


def test_cover_adds_up_to_the_area_of_a_circle():
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    circle = np.column_stack([60 + 25 * np.cos(angles), 90 + 25 * np.sin(angles)])
    area = lesion_cover([circle], (512, 256), 16).sum() * 16**2
    np.testing.assert_allclose(area, np.pi * 25**2, rtol=0.015)


def test_skipping_the_air_loses_no_tissue(monkeypatch):
    image = np.zeros((1, 96, 64), np.uint16)
    image[..., :20] = 60000
    warp = RandWarpd(rotation=180, zoom=0.5, shift=0.3)

    def warped():
        sample = {"image": image, "lesions": [[]]}
        return [warp.set_random_state(seed)(sample)["image"] for seed in range(300)]

    narrow = warped()
    monkeypatch.setattr("shared_ops.transforms.augmentation.tissue_width", lambda _: 10**6)
    assert np.abs(np.array(narrow, int) - warped()).max() <= 2


@pytest.mark.parametrize("seed", range(4))
def test_another_vendors_look_keeps_the_air_the_scale_and_the_mass(seed):
    view = draw_view(PhantomBreast(lesion="round mass"), "CC", seed=seed)
    canvas, placement = place_on_canvas(Mammogram(view.pixels, Header(256, 192)), (256, 128))
    left, top, right, bottom = placement.boxes_to_canvas(view.boxes)[0].astype(int)
    (changed,) = RandProcessingd(1).set_random_state(seed)({"image": canvas[None]})["image"]
    assert not changed[canvas == 0].any()
    assert np.abs(changed / WHITE - canvas / WHITE).mean() > 0.005
    assert np.median(changed[canvas > 0]) / WHITE == pytest.approx(0.4, abs=0.02)
    assert np.median(changed[top:bottom, left:right]) > 0.5 * WHITE


def test_no_processing_draws_no_random_number():
    transform = RandProcessingd(0).set_random_state(0)
    transform({"image": np.ones((1, 8, 8), np.uint16)})
    assert transform.R.rand() == np.random.RandomState(0).rand()
