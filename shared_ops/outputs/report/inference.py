"""The report of an inference: a worklist, and the studies at its top as pictures."""

from pathlib import Path

from shared_ops.outputs.combined import CombinedResults, combine
from shared_ops.outputs.report.hanging import Exhibit, draw_exhibits, hang
from shared_ops.outputs.report.pages import skipped_files, write_page
from shared_ops.outputs.results import Results

STUDIES_PICTURED = 200
STUDIES_LISTED = 10_000


def write_inference_report(folder: Path, results: Results | CombinedResults) -> list[Path]:
    both = combine(results)
    results = both.parts[-1]
    studies, path = [one for one in combine(results).worklist if one.cases], folder / "report.html"
    pictured = studies[:STUDIES_PICTURED]
    exhibits = [Exhibit(study.cases, study.score) for study in pictured]
    films = draw_exhibits(results, exhibits, with_truth=False)
    write_page(
        path,
        "inference.html",
        results.model,
        notices=results.notices,
        study_count=len(studies),
        flagged_count=sum(study.flagged for study in studies),
        image_count=len(results.images),
        some_uncalibrated=not all(case.calibration.calibrated for case in results.cases),
        listed=studies[:STUDIES_LISTED],
        pictured=[
            (study, hang(drawn), sum(len(case.images) for case in study.cases) - len(drawn))
            for study, drawn in zip(pictured, films, strict=True)
        ],
        skipped=skipped_files(results),
    )
    return [path]
