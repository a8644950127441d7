"""The reports of an evaluation: one with the patients' pictures, and one to share."""

from pathlib import Path
from typing import Any

import pandas as pd

from shared_ops.outputs.evaluation import Evaluation, Mistake
from shared_ops.outputs.report import metric_tables, sharing
from shared_ops.outputs.report.films import Film
from shared_ops.outputs.report.hanging import Exhibit, draw_exhibits
from shared_ops.outputs.report.pages import skipped_files, write_page
from shared_ops.outputs.results import Results


def write_evaluation_reports(
    folder: Path, evaluation: Evaluation, history: pd.DataFrame | None = None
) -> list[Path]:
    """Write folder/report.html and folder/summary.html."""
    from shared_ops.outputs.report.charts import draw_charts  # matplotlib is slow to import

    results, model = evaluation.results, evaluation.results.model
    known = sharing.identifiers(results.images.values())
    every, shared, left_out = [], [], 0
    for column, groups in evaluation.subgroups.items():
        every.append(metric_tables.subgroup_table(model.kind, column, groups))
        safe = {
            value: group
            for value, group in groups.items()
            if sharing.may_share(column, value, group.patients, known)
        }
        left_out += len(groups) - len(safe)
        if safe:
            shared.append(metric_tables.subgroup_table(model.kind, column, safe))

    curves, training = draw_charts(model, evaluation, history)
    # The summary's template is given nothing else, so it cannot show a patient by mistake.
    public: dict[str, Any] = {
        "notices": evaluation.warnings,
        "split_note": evaluation.split_note,
        "headlines": metric_tables.headlines(model.kind, evaluation.metrics),
        "units": metric_tables.unit_tables(evaluation.metrics),
        "outputs": metric_tables.output_table(evaluation.metrics),
        "cohort": evaluation.cohort,
        "confusion": evaluation.confusion,
        "curves": curves,
        "has_roc": bool(evaluation.roc),
        "training": training,
        "skipped_count": len(results.skipped_files),
        "fewest_patients": sharing.FEWEST_PATIENTS,
    }
    report, summary = folder / "report.html", folder / "summary.html"
    write_page(
        report,
        "evaluation.html",
        model,
        subgroups=every,
        left_out=0,
        misses=_pictured(results, evaluation.misses),
        false_alarms=_pictured(results, evaluation.false_alarms),
        skipped=skipped_files(results),
        **public,
    )
    write_page(summary, "summary.html", model, subgroups=shared, left_out=left_out, **public)
    return [report, summary]


def _pictured(results: Results, mistakes: tuple[Mistake, ...]) -> list[tuple[Mistake, list[Film]]]:
    exhibits = [Exhibit([each.case], each.score) for each in mistakes]
    return list(zip(mistakes, draw_exhibits(results, exhibits, with_truth=True), strict=True))
