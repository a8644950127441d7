"""Knowing a folder of results from format version 1, which kept no ledger of its files."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shared_ops.cohort.tables import read_table

_METRIC = ("value", "low", "high", "reason")
_HEADINGS = {
    "predictions.csv": b"flagged,calibration",
    "skipped.csv": b"image,reason",
    "detections.csv": b"y_max,score,flagged",
    "subgroups.csv": b"column,group,metric",
    "heat_maps/index.csv": b"image,png,nifti",
}


def files_without_a_ledger(folder: Path, job: str) -> Iterator[Path]:
    """Those that `job`, predict or evaluate, wrote there, known by their content."""

    def holds(name: str, text: bytes, within: int | None = 200) -> bool:
        return (folder / name).is_file() and text in (folder / name).read_bytes()[:within]

    is_evaluation = False
    with suppress(OSError, ValueError, AttributeError, TypeError):
        metrics = json.loads((folder / "metrics.json").read_bytes()).values()
        is_evaluation = {frozenset(one) for one in metrics} == {frozenset(_METRIC)}
    if not holds("predictions.csv", b"flagged,calibration") or is_evaluation != (job == "evaluate"):
        return
    yield from (folder / name for name, text in _HEADINGS.items() if holds(name, text))
    pages = ("report.html", "summary.html")[: 1 + is_evaluation]
    yield from (folder / name for name in pages if holds(name, b"mammo-bundles", None))
    yield from [folder / "metrics.json"] * is_evaluation
    yield from folder.glob("dicom/[SP]R.2.25.*.dcm")
    if holds("heat_maps/index.csv", _HEADINGS["heat_maps/index.csv"]):
        index = read_table(folder / "heat_maps/index.csv")
        yield from (folder / "heat_maps" / Path(n).name for n in [*index["png"], *index["nifti"]])
