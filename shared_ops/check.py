"""`mammo check`: all that is wrong with a cohort, found before training starts."""

import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from tqdm import tqdm

from shared_ops.cohort.loading import survey_cohort
from shared_ops.cohort.pairing import PAIRED_VIEWS, pair_views
from shared_ops.cohort.records import CANCERS, SPLITS, Cohort, CohortImage
from shared_ops.cohort.selection import annotated_images
from shared_ops.cohort.splits import draw_splits
from shared_ops.cohort.tables import write_table
from shared_ops.errors import UnusableImage, UserError
from shared_ops.geometry.breast import find_breast
from shared_ops.geometry.canvas import picture_digest
from shared_ops.geometry.placement import Shape
from shared_ops.outputs.contact_sheet import Picture, captioned, draw_canvas, write_contact_sheet
from shared_ops.parallel import map_ahead
from shared_ops.reading import read_mammogram

FEW_CANCERS = 10  # patients in a split
DOUBTFUL_FACING = 0.25
SMALL_BREAST = 0.04  # of the image's area
TILES = 96
SUSPICIOUS_TILES = 72  # the rest show what is usual
LISTED = 8  # warnings of one kind in the text; findings.csv has them all

# What an image may be suspected of, the gravest first: its caption, and its heading in the text.
SUSPICIONS = {
    "lesion off the breast": "A lesion's centre is off the breast. Is y counted from the top?",
    "no air": "No air was found, so the image is used whole. Is it a crop, or inverted?",
    "small breast": "The breast found is very small",
    "facing uncertain": "It is unclear which side the chest wall is on",
    "header disagrees": "The manifest, which is used, disagrees with the DICOM header",
    "normal with a lesion": "The label is normal, yet a lesion is listed",
}


class Finding(NamedTuple):
    stops_training: bool
    problem: str
    where: str


@dataclass(frozen=True)
class CheckReport:
    text: str
    findings: tuple[Finding, ...]

    @property
    def stops_training(self) -> bool:
        return any(finding.stops_training for finding in self.findings)


class _Look(NamedTuple):
    """What decoding one image showed."""

    image: CohortImage
    digest: str
    aspect: float  # the breast's width over its height
    suspicions: dict[str, str]  # key of SUSPICIONS -> particulars


def check_cohort(
    data: str | Path,
    *,
    output_dir: str | Path | None = None,
    canvas: Shape = (1024, 512),
    seed: int = 0,
    split_by: str = "random",
) -> CheckReport:
    """Read `data` as training would, and write findings.csv and a contact sheet."""
    if np.shape(canvas) != (2,) or not all(isinstance(n, int) and n > 0 for n in canvas):
        raise UserError(f"canvas is {canvas!r}. Give its rows and columns, such as 1024,512.")
    cohort, bad_rows = survey_cohort(data)
    folder = _output_folder(cohort, output_dir)
    findings = [Finding(True, "Bad rows", row) for row in bad_rows]
    images = cohort.images
    if cohort.has_manifest:
        images, refusals = _split(images, seed, split_by)
        findings += [*refusals, *_check_labels(images)]
    else:
        cure = "Prediction needs none; for training, write one or run `mammo import`."
        findings.append(Finding(True, "No manifest.csv", cure))
        findings += [Finding(False, "Files not used", ": ".join(one)) for one in cohort.skipped]
    looks, tiles, unreadable = _look_at_all(images, canvas, seed)
    findings += [*unreadable, *_check_copies(looks), *_suspicions(looks), *_check_pairs(images)]

    write_table(pd.DataFrame(findings, columns=Finding._fields), folder / "findings.csv")
    write_table(pd.DataFrame({"image": list(tiles)}), folder / "contact_sheet.csv")
    sheet = folder / "contact_sheet.png"
    sheet.unlink(missing_ok=True)  # an earlier cohort's must not pass for this one's
    parts = [f"{cohort.source}: {len(looks):,} readable images"]
    if looks:
        write_contact_sheet(sheet, list(tiles.values()))
        parts.append(_counts([look.image for look in looks]))
        if any(new.split != old.split for new, old in zip(images, cohort.images, strict=True)):
            parts.append(f"Absent splits were drawn at random by patient, with seed {seed}.")
        parts += [_resolution(looks, canvas), f"Look at what the network will see: {sheet}"]
    parts += _list(findings, folder / "findings.csv")
    return CheckReport("\n\n".join(parts), tuple(findings))


def _output_folder(cohort: Cohort, output_dir: str | Path | None) -> Path:
    folder = Path(output_dir or "mammo-check").expanduser().resolve()
    data = cohort.source if cohort.source.is_dir() else cohort.source.parent
    if folder.is_relative_to(data.resolve()):
        if output_dir is None:
            return Path(tempfile.mkdtemp(prefix="mammo-check-"))
        if cohort.source.is_dir():
            raise UserError(
                f"{folder} is inside {data}, where the contact sheet would be taken for a "
                "mammogram. Give another output_dir."
            )
    if folder.is_file():
        raise UserError(f"{folder} is a file. Give a folder as output_dir.")
    return folder


def _split(
    images: Sequence[CohortImage], seed: int, by: str
) -> tuple[tuple[CohortImage, ...], list[Finding]]:
    # Drawing stops at the first kind of fault, so images without a patient are tried apart.
    drawn: dict[CohortImage, CohortImage] = {}
    findings = []
    for known in (False, True):
        if part := [image for image in images if bool(image.patient_id) == known]:
            try:
                drawn |= dict(zip(part, draw_splits(part, seed=seed, by=by), strict=True))
            except UserError as error:
                findings += _refusal(error)
    return tuple(drawn.get(image, image) for image in images), findings


def _refusal(error: UserError) -> list[Finding]:
    """The findings in a message that has a heading, and perhaps a line for each case."""
    heading, *cases = str(error).split("\n  ")
    return [Finding(True, heading.rstrip(":"), case) for case in cases or [""]]


def _check_labels(images: Sequence[CohortImage]) -> Iterator[Finding]:
    try:
        pair_views(images, strict=True)
    except UserError as error:
        yield from _refusal(error)
    annotated, left_out = annotated_images(images)
    has_lesions = any(image.lesions for image in annotated)
    if has_lesions:
        yield from (Finding(False, "The detector leaves out", ": ".join(one)) for one in left_out)
    if not any(image.label for image in images):
        if images and not has_lesions:
            yield Finding(True, "Nothing to learn from", "Give labels, or lesions.csv, or both.")
        return
    for lack in _classifier_lacks(images):
        yield Finding(not has_lesions, "The classifier cannot train", lack)
    for image in images:
        if not image.label:
            yield Finding(False, "No label", image.image)
    for split in SPLITS if any(image.split for image in images) else ():
        count = len({i.patient_id for i in images if i.split == split and i.label in CANCERS})
        if count < FEW_CANCERS:
            problem = f"Too few cancers to trust a result (under {FEW_CANCERS} patients)"
            yield Finding(False, problem, f"{split}: {count}")


def _classifier_lacks(images: Sequence[CohortImage]) -> Iterator[str]:
    training = [image for image in images if image.split in ("train", "") and image.label]
    if len({image.label in CANCERS for image in training}) < 2:
        yield "It needs training breasts both with and without cancer."
    elif all(len(one.views) < 2 for one in pair_views(training, strict=False)[0]):
        yield "Stage two needs breasts with both views. --prompt_epochs 0 trains stage one alone."


def _check_pairs(images: Sequence[CohortImage]) -> Iterator[Finding]:
    breasts, other_views = pair_views(images, strict=False)
    for breast in breasts:
        best = [repeats[0].image for repeats in breast.views.values()]
        if not (breast.patient_id and breast.side) or "" in breast.views:
            yield Finding(False, "Unpaired: the patient, side or view is unknown", best[0])
        elif len(best) < len(PAIRED_VIEWS):
            yield Finding(False, "Unpaired: the breast's other view is missing", best[0])
        for first, *repeats in breast.views.values():
            for repeat in repeats:
                where = f"{repeat.image}: a repeat of {first.image}"
                yield Finding(False, "The classifier leaves out", where)
    yield from (Finding(False, "The classifier leaves out", ": ".join(one)) for one in other_views)


def _check_copies(looks: Sequence[_Look]) -> Iterator[Finding]:
    pictures = defaultdict(list)
    for look in looks:
        pictures[look.digest].append(look.image)
    for copies in pictures.values():
        where = " = ".join(f"{image.image} ({image.split or 'no split'})" for image in copies)
        if len({image.split for image in copies} - {""}) > 1:
            yield Finding(True, "The same picture is in two splits. Remove a copy", where)
        elif len(copies) > 1:
            yield Finding(False, "The same picture is in several files", where)


def _suspicions(looks: Sequence[_Look]) -> Iterator[Finding]:
    for name, problem in SUSPICIONS.items():
        for look in looks:
            if name in look.suspicions:
                yield Finding(False, problem, f"{look.image.image}: {look.suspicions[name]}")


def _look_at_all(
    images: Sequence[CohortImage], canvas: Shape, seed: int
) -> tuple[list[_Look], dict[str, Picture], list[Finding]]:
    """Decode each image once, holding on to no more tiles than the contact sheet can show."""
    looks, unreadable, lots = [], [], random.Random(seed)
    suspicious: list[tuple[int, float, str, Picture]] = []
    usual: list[tuple[int, float, str, Picture]] = []
    outcomes = map_ahead(partial(_look_at, canvas=canvas), images)
    for outcome in tqdm(outcomes, "Decoding", len(images), unit="image", delay=2, disable=None):
        if isinstance(outcome, Finding):
            unreadable.append(outcome)
            continue
        look, tile = outcome
        looks.append(look)
        gravity = min(map(list(SUSPICIONS).index, look.suspicions), default=0)
        kept = suspicious if look.suspicions else usual
        kept.append((gravity, lots.random(), look.image.image, tile))
        kept.sort(key=lambda entry: entry[:2])
        del kept[TILES:]
    shown = suspicious[: max(SUSPICIOUS_TILES, TILES - len(usual))] + usual
    return looks, {name: tile for _, _, name, tile in shown[:TILES]}, unreadable


def _look_at(image: CohortImage, canvas: Shape) -> tuple[_Look, Picture] | Finding:
    try:
        mammogram = read_mammogram(image.path)
    except UnusableImage as error:
        return Finding(True, "Unreadable files", f"{image.image}: {error.reason}")
    breast = find_breast(mammogram.pixels)
    width, height = breast.box[2] - breast.box[0], breast.box[3] - breast.box[1]
    area = breast.mask.mean() * width * height / mammogram.pixels.size
    centres = np.reshape([lesion.box for lesion in image.lesions], (-1, 2, 2)).mean(axis=1)
    stated = [(image.side, image.header.side), (image.view, image.header.view)]

    found = {}
    if len(astray := centres[~breast.contains(centres)]):
        found["lesion off the breast"] = "; ".join(f"x {x:.0f}, y {y:.0f}" for x, y in astray)
    if not breast.has_air:
        found["no air"] = f"{width} wide by {height} high"
    elif area < SMALL_BREAST:
        found["small breast"] = f"{area:.1%} of the image"
    elif breast.facing_margin < DOUBTFUL_FACING:
        found["facing uncertain"] = f"taken for the {'left' if breast.chest_wall_left else 'right'}"
    if clashes := [f"{cell}, not {tag}" for cell, tag in stated if tag and cell != tag]:
        found["header disagrees"] = f"the manifest says {' and '.join(clashes)}"
    if image.label == "normal" and image.lesions:
        found["normal with a lesion"] = ", ".join(one.kind or "lesion" for one in image.lesions)

    details = " ".join(filter(None, [image.side, image.view, image.label, image.split]))
    picture = draw_canvas(mammogram, breast, image.lesions, canvas)
    tile = captioned(picture, image.image, details, next(iter(found), ""))
    return _Look(image, picture_digest(mammogram.pixels), width / height, found), tile


def _counts(images: Sequence[CohortImage]) -> str:
    groups = {name or "no split": [i for i in images if i.split == name] for name in (*SPLITS, "")}
    columns = {}
    for name, own in groups.items():
        breasts, _ = pair_views(own, strict=False)
        columns[name] = {
            "patients": len({image.patient_id for image in own} - {""}),
            **Counter(f"breasts, {breast.label or 'no label'}" for breast in breasts),
            **Counter(f"images, {image.view or 'view unknown'}" for image in own),
            "images for the detector": len(annotated_images(own)[0]),
            "lesions": sum(len(image.lesions) for image in own),
        }
    table = pd.DataFrame({name: columns[name] for name in groups if groups[name]})
    order = ["patients", "breasts,", "images,", "images", "lesions"]
    rows = sorted(table.index, key=lambda row: (order.index(row.split()[0]), row))
    return str(table.loc[rows].fillna(0).astype(int).to_string())


def _resolution(looks: Sequence[_Look], canvas: Shape) -> str:
    """What it costs to shrink a breast to the canvas's width, rather than to its height."""
    widths = np.array([look.aspect for look in looks]) * canvas[0]
    losses = 1 - canvas[1] / widths[widths > canvas[1]]
    name = f"a canvas of {canvas[0]} rows by {canvas[1]} columns"
    if not losses.size:
        return f"Every breast fills the height of {name}."
    return (
        f"{losses.size:,} of {len(looks):,} images are shrunk to fit the width of {name}.\n"
        f"They lose a median {np.median(losses):.0%} of their resolution, and at most "
        f"{losses.max():.0%}. With {np.percentile(widths, 95):.0f} columns, 95% would lose none."
    )


def _list(findings: Sequence[Finding], table: Path) -> Iterator[str]:
    groups = defaultdict(list)
    for finding in sorted(findings, key=lambda finding: finding.stops_training):
        groups[finding[:2]].append(finding.where)
    for (stops, problem), cases in groups.items():
        lines = [f"{'STOPS TRAINING' if stops else 'Warning'} ({len(cases):,}): {problem}"]
        lines += filter(None, cases if stops else cases[:LISTED])
        if not stops and len(cases) > LISTED:
            lines.append(f"and {len(cases) - LISTED:,} more in {table}")
        yield "\n  ".join(lines)
    stopping = sum(finding.stops_training for finding in findings)
    yield f"{stopping:,} problem(s) stop training." if stopping else "Nothing stops training."
