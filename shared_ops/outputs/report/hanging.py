"""Films hung as radiologists hang them: right and left back to back, CC and then MLO."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest

from shared_ops.outputs.report.films import BLANK_WIDTH, Box, Film, draw_film
from shared_ops.outputs.results import ImageResult, Prediction, Results
from shared_ops.parallel import map_ahead

MOST_FILMS = 8  # of one study
MOST_BOXES = 20  # of each kind, on one film

Hanging = list[tuple[Film, ...]]  # pairs, or a film alone


@dataclass(frozen=True, slots=True)
class Exhibit:
    """Predictions to be shown together, the most important first."""

    cases: Sequence[Prediction]
    score: float | None  # the mark with this score is drawn even if it is not flagged


def draw_exhibits(
    results: Results, exhibits: Sequence[Exhibit], *, with_truth: bool
) -> list[list[Film]]:
    """Each exhibit's films: with a detector's marks, or a classifier's heat maps."""

    def draw(job: tuple[Prediction, int, float | None]) -> Film:
        case, view, score = job
        image, heat_map = case.images[view], None
        boxes = [Box(lesion.box, "truth") for lesion in image.lesions[:MOST_BOXES] if with_truth]
        if isinstance(case, ImageResult):
            boxes += [
                Box(mark.box, "flagged" if mark.flagged else "candidate", mark.score)
                for mark in case.marks
                if mark.flagged or mark.score == score
            ][:MOST_BOXES]
        elif case.heat_maps:
            heat_map = case.heat_maps[view]
        return draw_film(image, boxes, heat_map, results.provenance_of(image))

    jobs = [
        [(case, view, each.score) for case in each.cases for view in range(len(case.images))]
        for each in exhibits
    ]
    jobs = [own[:MOST_FILMS] for own in jobs]
    films = iter(list(map_ahead(draw, chain.from_iterable(jobs))))
    return [list(islice(films, len(own))) for own in jobs]


def hang(films: Sequence[Film]) -> Hanging:
    """Pair the sides of each view. Repeats make further pairs, and unknown sides come last."""
    hanging: Hanging = []
    views = {film.view for film in films}
    for view in sorted(views, key=lambda view: (view != "CC", view != "MLO", view)):
        sides = [[f for f in films if (f.side, f.view) == (side, view)] for side in "RL"]
        for turn, (right, left) in enumerate(zip_longest(*sides)):
            if turn:
                hanging.append(tuple(film for film in (right, left) if film))
            else:
                hanging.append((right or _absent("R", view), left or _absent("L", view)))
    return hanging + [(film,) for film in films if not film.side]


def _absent(side: str, view: str) -> Film:
    return Film(side, view, width=BLANK_WIDTH // 2, note="None shown")
