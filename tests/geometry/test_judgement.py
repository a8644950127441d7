import csv
import os

import cv2
import numpy as np
import pytest

from shared_ops.errors import UnusableImage
from shared_ops.geometry.breast import find_breast
from shared_ops.geometry.canvas import WHITE, place_on_canvas
from shared_ops.geometry.digest import digest_keys, picture_digest
from shared_ops.geometry.judgement import judge, read_breast
from shared_ops.geometry.placement import Correction
from shared_ops.geometry.silhouette import Silhouette
from shared_ops.phantoms import KINDS, PhantomBreast, draw_view, phantom_dataset
from shared_ops.reading import Header, Mammogram, read_header

CANVAS = (128, 64)
SEEDS = range(6)


def film(seed, view=None):
    """A phantom of random size, side, view and lesion, in 8 bits."""
    random = np.random.default_rng(seed)
    breast = PhantomBreast("LR"[seed % 2], KINDS[seed % 3], size=random.uniform(0.6, 1))
    shape = (int(random.integers(300, 700)), int(random.integers(200, 300)))
    drawn = draw_view(breast, view or random.choice(["CC", "MLO"]), seed=seed, shape=shape)
    return np.rint(drawn.pixels * 255).astype(np.uint8), drawn.boxes[0]


def judged(picture, **header):
    pixels = np.ascontiguousarray(picture, np.float32) / np.float32(255)
    return judge(Mammogram(pixels, Header(*picture.shape, **header)))


def assert_seen_alike(spoilt, plain, corrections, box_in_spoilt, box_in_plain):
    assert (spoilt.refusal, spoilt.corrections) == ("", corrections)
    (canvas, placement), (expected, its_placement) = (
        place_on_canvas(one, CANVAS) for one in (spoilt, plain)
    )
    assert np.abs(canvas / WHITE - expected / WHITE).max() < 1e-3
    on_canvas = its_placement.boxes_to_canvas(box_in_plain)
    assert placement.boxes_to_stored(on_canvas)[0] == pytest.approx(box_in_spoilt)
    assert digest_keys(picture_digest(spoilt))[1] == digest_keys(picture_digest(plain))[1]


def on_a_page(picture, grey, seed):
    margins = np.random.default_rng(seed).integers(60, 200, (2, 2))
    return np.pad(picture, margins, constant_values=grey), margins[::-1, 0]


def lettered(picture, text, origin, grey=255, scale=1):
    return cv2.putText(picture, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, grey, 2 * scale)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_negative_is_inverted(seed):
    picture, box = film(seed)
    assert_seen_alike(judged(255 - picture), judged(picture), Correction.NEGATIVE, box, box)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_blank_page_is_cut_off(seed):
    picture, box = film(seed)
    page, corner = on_a_page(picture, 255 - 30 * seed, seed)
    shifted = np.add(box, np.tile(corner, 2))
    assert_seen_alike(judged(page), judged(picture), Correction.PAGE, shifted, box)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("clockwise", [False, True])
def test_a_picture_on_its_side_is_turned_by_its_header(seed, clockwise):
    picture, (left, top, right, bottom) = film(seed)
    rows, columns = picture.shape
    turned = np.rot90(picture, -1 if clockwise else 1)
    box = (top, columns - right, bottom, columns - left)
    if clockwise:
        box = (rows - bottom, left, rows - top, right)
    spoilt = judged(turned, on_its_side=True, upside_down=clockwise)
    assert_seen_alike(spoilt, judged(picture), Correction.TURNED, box, (left, top, right, bottom))

    grid = np.zeros((16, 8), np.float32)
    grid[5, 2] = 1
    placement = place_on_canvas(spoilt, CANVAS)[1]
    peak = np.unravel_index(placement.grid_to_stored(grid).argmax(), turned.shape)
    assert placement.to_canvas(np.add(peak[::-1], 0.5))[0] == pytest.approx((20, 44), abs=1)


@pytest.mark.parametrize("turns", [1, 3])
def test_without_a_header_only_the_pectoral_muscle_tells_which_end_is_up(turns):
    mlo = film(0, "MLO")[0]
    cv2.fillPoly(mlo, [np.array([(0, 0), (90, 0), (0, 250)])], 170)
    spoilt = judged(np.rot90(mlo, turns))
    assert (spoilt.refusal, spoilt.corrections) == ("", Correction.TURNED)
    assert np.array_equal(*(place_on_canvas(one, CANVAS)[0] for one in (spoilt, judged(mlo))))
    assert "which end is up" in judged(np.rot90(film(0, "CC")[0], turns)).refusal


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("grey", [0, 45, 110])
def test_a_screenshot_is_refused(seed, grey):
    window, _ = on_a_page(film(seed)[0], grey, seed)
    window[:20] = 200
    assert "screenshot" in judged(lettered(window, "Name^Case", (5, 48))).refusal


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("page", ["grainy", "shaded", "above", "in a corner"])
def test_a_page_that_cannot_be_cut_off_is_neither_tissue_nor_air(seed, page):
    picture = film(2 * seed, "MLO")[0]
    cv2.fillPoly(picture, [np.array([(0, 0), (110, 0), (0, 260)])], 235)
    margins = {"above": ((200, 0), (0, 0)), "in a corner": ((200, 0), (100, 0))}.get(page, 120)
    is_paper = np.pad(np.zeros(picture.shape, bool), margins, constant_values=True)
    paper = {
        "grainy": np.random.default_rng(seed).normal(235, 5, is_paper.shape),
        "shaded": np.linspace(210, 250, len(is_paper))[:, None],
    }.get(page, 235)
    assert judged(np.where(is_paper, paper, np.pad(picture, margins))).refusal


@pytest.mark.parametrize("seed", SEEDS)
def test_lettering_on_a_film_that_is_padded_with_black_does_no_harm(seed):
    padded = np.pad(film(2 * seed, "CC")[0], 100)
    verdict = judged(lettered(padded.copy(), "L CC", (padded.shape[1] - 180, 125)))
    assert (verdict.refusal, verdict.breast.box) == ("", judged(padded).breast.box)
    padded[len(padded) // 2 :][:25, 85:110] = 255  # across the chest wall
    assert not judged(padded).refusal


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("gap", [0, 25])
def test_two_views_in_one_picture_are_refused(seed, gap):
    one = film(2 * seed)[0]
    other = cv2.resize(film(2 * seed + 12)[0], one.shape[::-1])
    between = np.zeros((len(one), gap), np.uint8)
    for pair in ([other[:, ::-1], one], [other, one], [one, other[:, ::-1]]):
        assert judged(np.hstack([pair[0], between, pair[1]])).refusal
    assert judged(np.vstack([one, other])).refusal


def others():
    random, (y, x) = np.random.default_rng(0), np.mgrid[:400, :300]
    letter = np.full((400, 300), 255, np.uint8)
    for row in range(30, 380, 24):
        cv2.putText(letter, "A line of a request form", (15, row), cv2.FONT_HERSHEY_PLAIN, 1, 0)
    tissue = 120 + 20 * cv2.resize(random.normal(size=(40, 30)), (300, 400))
    layers = [cv2.resize(random.normal(size=(n, n // 5)), (300, 400)) for n in (15, 100)]
    return {
        "letter": letter,
        "label": lettered(np.zeros((400, 300), np.uint8), "L CC", (100, 70), scale=2),
        "lesion mask": 255 * (np.hypot(x - 100, y - 200) < 40),
        "breast mask": 255 * (film(0)[0] > 0),
        "noise": random.integers(0, 256, (400, 300)),
        "slope": 0.3 * x + 0.2 * y,
        "slice of a body": tissue * (np.hypot((x - 150) / 140, (y - 200) / 110) < 1),
        "ultrasound": 100 + 25 * layers[0] + 12 * layers[1],
        "dot": np.array([[0, 255]]),
        "thread": random.integers(0, 256, (3, 60_000)),
    }


@pytest.mark.parametrize("name", others())
def test_what_is_no_mammogram_is_refused(name):
    assert "mammogram" in judged(others()[name]).refusal


@pytest.mark.parametrize("seed", SEEDS)
def test_unusual_breasts_pass_unchanged(seed):
    picture = film(2 * seed)[0]
    left, top, right, bottom = judged(picture).breast.box
    centre, axes = (0, (top + bottom) // 2), (right * 2 // 3, (bottom - top) // 3)
    implant = cv2.ellipse(picture.copy(), centre, axes, 0, 0, 360, 255, -1)
    for unusual in (
        picture[top + 8 : bottom - 8, left : right - 8],
        implant,
        implant[top:bottom, left:right],
        np.pad(picture, ((400, 400), (0, 900))),
        np.pad(picture, ((0, 0), (150, 150))),
        picture // 8,
        40 + picture * 0.8,
    ):
        verdict = judged(unusual)
        assert (verdict.refusal, verdict.corrections) == ("", Correction.NONE)


def test_the_hollow_that_an_implant_leaves_in_an_inverted_crop_is_not_air():
    inverted = np.full((400, 200), 0.8, np.float32)
    cv2.ellipse(inverted, (0, 200), (90, 135), 0, 0, 360, 0, -1)
    cv2.fillPoly(inverted, [np.array([(110, 0), (200, 0), (200, 130)])], 0)
    assert Silhouette(find_breast(inverted)).open_air() == 0


def test_a_copy_at_another_depth_shares_a_key_and_another_picture_does_not():
    levels = film(0)[0].astype(np.float32)

    def keys(pixels):
        return set(digest_keys(picture_digest(judge(Mammogram(pixels, Header(*pixels.shape))))))

    plain = keys(levels / np.float32(255))
    for copy in (levels * 257 / 65535, levels * 256 / 65535, levels * 16 / 4095, levels / 4095):
        assert plain & keys(copy)
    other = cv2.resize(film(6)[0], levels.shape[::-1])
    assert not plain & keys(other / np.float32(255))


def test_a_file_that_was_replaced_since_it_was_listed_is_refused(tmp_path):
    path, view = tmp_path / "image.dcm", draw_view(PhantomBreast(), "CC")
    phantom_dataset(view, patient_id="A").save_as(path)
    listed, status = read_header(path), path.stat()
    assert read_breast(path, listed).header.patient_id == "A"
    phantom_dataset(view, patient_id="B").save_as(path)
    for _ in ("as written", "with the old time"):
        with pytest.raises(UnusableImage, match="replaced"):
            read_breast(path, listed)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_picture_that_was_replaced_by_one_of_its_size_and_time_is_refused(tmp_path):
    path, picture = tmp_path / "image.pgm", film(0)[0]
    cv2.imwrite(path, picture)
    listed, status = read_header(path), path.stat()
    assert not read_breast(path, listed).refusal
    cv2.imwrite(path, picture[:, ::-1])
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # the file system's clock is coarse
        path.touch()
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(UnusableImage, match="replaced"):
        read_breast(path, listed)


def test_the_shared_pictures_are_put_right_or_refused(shared):
    folder = shared / "cases/pictures"
    for row in csv.DictReader((folder / "expected.csv").read_text().splitlines()):
        try:
            canvas = place_on_canvas(read_breast(folder / row["file"]), CANVAS)[0]
        except UnusableImage as error:
            assert "skipped" in row["outcome"], row
            assert row["plain"] or "mammogram" in error.reason, row
        else:
            assert "same" in row["outcome"], row
            plain = place_on_canvas(read_breast(folder / row["plain"]), CANVAS)[0]
            assert np.abs(canvas / WHITE - plain / WHITE).mean() < 0.002, row


@pytest.mark.parametrize("images", ["cbis-ddsm-mass/images", "mini-mias", "mcbd/images"])
def test_real_images_pass_and_their_negatives_are_inverted(shared, images):
    files = sorted((shared / "data" / images).glob("*.jpg"))
    for file in files[:: len(files) // 20]:
        picture = cv2.imread(file, cv2.IMREAD_GRAYSCALE)
        verdicts = [(one.refusal, one.corrections) for one in map(judged, (picture, 255 - picture))]
        assert verdicts == [("", Correction.NONE), ("", Correction.NEGATIVE)], file
