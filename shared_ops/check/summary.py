"""The text that `mammo check` prints."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from shared_ops.check.findings import Finding
from shared_ops.cohort.pairing import pair_views
from shared_ops.cohort.records import SPLITS, CohortImage
from shared_ops.cohort.selection import annotated_images
from shared_ops.geometry.placement import Shape

LISTED = 8  # warnings of one kind in the text; findings.csv has them all


def counts(images: Sequence[CohortImage]) -> str:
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


def resolution(aspects: Sequence[float], canvas: Shape) -> str:
    """What it costs to shrink a breast to the canvas's width, rather than to its height."""
    widths = np.array(aspects) * canvas[0]
    losses = 1 - canvas[1] / widths[widths > canvas[1]]
    name = f"a canvas of {canvas[0]} rows by {canvas[1]} columns"
    if not losses.size:
        return f"Every breast fills the height of {name}."
    return (
        f"{losses.size:,} of {len(aspects):,} images are shrunk to fit the width of {name}.\n"
        f"They lose a median {np.median(losses):.0%} of their resolution, and at most "
        f"{losses.max():.0%}. With {np.percentile(widths, 95):.0f} columns, 95% would lose none."
    )


def listed(findings: Sequence[Finding], table: Path) -> Iterator[str]:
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
