"""From all that was drawn on each image to its lesions, and whether they are all known."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from shared_ops.cohort.outlines import GAP
from shared_ops.cohort.paths import path_cell
from shared_ops.cohort.records import CANCERS, Lesion
from shared_ops.importers.annotations.drawings import UNREVIEWED, Drawing
from shared_ops.importers.annotations.kinds import is_calcification
from shared_ops.importers.records import USED, AnnotationFate, Entry, Import
from shared_ops.importers.writer import some

SAME_LESION = "another annotation outlines the same lesion"
_UNMOVED = 1.0  # pixels, by which a tool may round a box that nobody touched


def merge(found: Import, drawings: Sequence[Drawing], *, lesion_free: bool) -> Import:
    on_image: dict[Path, list[Drawing]] = defaultdict(list)
    for drawing in drawings:
        if drawing.image:
            on_image[drawing.image.path].append(drawing)
    entries, doubtful, redrawn, blank = [], [], [], set()
    outcome: dict[Drawing, tuple[Drawing, str]] = {}
    for entry in found.entries:
        if own := on_image.get(entry.path):
            traced = [_traced_to_model(one, own, entry.lesions) for one in own]
            lesions, used = _one_of_each(traced, entry.lesions)
            redrawn += [entry.path.name for one in entry.lesions if one not in lesions]
            for before, one in zip(own, traced, strict=True):
                outcome[before] = one, one.reason or (USED if one in used else SAME_LESION)
            # An earlier cohort's `no` on an image without lesions meant: not outlined yet.
            is_kept_out = entry.annotated == "no" and (entry.lesions or not found.is_cohort)
            annotated = "yes" if used and not is_kept_out else entry.annotated
            if any(_is_unexplained(one, traced, lesions) for one in traced):
                annotated = "no"
                doubtful.append(entry)
            elif all(one.is_blank for one in own) and not lesions:
                blank.add(entry.path)
            entry = replace(entry, lesions=lesions, annotated=annotated)
        entries.append(entry)
    if found.is_cohort:  # it called a view lesion-free before its breast's first lesion was known
        gained = _breasts(one for one in entries if one.lesions)
        gained -= _breasts(one for one in found.entries if one.lesions)
        entries = [
            replace(one, annotated="")
            if one.breast in gained and one.annotated == "yes" and not one.lesions
            else one
            for one in entries
        ]
    entries, notes = _settle_views_without_lesions(entries, doubtful, blank, lesion_free)
    if redrawn:
        notes.append(f"Lesions of the cohort that were drawn again, and replaced: {some(redrawn)}.")
    if doubtful:
        notes.append(
            "Images kept from the detector, since an annotation that was not used may stand for "
            f"a lesion: {some([one.path.name for one in doubtful])}."
        )
    fates = [_fate(*outcome.get(one, (one, one.reason))) for one in drawings if not one.is_blank]
    return replace(found, entries=entries, notes=found.notes + notes, annotation_fates=fates)


def _traced_to_model(drawing: Drawing, own: list[Drawing], known: Sequence[Lesion]) -> Drawing:
    """Tools forget who drew a box that they were given, but its corners still tell."""
    marks = [_extent(one) for one in own if one.model_labelled and one.shape and one != drawing]
    marks += [np.array(lesion.box) for lesion in known if lesion.model_labelled]
    if drawing.lesions and any(np.abs(_extent(drawing) - mark).max() <= _UNMOVED for mark in marks):
        if drawing.may_be_resaved and drawing.kind == "lesion":  # neither moved nor named
            drawing = replace(drawing, unreviewed=True, lesions=(), reason=UNREVIEWED)
        return replace(drawing, model_labelled=True)
    return drawing


def _one_of_each(
    drawings: list[Drawing], known: Sequence[Lesion]
) -> tuple[list[Lesion], set[Drawing]]:
    """Of a lesion's readings: a person's, then the latest, then an outline before a box."""
    candidates: list[tuple[Lesion, Drawing | None]] = [
        (_credited(lesion, one), one) for one in drawings for lesion in one.lesions
    ]
    candidates += [(lesion, None) for lesion in known]

    def rank(candidate: tuple[Lesion, Drawing | None]) -> tuple[bool, bool, str, bool]:
        lesion, drawing = candidate
        made = drawing.made if drawing else ""
        return not lesion.model_labelled, drawing is not None, made, not lesion.is_box

    kept: list[tuple[Lesion, Drawing | None]] = []
    for lesion, drawing in sorted(candidates, key=rank, reverse=True):
        if not any(
            _are_one(lesion, other)
            and (_reading(drawing) != _reading(by) or lesion.box == other.box)
            for other, by in kept
        ):
            kept.append((lesion, drawing))
    return [lesion for lesion, _ in kept], {drawing for _, drawing in kept if drawing}


def _credited(lesion: Lesion, drawing: Drawing) -> Lesion:
    columns = {"drawn_by": drawing.drawn_by, "source": path_cell(drawing.file)}
    return replace(lesion, model_labelled=drawing.model_labelled, columns=columns)


def _reading(drawing: Drawing | None) -> tuple[Path, str, str] | None:
    """Within one reading, what was drawn apart is meant apart."""
    return (drawing.file, drawing.reading, drawing.drawn_by) if drawing else None


def _are_one(one: Lesion, other: Lesion) -> bool:
    """Each holds the other's centre. Calcifications in a mass are a lesion of their own."""
    kinds = {
        is_calcification(each.kind) for each in (one, other) if each.kind not in ("", "lesion")
    }
    centres = np.reshape([one.box, other.box], (2, 2, 2)).mean(axis=1)
    return len(kinds) < 2 and _holds(one, centres[1:]) and _holds(other, centres[:1])


def _is_unexplained(drawing: Drawing, own: list[Drawing], lesions: list[Lesion]) -> bool:
    """Whether it may be a lesion that is not listed. A ruler or an arrow at a listed one is not."""
    # A mark that a reader has left beside her own is undecided. Elsewhere nobody has seen it.
    is_left = drawing.unreviewed and any(
        one.lesions and one.file == drawing.file and one.reading == drawing.reading for one in own
    )
    if not (drawing.in_doubt or is_left) or not drawing.image:
        return False
    if not drawing.shape:
        return True
    points = np.concatenate(drawing.shape.parts)
    margin = GAP * max(drawing.image.header.rows, drawing.image.header.columns)
    if drawing.shape.form == "point":
        return not all(any(_holds(one, at[None], margin) for one in lesions) for at in points)
    points = np.vstack([points.mean(axis=0), *([points] if drawing.shape.form == "line" else [])])
    return not any(_holds(lesion, points, margin) for lesion in lesions)


def _settle_views_without_lesions(
    entries: list[Entry], doubtful: list[Entry], blank: set[Path], lesion_free: bool
) -> tuple[list[Entry], list[str]]:
    """No view of a breast with a cancer or a lesion becomes lesion-free for want of an outline."""
    affected = _breasts([*doubtful, *(e for e in entries if e.lesions or e.label in CANCERS)])
    settled, unmarked, unsure = [], [], []
    for entry in entries:
        if not entry.lesions and not entry.annotated:
            if entry.label in CANCERS or entry.breast in affected:
                unmarked.append(entry.path.name)
                entry = replace(entry, annotated="no" if entry.label == "normal" else "")
            elif entry.path in blank and lesion_free:
                entry = replace(entry, annotated="yes")
            elif entry.path in blank and entry.label != "normal":
                unsure.append(entry.path.name)
        settled.append(entry)
    notes = []
    if unmarked:
        notes.append(
            "Views kept from the detector, since they have no outline but their breast has a "
            f"cancer or a lesion: {some(unmarked)}."
        )
    if unsure:
        notes.append(
            f"Images that a COCO file lists without an annotation: {some(unsure)}. If all were "
            "read and have no lesion, add --lesion_free true, and the detector learns from them."
        )
    return settled, notes


def _breasts(entries: Iterable[Entry]) -> set[object]:
    return {one.breast for one in entries if one.patient_id and one.side}


def _extent(drawing: Drawing) -> np.ndarray:
    points = np.concatenate(drawing.shape.parts if drawing.shape else [])
    return np.concatenate([points.min(axis=0), points.max(axis=0)])


def _holds(lesion: Lesion, points: np.ndarray, margin: float = 0) -> bool:
    """Whether any of the points lies in the lesion's box."""
    low, high = np.reshape(lesion.box, (2, 2))
    return bool(((points >= low - margin) & (points <= high + margin)).all(axis=1).any())


def _fate(drawing: Drawing, fate: str) -> AnnotationFate:
    return AnnotationFate(
        path_cell(drawing.file),
        drawing.name,
        path_cell(drawing.image.path) if drawing.image else "",
        drawing.kind,
        drawing.drawn_by,
        "yes" if drawing.model_labelled else "no",
        fate,
    )
