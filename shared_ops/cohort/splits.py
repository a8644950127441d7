"""Splits and folds, always by patient and never dependent on the order of the rows."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from shared_ops.cohort.cells import parse_word
from shared_ops.cohort.dates import parse_dates
from shared_ops.cohort.records import CANCERS, LABELS, SPLITS, CohortImage, worst
from shared_ops.cohort.selection import HEADER_COLUMNS, column_value
from shared_ops.cohort.tables import read_table
from shared_ops.errors import UserError

Patients = Mapping[str, Sequence[CohortImage]]
Shares = Mapping[str, float]  # split -> its weight, above 0, in the order of SPLITS

_STRATA = (*reversed(LABELS), "")  # any order would do, but another would change every draw


def draw_splits(
    images: Iterable[CohortImage],
    *,
    seed: int,
    by: str = "random",
    fractions: Sequence[float] = (0.7, 0.15, 0.15),
) -> tuple[CohortImage, ...]:
    """Fill in absent splits `by` "random" (stratified), "date" or a column such as "site".

    A val or test split that the manifest gives gains no patients. If that leaves no val, it is
    drawn from the training patients.
    """
    if not (
        len(fractions) == len(SPLITS)
        and fractions[0] > 0
        and min(fractions) >= 0
        and math.isclose(sum(fractions), 1, abs_tol=0.011)
    ):
        raise UserError(
            f"The fractions {list(fractions)} must be three shares (train, val, test) that add "
            "up to 1, with train above 0."
        )
    images = tuple(images)
    patients = _patients(images)
    splits = _given_splits(patients)
    closed = set(splits.values()) - {"train"}
    shares = {
        split: share
        for split, share in zip(SPLITS, fractions, strict=True)
        if share and split not in closed
    }
    undrawn = {patient: own for patient, own in patients.items() if patient not in splits}
    splits |= _draw(undrawn, shares, by, seed)

    training = {patient: own for patient, own in patients.items() if splits[patient] == "train"}
    if not training:
        raise UserError("No image is left for training. Set split to train, or leave it empty.")
    if "val" in shares and "val" not in splits.values():
        shares.pop("test", None)
        splits |= _draw(training, shares, by if by == "date" else "random", seed)
    return tuple(replace(image, split=splits[image.patient_id]) for image in images)


def draw_folds(images: Iterable[CohortImage], folds: int, seed: int) -> dict[str, int]:
    """Patient -> fold from 0, with each label dealt out evenly."""
    patients = _patients(images)
    if not 2 <= folds <= len(patients):
        raise UserError(
            f"{len(patients)} patients cannot make {folds} folds. Ask for at least 2 folds, and "
            "no more than there are patients."
        )
    return {patient: at % folds for at, patient in enumerate(_by_stratum(patients, seed))}


def with_listed_splits(images: Sequence[CohortImage], path: Path | None) -> list[CohortImage]:
    """Replace every split by that in a table of patient_id and split, if one is given."""
    if path is None:
        return list(images)
    table = read_table(path, required=("patient_id", "split"), aliases={"patient": "patient_id"})
    splits: dict[str, str] = {}
    for row, patient, cell in zip(table.index, table["patient_id"], table["split"], strict=True):
        try:
            split = parse_word("split", cell)
        except UserError as error:
            raise UserError(f"{path}, row {row}: {error}") from None
        if not (patient and split):
            raise UserError(f"{path}, row {row}: a cell is empty. Give a patient_id and a split.")
        if splits.setdefault(patient, split) != split:
            raise UserError(f"{path}, row {row}: patient {patient!r} has two splits. Keep one.")
    if missing := sorted({image.patient_id for image in images} - splits.keys()):
        raise UserError(f"{path} lacks {len(missing)} patients, such as {missing[0]!r}. Add them.")
    return [replace(image, split=splits[image.patient_id]) for image in images]


def _patients(images: Iterable[CohortImage]) -> Patients:
    patients = defaultdict(list)
    for image in images:
        patients[image.patient_id].append(image)
    if "" in patients:
        raise UserError(
            "Splits are drawn by patient, and the patient of these images is unknown. Fill in "
            "their patient_id:\n  " + "\n  ".join(image.image for image in patients[""])
        )
    return patients


def _given_splits(patients: Patients) -> dict[str, str]:
    given = {patient: {image.split for image in own} - {""} for patient, own in patients.items()}
    leaks = [
        f"{patient}: {' and '.join(sorted(splits))}"
        for patient, splits in given.items()
        if len(splits) > 1
    ]
    if leaks:
        raise UserError(
            "These patients are in more than one split, which would flatter the results. Give "
            "all images of a patient the same split:\n  " + "\n  ".join(leaks)
        )
    return {patient: splits.pop() for patient, splits in given.items() if splits}


def _draw(patients: Patients, shares: Shares, by: str, seed: int) -> dict[str, str]:
    if len(shares) == 1 or not patients:
        return dict.fromkeys(patients, "train")
    if by == "random":
        return _at_random(patients, shares, seed)
    if by == "date":
        return _by_date(patients, shares, seed)
    return _by_column(patients, shares, by, seed)


def _shuffle_key(name: str, seed: int) -> bytes:
    """A place in a shuffle that is the same on every machine and library version."""
    return hashlib.sha256(f"{seed}:{name}".encode(errors="replace")).digest()


def _worst_label(own: Sequence[CohortImage]) -> str:
    return worst(image.label for image in own)


def _by_stratum(patients: Patients, seed: int) -> list[str]:
    """Patients by worst label, then by having lesions, shuffled within each such stratum."""

    def place(patient: str) -> tuple[int, bool, bytes]:
        own = patients[patient]
        lesion_free = not any(image.lesions for image in own)
        return _STRATA.index(_worst_label(own)), lesion_free, _shuffle_key(patient, seed)

    return sorted(patients, key=place)


def _sizes(count: int, shares: Shares, earlier: Counter[str]) -> Counter[str]:
    """Share out `count` patients, making up for the rounding of `earlier` ones.

    Each split gets one while they last, train first.
    """
    sizes = Counter(list(shares)[:count])
    scale = (count + earlier.total()) / sum(shares.values())
    for _ in range(count - sizes.total()):
        owed = {split: shares[split] * scale - earlier[split] - sizes[split] for split in shares}
        sizes[max(owed, key=owed.__getitem__)] += 1
    return sizes


def _at_random(patients: Patients, shares: Shares, seed: int) -> dict[str, str]:
    # Cancers are shared out on their own, so that even three of them reach all three splits.
    groups = defaultdict(list)
    for patient in _by_stratum(patients, seed):
        groups[_worst_label(patients[patient]) in CANCERS].append(patient)
    splits: dict[str, str] = {}
    for group in groups.values():
        sizes = _sizes(len(group), shares, Counter(splits.values()))
        # Spreading each split evenly along the group gives it its share of every finer stratum.
        places = sorted(
            ((at + 0.5) / size, split) for split, size in sizes.items() for at in range(size)
        )
        splits |= {patient: split for patient, (_, split) in zip(group, places, strict=True)}
    return splits


def _values(patients: Patients, column: str) -> dict[str, set[str]]:
    values = {
        patient: {column_value(image, column) for image in own} - {""}
        for patient, own in patients.items()
    }
    lacking = sorted(patient for patient in values if not values[patient])
    if len(lacking) == len(patients):
        others = {name for own in patients.values() for name in own[0].columns}
        valid = ", ".join(["random", *sorted(others | set(HEADER_COLUMNS))])
        raise UserError(f"No image has a {column!r} to split by. The choices are: {valid}.")
    if lacking:
        raise UserError(
            f"These patients have no {column} to split by. Fill in that or their split: "
            + ", ".join(lacking)
        )
    return values


def _by_date(patients: Patients, shares: Shares, seed: int) -> dict[str, str]:
    """The women first seen earliest train, and the latest test."""
    values = _values(patients, "date")
    cells = sorted((patient, cell) for patient in values for cell in values[patient])
    column = pd.Series([cell for _, cell in cells], [f"of patient {name}" for name, _ in cells])
    days = dict(zip(column, parse_dates(column, where="The manifest's date"), strict=True))
    first = {patient: min(str(days[cell]) for cell in own) for patient, own in values.items()}
    order = sorted(patients, key=lambda patient: (first[patient], _shuffle_key(patient, seed)))
    return dict(zip(order, _sizes(len(order), shares, Counter()).elements(), strict=True))


def _by_column(patients: Patients, shares: Shares, column: str, seed: int) -> dict[str, str]:
    """Keep each value, such as a site, within one split."""
    values = {
        patient: {value.casefold() for value in own}
        for patient, own in _values(patients, column).items()
    }
    if mixed := sorted(patient for patient in values if len(values[patient]) > 1):
        raise UserError(
            f"These patients have more than one {column}, so that no split by it keeps patients "
            f"apart. Give each one {column}, or fill in the split column: {', '.join(mixed)}"
        )
    sizes = Counter(min(own) for own in values.values())
    if len(sizes) == 1 and "test" in shares:
        raise UserError(f"Every patient has the same {column}. Split at random or by date.")
    order = sorted(sizes, key=lambda value: (-sizes[value], _shuffle_key(value, seed)))
    wanted = {
        split: shares[split] / sum(shares.values()) * len(patients)
        for split in ("train", "test", "val")  # of two sites, the second tests
        if split in shares
    }
    chosen: dict[str, str] = {}
    for at, value in enumerate(order):
        empty = [split for split in wanted if split not in chosen.values()]
        if at == 0 or len(empty) >= len(order) - at:
            chosen[value] = empty[0]
        else:
            chosen[value] = max(wanted, key=wanted.__getitem__)
        wanted[chosen[value]] -= sizes[value]
    return {patient: chosen[min(own)] for patient, own in values.items()}
