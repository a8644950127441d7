"""One study through the models: rows for the log, and DICOM results for Orthanc."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import pandas as pd

from shared_ops.errors import UserError
from shared_ops.outputs.combined import combine
from shared_ops.outputs.dicom import write_studies
from shared_ops.outputs.results import IMAGE_SEPARATOR, Results
from shared_ops.release.orthanc.download import download
from shared_ops.release.orthanc.folder import DOWNLOADS, RESULTS, LogRow
from shared_ops.release.orthanc.server import Orthanc, StoredStudy
from shared_ops.workflow.jobs.predictor import Predictor


def analyse(
    orthanc: Orthanc, models: Predictor, study: StoredStudy, scratch: Path, *, store: bool
) -> Iterator[LogRow]:
    """Yields the rows before it stores anything, so that a failure to store loses no score."""
    download(orthanc, study, scratch / DOWNLOADS)
    uids = {image.id: image.uid for image in study.images}
    results = combine(models.predict(scratch / DOWNLOADS))
    for part in results.parts:
        yield from ({"model": part.model.kind, **row} for row in _rows(part, uids))
    objects = write_studies(scratch / RESULTS, results) if store else []
    if store and not objects:
        raise UserError("No image could be analysed, and no report made. Send the study again.")
    for path in objects:
        orthanc.json(f"/studies/{study.id}")  # a result would bring a deleted study back, empty
        if orthanc.json("/instances", path.read_bytes()).get("ParentStudy") != study.id:
            raise UserError(f"Orthanc did not file {path.name} with it. See Orthanc's log.")


def _rows(results: Results, uids: Mapping[str, str]) -> Iterator[LogRow]:
    """Inference's tables as one, with SOP Instance UIDs in place of file names."""
    tables = {
        "image" if results.model.kind == "detector" else "breast": results.predictions,
        "mark": results.detections,
        "skipped": results.skipped,
        "notice": pd.DataFrame({"reason": results.notices}),
    }
    for entry, table in tables.items():
        for row in table.rename(columns={"image": "images"}).to_dict("records"):
            names = filter(None, row.pop("images", "").split(IMAGE_SEPARATOR))
            images = IMAGE_SEPARATOR.join(uids[name] for name in names)
            yield {"entry": entry, "images": images} | {str(key): row[key] for key in row}
