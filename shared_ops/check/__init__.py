"""`mammo check`: all that is wrong with a cohort, found before training starts."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from shared_ops.check import summary
from shared_ops.check.findings import Finding
from shared_ops.check.labels import check_labels, check_pairs, split
from shared_ops.check.pictures import check_copies, inspect_all, list_suspicions
from shared_ops.cohort.loading import survey_cohort
from shared_ops.cohort.records import Cohort
from shared_ops.cohort.tables import write_table
from shared_ops.errors import UserError
from shared_ops.files import claiming
from shared_ops.geometry.placement import Shape
from shared_ops.outputs.contact_sheet import write_contact_sheet
from shared_ops.outputs.shortcuts import shortcut_line, shortcut_metrics, shortcut_warnings

FINDINGS, SHEET, SHEET_INDEX = FILES = ("findings.csv", "contact_sheet.png", "contact_sheet.csv")


@dataclass(frozen=True)
class CheckReport:
    text: str
    findings: tuple[Finding, ...]

    @property
    def stops_training(self) -> bool:
        return any(finding.stops_training for finding in self.findings)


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
    with claiming(folder, "check", FILES, recognise=_earlier_check):
        return _check(cohort, bad_rows, folder, canvas, seed, split_by)


def _check(
    cohort: Cohort, bad_rows: list[str], folder: Path, canvas: Shape, seed: int, split_by: str
) -> CheckReport:
    findings = [Finding(True, "Bad rows", row) for row in bad_rows]
    images = cohort.images
    if cohort.has_manifest:
        images, refusals = split(images, seed, split_by)
        findings += [*refusals, *check_labels(images)]
        unused = [one for one in cohort.skipped if one.image in cohort.omitted]
    else:
        cure = "Prediction needs none; for training, write one or run `mammo import`."
        findings.append(Finding(True, "No manifest.csv", cure))
        unused = list(cohort.skipped)
    findings += [Finding(False, "Files not used", ": ".join(one)) for one in unused]
    seen, tiles, unusable = inspect_all(images, canvas, seed)
    findings += [*unusable, *check_copies(seen), *list_suspicions(seen), *check_pairs(images)]

    parts = [f"{cohort.source}: {len(seen):,} readable images"]
    if seen:
        write_contact_sheet(folder / SHEET, list(tiles.values()))
        parts.append(summary.counts([one.image for one in seen]))
        if any(new.split != old.split for new, old in zip(images, cohort.images, strict=True)):
            how = "at random" if split_by == "random" else f"by {split_by}"
            parts.append(f"Absent splits were drawn {how}, patient by patient, with seed {seed}.")
        if any(image.label for image in images):
            metrics = shortcut_metrics(images, seed=seed)
            parts.append(shortcut_line(metrics))
            problem = "The label can be told without the pixels"
            findings += [Finding(False, problem, why) for why in shortcut_warnings(metrics)]
        parts.append(summary.resolution([one.aspect for one in seen], canvas))
        parts.append(f"Look at what the network will see: {folder / SHEET}")
    write_table(pd.DataFrame(findings, columns=Finding._fields), folder / FINDINGS)
    write_table(pd.DataFrame({"image": list(tiles)}), folder / SHEET_INDEX)
    parts += summary.listed(findings, folder / FINDINGS)
    text = "\n\n".join(parts).encode(errors="backslashreplace").decode()  # names need not be UTF-8
    return CheckReport(text, tuple(findings))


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
    return folder


def _earlier_check(folder: Path) -> list[Path]:
    findings, header = folder / FINDINGS, ",".join(Finding._fields).encode() + b"\r\n"
    is_ours = findings.is_file() and findings.read_bytes().startswith(header)
    return [folder / name for name in FILES] if is_ours else []
