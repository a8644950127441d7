from pathlib import Path

import numpy as np

from shared_ops.cohort.records import CohortImage
from shared_ops.reading import Header
from shared_ops.scoring.marks import ScoredImage
from shared_ops.scoring.marks.two_views import with_other_view


def scored(patient, study, side, view, logits):
    name = f"{patient}{study}{side}{view}{logits}"
    image = CohortImage(name, Path(name), Header(8, 8), patient, study, side, view)
    return ScoredImage(image, np.zeros((len(logits), 4)), np.float32(logits), np.zeros((2, 2)))


def test_marks_move_towards_the_same_breasts_other_view_and_no_other_image():
    pair = [scored("A", "1", "L", "CC", [4, 1]), scored("A", "1", "L", "MLO", [-4, -5])]
    alone = [
        scored("A", "1", "R", "MLO", [2]),
        scored("A", "1", "R", "CC", []),
        scored("A", "2", "L", "MLO", [3]),
        scored("A", "1", "L", "ML", [5]),
        scored("B", "1", "L", "CC", [6]),
        scored("", "", "L", "CC", [7]),
        scored("", "", "L", "MLO", [8]),
    ]
    moved = with_other_view(pair + alone, 0.25)
    assert [each.logits.tolist() for each in moved[:2]] == [[2, -1], [-2, -3]]
    assert moved[2:] == alone
