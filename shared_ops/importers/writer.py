"""The one writer of imports: it keeps what training can load, and accounts for the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from tqdm import tqdm

from shared_ops.cohort.label_rules import SETTINGS_FILE, TEXT_FILE
from shared_ops.cohort.lesions import BETWEEN_PARTS, BOX
from shared_ops.cohort.manifest import COLUMNS
from shared_ops.cohort.outlines import from_box, from_outline
from shared_ops.cohort.paths import path_cell
from shared_ops.cohort.records import LABELS, SPLITS, Lesion, worst
from shared_ops.cohort.tables import write_table
from shared_ops.errors import UnusableImage, UserError
from shared_ops.files import claiming, write_json, write_text
from shared_ops.importers.records import (
    LABELLED,
    USED,
    Annotation,
    AnnotationFate,
    CancerFate,
    Entry,
    Import,
)
from shared_ops.reading import Header, read_header

FILES = (
    "manifest.csv",
    "lesions.csv",
    "skipped.csv",
    "cancers.csv",
    "annotations.csv",
    SETTINGS_FILE,
    TEXT_FILE,
)
_REASONS_SHOWN = 12

Cells = dict[str, str]


def write_import(found: Import, source: Path, output_dir: Path) -> str:
    """Write the files of an import, and return its summary."""
    left_out, notes = list(found.left_out), list(found.notes)
    entries, partial = [], []
    lesions: list[Cells] = []
    labelled = found.entries if found.is_cohort else _label_breasts(found.entries, notes)
    for entry in tqdm(labelled, "Checking", disable=None, delay=2):
        try:
            header = entry.header or read_header(entry.path)
        except UnusableImage as error:
            left_out.append((entry.path, error.reason))
            continue
        rows = [_lesion_row(entry.path, annotation, header) for annotation in entry.annotations]
        if None in rows:
            partial.append(entry.path.name)
            entry = replace(entry, annotated="no")
        entries.append(entry)
        lesions += [*filter(None, rows), *(_full_row(entry.path, one) for one in entry.lesions)]
    if partial:
        notes.append(
            f"Images kept from the detector, since a lesion is empty or off them: {some(partial)}."
        )
    if not entries:
        why = "; ".join(_reasons(why for _, why in left_out)[:3]) or "it holds none"
        raise UserError(f"No image under {source} can be used: {why}.")

    manifest = pd.DataFrame(map(_manifest_row, entries), dtype=object).fillna("")
    columns = ["image", "kind", *BOX, "outline", "mask"]
    columns = list(dict.fromkeys([*columns, *(name for row in lesions for name in row)]))
    fates = found.annotation_fates
    rule = found.label_text or (found.label_rule.describe() if found.label_rule else "")
    tables = {
        **({"cancers.csv": pd.DataFrame(found.cancers)} if found.cancers else {}),
        **({"annotations.csv": pd.DataFrame(fates)} if fates else {}),
        "lesions.csv": pd.DataFrame(lesions, columns=columns),
        "skipped.csv": pd.DataFrame(
            sorted((path_cell(path), reason) for path, reason in left_out),
            columns=["image", "reason"],
        ),
        "manifest.csv": manifest,  # last, so that a folder with a manifest is complete
    }
    with claiming(output_dir, "import", FILES, again="refuse"):
        if found.label_rule:
            write_json(output_dir / SETTINGS_FILE, found.label_rule.model_dump(mode="json"))
        if rule:
            write_text(output_dir / TEXT_FILE, rule + "\n")
        for name, table in tables.items():
            write_table(table, output_dir / name)
    lines = [
        f"Imported {source} to {output_dir / 'manifest.csv'}",
        *_counts(manifest, len(lesions)),
        f"Left out, as listed in skipped.csv: {len(left_out):,}",
        *(f"  {line}" for line in _reasons(why for _, why in left_out)),
        *_account_for(found.cancers),
        *_account_for_annotations(fates),
        f"Label rule: {rule or 'not stated'}",
        *(f"Note: {note}" for note in notes),
    ]
    return "\n".join(lines).encode(errors="backslashreplace").decode()  # names need not be UTF-8


def some(names: Iterable[object]) -> str:
    """A count and its first few members, for a note."""
    listed = [str(name) for name in names]
    return f"{len(listed):,} ({', '.join(listed[:5])}{', ...' if len(listed) > 5 else ''})"


def _label_breasts(entries: list[Entry], notes: list[str]) -> list[Entry]:
    """Give all views of a breast the worst label among them."""
    labels = defaultdict(set)
    for entry in entries:
        labels[entry.breast].add(entry.label)
    if mixed := [f"{key[0]} {key[2]}" for key, each in labels.items() if len(each) > 1]:
        notes.append(f"Breasts whose views differ, and which take the worse label: {some(mixed)}.")
    return [replace(entry, label=worst(labels[entry.breast])) for entry in entries]


def _manifest_row(entry: Entry) -> Cells:
    own = {
        name: path_cell(entry.path) if name == "image" else getattr(entry, name) for name in COLUMNS
    }
    return own | dict(entry.columns)


def _lesion_row(path: Path, annotation: Annotation, header: Header) -> Cells | None:
    """The lesion, cut to its image; None if a manifest's reader would refuse it."""
    row = {"image": path_cell(path), "kind": annotation.kind}
    if annotation.mask:
        return row | {"mask": path_cell(annotation.mask), "one_lesion": "yes"}
    shape = header.rows, header.columns
    points = np.round(annotation.corners or annotation.outline, 2).astype(float)
    if not len(points) or not np.isfinite(points).all():
        return None
    try:
        if annotation.corners:
            box = from_box(annotation.kind, np.sort(points, axis=0), shape).box
            return row | dict(zip(BOX, map(_number, box), strict=True))
        outline = from_outline(annotation.kind, points, shape).outlines[0]
    except UserError:
        return None
    return row | {"outline": " ".join(map(_number, outline.ravel().tolist()))}


def _full_row(path: Path, lesion: Lesion) -> Cells:
    parts = [" ".join(map(_number, part.ravel().tolist())) for part in lesion.outlines]
    return {
        "image": path_cell(path),
        "kind": lesion.kind,
        **dict(zip(BOX, map(_number, lesion.box), strict=True)),
        "outline": "" if lesion.is_box else BETWEEN_PARTS.join(parts),
        "model_labelled": "yes" if lesion.model_labelled else "no",
        **lesion.columns,
    }


def _number(value: float) -> str:
    return f"{value:.2f}".rstrip("0").rstrip(".")


def _counts(manifest: pd.DataFrame, lesions: int) -> list[str]:
    breasts = manifest[manifest["side"] != ""].groupby(["patient_id", "study_id", "side"])
    paired = sum({"CC", "MLO"} <= set(views) for _, views in breasts["view"])
    labels = Counter(breasts["label"].first())
    splits = Counter(manifest.drop_duplicates("patient_id")["split"])
    studies = len(manifest.drop_duplicates(["patient_id", "study_id"]))
    return [
        f"Images: {len(manifest):,}, in {studies:,} studies of {splits.total():,} patients",
        f"Breasts: {len(breasts):,}, of which {paired:,} have both CC and MLO",
        f"Breasts by label: {_tally(labels, LABELS, 'unlabelled')}",
        f"Patients by split: {_tally(splits, SPLITS, 'left for training to draw')}",
        f"Lesions: {lesions:,}; images marked as annotated: "
        f"{(manifest['annotated'] == 'yes').sum():,}",
    ]


def _account_for(cancers: list[CancerFate]) -> Iterator[str]:
    for table in dict.fromkeys(cancer.table for cancer in cancers):
        fates = defaultdict(list)
        for cancer in cancers:
            if cancer.table == table:
                fates[cancer.fate].append(f"row {cancer.row}")
        yield f"Cancers in {table}, as listed in cancers.csv: {sum(map(len, fates.values())):,}"
        yield f"  {LABELLED}: {len(fates.pop(LABELLED, ())):,}"
        yield from (f"  {fate}: {some(rows)}" for fate, rows in fates.items())


def _account_for_annotations(fates: list[AnnotationFate]) -> Iterator[str]:
    if annotations := [one for one in fates if one.annotation]:
        used = [one for one in annotations if one.fate == USED]
        by_model = sum(one.model_labelled == "yes" for one in used)
        yield f"Annotations, as listed in annotations.csv: {len(annotations):,}"
        yield f"  {len(used):,} x {USED}" + f", {by_model:,} of them model-labelled" * bool(
            by_model
        )
        unused = (one.fate for one in annotations if one.fate != USED)
        yield from (f"  {line}" for line in _reasons(unused))
    if files := [one.fate for one in fates if not one.annotation]:
        yield f"Files that gave no annotation, as listed there: {len(files):,}"
        yield from (f"  {line}" for line in _reasons(files))


def _tally(counts: Counter[str], names: tuple[str, ...], empty: str) -> str:
    parts = [f"{counts[name]:,} {name or empty}" for name in (*names, "") if counts[name]]
    return ", ".join(parts) or "none"


def _reasons(reasons: Iterable[str]) -> list[str]:
    counts = Counter(reasons).most_common()
    lines = [f"{count:,} x {reason.rstrip('.')}" for reason, count in counts[:_REASONS_SHOWN]]
    if rest := sum(count for _, count in counts[_REASONS_SHOWN:]):
        lines.append(f"{rest:,} x other reasons")
    return lines
