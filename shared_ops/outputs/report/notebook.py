"""Results and evaluations as a notebook shows them: a few lines and one table."""

from shared_ops.outputs.combined import CombinedResults, combine
from shared_ops.outputs.evaluation import Evaluation
from shared_ops.outputs.report import metric_tables
from shared_ops.outputs.report.pages import render
from shared_ops.outputs.results import Results
from shared_ops.outputs.shortcuts import shortcut_line

STUDIES_SHOWN = 10


def results_html(results: Results | CombinedResults) -> str:
    results = combine(results)
    studies = results.worklist
    return render(
        "notebook.html",
        results.models,
        lines=[results.describe()],
        warnings=results.notices,
        studies=studies[:STUDIES_SHOWN],
        more=max(len(studies) - STUDIES_SHOWN, 0),
        headlines=[],
    )


def evaluation_html(evaluation: Evaluation) -> str:
    model = evaluation.results.model
    return render(
        "notebook.html",
        [model],
        lines=[evaluation.split_note, shortcut_line(evaluation.metrics)],
        warnings=evaluation.warnings,
        studies=[],
        more=0,
        headlines=metric_tables.headlines(model.kind, evaluation.metrics),
    )
