import numpy as np

from shared_ops.methods.cells import cell_targets, cell_weights
from shared_ops.methods.peaks import MAX_MARKS, find_marks

CANVAS = (512, 256)  # cells of 16 pixels


def lesion(left, top, right, bottom):
    return [np.array([[left, top], [right, top], [right, bottom], [left, bottom]], float)]


def test_a_cell_is_positive_above_a_fifth_covered():
    # It covers cell (2, 1), a quarter of (2, 2) and an eighth of (3, 1).
    cells = cell_targets([lesion(16, 32, 36, 50)], CANVAS, keep_small=False)
    assert np.argwhere(cells).tolist() == [[2, 1], [2, 2]]


def test_a_small_lesion_keeps_its_best_cell_outside_the_paper_rule():
    small, point = lesion(47, 100, 50, 102), [np.array([[200.5, 300.5]])]
    assert not cell_targets([small, point], CANVAS, keep_small=False).any()
    cells = cell_targets([small, point], CANVAS, keep_small=True)
    assert np.argwhere(cells).tolist() == [[6, 3], [18, 12]]


def test_a_lesion_moved_off_the_canvas_marks_nothing():
    assert not cell_targets([lesion(-50, 10, -20, 40)], CANVAS, keep_small=True).any()


def test_overlapping_lesions_do_not_cancel():
    twice = [lesion(16, 16, 32, 32)] * 2
    assert np.argwhere(cell_targets(twice, CANVAS, keep_small=False)).tolist() == [[1, 1]]


def test_a_small_and_a_large_lesion_weigh_the_same():
    weights = cell_weights([lesion(16, 16, 20, 20), lesion(64, 64, 128, 112)], CANVAS)
    assert weights[1, 1] == 6
    assert (weights[4:7, 4:8] == 0.5).all()
    assert (weights != 1).sum() == 13


def test_a_faint_tail_does_not_drag_a_mark_off_its_peak():
    logits = np.full((32, 16), -9, np.float32)
    logits[10, 4], logits[10, 5:9] = 6, 1
    box = find_marks(logits, 16)[0][0]
    assert 64 < (box[0] + box[2]) / 2 < 80


def test_each_group_of_cells_is_one_mark_and_the_likeliest_is_first():
    logits = np.full((32, 16), -9, np.float32)
    logits[4:7, 2:4] = 1  # a plateau: six peaks, and one lesion
    logits[20, 10] = 3
    boxes, scores = find_marks(logits, 16)
    assert scores[:2].tolist() == [3, 1]
    assert (scores[2:] == -9).all()
    np.testing.assert_allclose(boxes[:2], [[160, 320, 176, 336], [32, 64, 64, 112]], atol=4)


def test_noise_gives_a_bounded_number_of_marks_inside_the_canvas():
    for seed in range(20):
        logits = np.random.default_rng(seed).normal(-4, 2, (32, 16)).astype(np.float32)
        boxes, scores = find_marks(logits, 16)
        assert len(boxes) == MAX_MARKS
        assert scores[0] == logits.max()
        assert (np.diff(scores) <= 0).all()
        assert (boxes >= 0).all() and (boxes[:, 2:] <= (256, 512)).all()
