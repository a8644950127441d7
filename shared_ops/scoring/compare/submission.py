"""Reading what an evaluation, another tool or a radiologist said about a cohort's cases."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypedDict, TypeVar

import numpy as np
import pandas as pd

from shared_ops.cohort.cells import is_empty, parse_word
from shared_ops.cohort.coordinates import decimal_marks, parse_coordinate
from shared_ops.cohort.lesions import BOX
from shared_ops.cohort.paths import Locator, find_table
from shared_ops.cohort.records import Breast, Cohort, CohortImage
from shared_ops.cohort.tables import read_table
from shared_ops.errors import UserError
from shared_ops.metrics.statistic import Bools, Floats
from shared_ops.outputs.results import patient_of
from shared_ops.outputs.tables import IMAGE_SEPARATOR, SEEN_IN

KIND_COLUMNS = ("p_benign", "p_dcis", "p_invasive")
_KEYS = ("image", "images", "patient_id", "study_id", "side")
_SAID = ("p_malignant", "score", "flagged")
_ALIASES = {
    "image_path": "image",
    "patient": "patient_id",
    "laterality": "side",
    "confidence": "score",
}

Parsed = TypeVar("Parsed")
Cells = dict[str, str]


class Lacks(TypedDict):
    no_scores: str
    no_flags: str


@dataclass(frozen=True, eq=False)
class Submission:
    """A table of marks or predictions. Each `no_` field says why it lacks a part, or is ""."""

    path: Path
    table: pd.DataFrame
    score: Floats  # for each row
    flagged: Bools
    no_scores: str
    no_flags: str
    analysed: "Submission | None" = None  # with marks: a row for each image that was looked at
    beside: "Submission | None" = None  # with marks named alone: their folder's predictions

    @property
    def run_table(self) -> "Submission | None":
        """The predictions that a run of ours wrote, if these results come from one."""
        table = self.analysed or self.beside or self
        return table if {SEEN_IN, "calibration"} & set(table.table) else None

    @property
    def has_marks(self) -> bool:
        return BOX[0] in self.table

    @property
    def per_study(self) -> bool:
        return not {"image", "images", "side"} & set(self.table)

    @property
    def no_probabilities(self) -> str:
        within = ((self.score >= 0) & (self.score <= 1)).all()
        return self.no_scores or ("" if within else "the scores are not probabilities")

    @property
    def lacks(self) -> Lacks:
        return {"no_scores": self.no_scores, "no_flags": self.no_flags}


def read_submission(source: str | Path) -> Submission:
    """Read a table, or a folder that holds predictions.csv, detections.csv or both."""
    path = Path(source).expanduser()
    if not path.is_dir():
        submission = _read(path)
        if submission.has_marks and path == find_table(path.parent, "detections"):
            with suppress(UserError):  # another tool's predictions need not be readable
                beside = find_table(path.parent, "predictions")
                return replace(submission, beside=_read(beside) if beside else None)
        return submission
    predictions, detections = find_table(path, "predictions"), find_table(path, "detections")
    cases = _read(predictions) if predictions else None
    if detections and not (cases and "p_malignant" in cases.table):
        return _read(detections, analysed=cases)
    if not cases:
        raise UserError(
            f"{path} holds neither predictions.csv nor detections.csv. Give the output folder of "
            "`mammo evaluate`, or a table."
        )
    return cases


def _read(path: Path, analysed: Submission | None = None) -> Submission:
    table = read_table(path, (), (*_KEYS, *BOX, *_SAID, *KIND_COLUMNS, SEEN_IN), aliases=_ALIASES)
    has_marks = any(name in table for name in BOX)
    scored = next((name for name in ("p_malignant", "score") if name in table), None)
    if has_marks:
        usable = {"image", *BOX} <= set(table)
    else:
        usable = bool({"image", "images", "patient_id"} & set(table) and set(_SAID) & set(table))
    if not usable:
        raise UserError(
            f"{path} has the columns {', '.join(table.columns)[:300]}. Marks need image, "
            f"{', '.join(BOX)}. Predictions need image or patient_id, and p_malignant, score or "
            "flagged."
        )

    score = numbers(path, table, scored) if scored else np.ones(len(table))
    decisions = not scored or (len(score) > 0 and bool(np.isin(score, (0, 1)).all()))
    if "flagged" in table:
        flagged = np.array(_parse_rows(path, table, lambda cells: _flag(cells["flagged"])), bool)
    else:
        flagged = (score == 1) & decisions
    return Submission(
        path,
        table,
        score,
        flagged,
        no_scores="the table holds decisions, not scores" if decisions else "",
        no_flags="" if decisions or "flagged" in table else "the table has no flagged column",
        analysed=analysed,
    )


def _parse_rows(path: Path, table: pd.DataFrame, parse: Callable[[Cells], Parsed]) -> list[Parsed]:
    parsed, columns = [], list(table.columns)
    for row, values in zip(table.index, table.to_numpy().tolist(), strict=True):
        cells = dict(zip(columns, values, strict=True))
        try:
            parsed.append(parse(cells))
        except UserError as error:
            raise UserError(f"{path}, row {row}: {str(error).rstrip('.')}.") from error
    return parsed


def numbers(path: Path, table: pd.DataFrame, column: str) -> Floats:
    marks = decimal_marks(cell.removesuffix("%").strip() for cell in table[column])

    def number(cells: Cells) -> float:
        cell = cells[column]
        try:
            value = parse_coordinate(column, cell.removesuffix("%").strip(), marks)
        except UserError as error:
            raise UserError(f"{column} {cell[:40]!r} is not a plain number, like 0.25") from error
        return value / 100 if cell.endswith("%") else value

    return np.array(_parse_rows(path, table, number), float)


def _flag(cell: str) -> bool:
    try:
        word = parse_word("annotated", cell)  # the same words for yes and no
    except UserError:
        word = ""
    if not word:
        raise UserError(f"flagged {cell[:40]!r} is not one of: 1, 0, yes, no, true, false")
    return word == "yes"


def _image_finder(cohort: Cohort) -> Callable[[str], CohortImage | None]:
    by_name = {image.image: image for image in cohort.images}
    by_path = {image.path: image for image in cohort.images}
    locate = Locator(cohort.source.parent)
    return lambda cell: by_name.get(cell) or by_path.get(locate(cell))


def _not_listed(what: str, name: str, cohort: Cohort) -> UserError:
    return UserError(f"{cohort.source.name} has no {what} {name!r}. Spell it as it is there")


def images_of(submission: Submission, cohort: Cohort) -> list[CohortImage]:
    """The image that each row names."""
    find = _image_finder(cohort)

    def image_of(cells: Cells) -> CohortImage:
        name = cells.get("image", "")
        if image := find(name):
            return image
        raise _not_listed("image", name, cohort)

    return _parse_rows(submission.path, submission.table, image_of)


def patients_of(submission: Submission, cohort: Cohort) -> list[str]:
    """Each row's patient, as the cohort names her; "" if the row says nothing."""
    find = _image_finder(cohort)

    def patient(cells: Cells) -> str:
        image = find(cells.get("image") or cells.get("images", "").split(IMAGE_SEPARATOR)[0])
        return patient_of(image) if image else cells.get("patient_id", "")

    return _parse_rows(submission.path, submission.table, patient)


def boxes_of(submission: Submission, images: Sequence[CohortImage]) -> Floats:
    """Rows x 4, refusing boxes that cannot be in the stored pixels of their images."""
    path, table = submission.path, submission.table
    marks = decimal_marks(table[list(BOX)].to_numpy().flat)
    shapes = iter([(image.header.columns, image.header.rows) for image in images])

    def box_of(cells: Cells) -> list[float]:
        left, top, right, bottom = box = [
            parse_coordinate(name, cells[name], marks) for name in BOX
        ]
        width, height = next(shapes)
        if right < left or bottom < top:
            raise UserError("a maximum is below its minimum. Give corners, not width and height")
        if left > width or top > height:
            raise UserError(f"the box is outside the {width} x {height} image. Give stored pixels")
        return box

    boxes = np.array(_parse_rows(path, table, box_of), float).reshape(-1, 4)
    if len(boxes) and boxes.max() < 2:
        raise UserError(f"{path}: the boxes look like shares of the image. Give stored pixels.")
    return boxes


def rows_of_breasts(
    submission: Submission, cohort: Cohort, breasts: Sequence[Breast]
) -> dict[Breast, list[int]]:
    """The rows that speak of each breast: one, or else one for each of its images."""
    find = _image_finder(cohort)
    of_image = {image: breast for breast in breasts for image in breast_images(breast)}
    of_patient = defaultdict(list)
    for breast in breasts:
        of_patient[breast.patient_id].append(breast)
    seen: set[object] = set()

    def breasts_of(cells: Cells) -> list[Breast]:
        name = cells.get("image") or cells.get("images", "")
        if image := find(name) or find(name.split(IMAGE_SEPARATOR)[0]):
            found = [of_image[image]] if image in of_image else []  # else neither CC nor MLO
        elif "image" in cells or not cells.get("patient_id"):
            raise _not_listed("image" if name or "image" in cells else "patient", name, cohort)
        else:
            found = _by_patient(cells, of_patient[cells["patient_id"]], cohort.source.name)
        if (key := image or found[0]) in seen:
            raise UserError("a second row for one case. Give each image, breast or study one row")
        seen.add(key)
        return found

    rows = defaultdict(list)
    for row, found in enumerate(_parse_rows(submission.path, submission.table, breasts_of)):
        for breast in found:
            rows[breast].append(row)
    return dict(rows)


def breast_images(breast: Breast) -> list[CohortImage]:
    return [image for repeats in breast.views.values() for image in repeats]


def _by_patient(cells: Cells, own: Sequence[Breast], manifest: str) -> list[Breast]:
    study = cells.get("study_id", "")
    found = [breast for breast in own if is_empty(study) or breast.study_id in (study, "")]
    if len({breast.study_id for breast in found}) > 1:
        raise UserError(f"patient {cells['patient_id']!r} has several studies. Give the study_id")
    if "side" in cells:
        side = parse_word("side", cells["side"])
        found = [breast for breast in found if breast.side == side]
    if not found:
        named = ", ".join(f"{key} {cells[key]!r}" for key in _KEYS[2:] if key in cells)
        raise UserError(f"{manifest} has no breast with {named}. Spell them as they are there")
    return found
