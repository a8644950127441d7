"""A cohort from manifest.csv, whose empty cells the files' headers fill."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from shared_ops.cohort.cells import composed, parse_word
from shared_ops.cohort.folders import image_from_header
from shared_ops.cohort.identities import is_rounded, leaking, misnamed
from shared_ops.cohort.label_rules import read_label_rule
from shared_ops.cohort.paths import Locator, missing
from shared_ops.cohort.records import Cohort, CohortImage, Skipped
from shared_ops.cohort.tables import name_key, numbered_rows, read_table, row_problem
from shared_ops.errors import UnusableImage, UserError
from shared_ops.reading import read_header

_IDS = ("patient_id", "study_id")
_POSITION = ("side", "view")
_TRUTH = ("label", "split", "annotated")
COLUMNS = ("image", *_IDS, *_POSITION, *_TRUTH)
_ALIASES = {
    "image_path": "image",
    "patient": "patient_id",
    "study_uid": "study_id",
    "study_instance_uid": "study_id",
    "laterality": "side",
    "view_position": "view",
} | {name: name for name in _TRUTH}
_SECOND_HEADINGS = {name_key(other): name for other, name in _ALIASES.items() if name in _POSITION}


def read_manifest(path: Path, *, needs_truth: bool) -> tuple[Cohort, list[str]]:
    """The usable rows and all that is wrong. A bad label, split or `annotated` is left empty.

    Without `needs_truth`, a misspelt heading of those three is just another column.
    """
    optional = (*_IDS, *_POSITION, *(_TRUTH if needs_truth else ()))
    table = read_table(path, ("image",), optional, aliases=_ALIASES)
    if table.empty:
        raise UserError(f"{path} lists no images. It needs a row for each.")
    locate = Locator(path.parent)
    images: dict[int, CohortImage] = {}
    skipped, problems = [], []
    paths: dict[str, Path] = {}
    first_rows: dict[Path, int] = {}
    rows = numbered_rows(table)
    for row, cells in tqdm(rows, "Reading headers", unit="file", delay=2, disable=None):
        name = cells["image"]
        file = locate(name)
        if not name:
            image, faults = None, ["the image cell is empty"]
        elif first_rows.setdefault(file, row) != row:
            image, faults = None, [f"a duplicate: the same file as row {first_rows[file]}"]
        else:
            image, faults = _read_row(cells, file)
        problems += [row_problem(path, row, name, fault) for fault in faults]
        if name:
            paths[name] = file
        if image:
            images[row] = image
        else:
            skipped.append(Skipped(name or f"row {row}", "; ".join(faults)))
    for row, fault in misnamed(images).items():
        name = images.pop(row).image
        problems.append(row_problem(path, row, name, fault))
        skipped.append(Skipped(name, fault))
    problems += [
        row_problem(path, row, images[row].image, why) for row, why in leaking(images).items()
    ]
    rule, settings = read_label_rule(path.parent)
    cohort = Cohort(path, tuple(images.values()), tuple(skipped), paths=paths)
    return replace(cohort, label_rule=rule, label_settings=settings), problems


def _read_row(cells: dict[str, str], file: Path) -> tuple[CohortImage | None, list[str]]:
    """The image, unless the file or what identifies it is at fault; and every fault."""
    header, faults = None, []
    if absent := missing(cells["image"], file):
        faults.append(absent)
    else:
        try:
            header = read_header(file)
        except UnusableImage as error:
            faults.append(error.reason)

    values = {column: composed(cells.get(column, "")) for column in _IDS}
    faults += [
        f"{column} {cell!r} was rounded by a spreadsheet; export the column again as text"
        for column, cell in values.items()
        if is_rounded(cell)
    ]
    usable = not faults
    for column in (*_POSITION, *_TRUTH):
        try:
            values[column] = parse_word(column, cells.get(column, ""))
        except UserError as error:
            faults.append(str(error))
            usable &= column in _TRUTH
    if clashes := list(_clashes(cells, values)):
        return None, faults + clashes
    if header is None or not usable:
        return None, faults

    image = image_from_header(cells["image"], file, header)
    return replace(
        image,
        patient_id=values["patient_id"] or image.patient_id,
        study_id=values["study_id"] or image.study_id,
        side=values["side"] or image.side,
        view=values["view"] or image.view,
        label=values.get("label", ""),
        split=values.get("split", ""),
        annotated=values.get("annotated", ""),
        columns={name: composed(cell) for name, cell in cells.items() if name not in COLUMNS},
    ), faults


def _clashes(cells: dict[str, str], values: dict[str, str]) -> Iterator[str]:
    """Where a column such as `laterality` says otherwise than `side` beside it."""
    for heading, cell in cells.items():
        if column := _SECOND_HEADINGS.get(name_key(heading)):
            with suppress(UserError):
                if (word := parse_word(column, cell)) and values.get(column, word) not in (
                    word,
                    "",
                ):
                    yield f"{column} is {values[column]} but {heading} is {cell}; keep one column"
