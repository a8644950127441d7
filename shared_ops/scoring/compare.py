"""`mammo compare`: one or two sets of results against a cohort's truth, on the same patients."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from shared_ops.cohort.cells import parse_word
from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.splits import with_listed_splits
from shared_ops.errors import UserError
from shared_ops.files import write_json, write_text
from shared_ops.metrics.intervals import Metric, bootstrap, check_resamples
from shared_ops.metrics.statistic import difference
from shared_ops.scoring.contest import breast_contest, mark_contest
from shared_ops.scoring.submission import read_submission

_HEADINGS = {"first": "First", "second": "Second", "difference": "First minus second"}


def compare(
    first: str | Path,
    second: str | Path | None,
    *,
    data: str | Path,
    output_dir: str | Path,
    split: str | None = None,
    splits: Path | None = None,
    resamples: int = 2000,
    seed: int = 0,
) -> str:
    """Write comparison.json and comparison.md, and return the Markdown.

    Each of `first` and `second` is an evaluation's output folder, or a table of predictions or
    of marks from any tool.
    """
    check_resamples(resamples)
    split = parse_word("split", split or "")
    sources = [str(source) for source in (first, second) if source is not None]
    submissions = [read_submission(source) for source in sources]
    if len({submission.has_marks for submission in submissions}) > 1:
        raise UserError(
            f"Of {first} and {second}, one holds marks and the other predictions. To compare "
            "a detector with a classifier, name the detector's predictions.csv."
        )
    cohort = load_cohort(data, strict=True, with_lesions=submissions[0].has_marks)
    cohort = replace(cohort, images=tuple(with_listed_splits(cohort.images, splits)))
    if split and all(image.split != split for image in cohort.images):
        raise UserError(
            f"{splits or cohort.source} has no row whose split is {split}. Fill that column in, "
            "or give the splits that training drew as --splits RUN/splits.csv."
        )
    build = mark_contest if submissions[0].has_marks else breast_contest
    contest = build(submissions, cohort, split)

    statistics = contest.statistics
    if len(statistics) == 2:
        statistics = [*statistics, difference(*statistics)]
    columns = {
        name: bootstrap(statistic, contest.patients, resamples=resamples, seed=seed)
        for name, statistic in zip(_HEADINGS, statistics, strict=False)
    }
    metrics = {
        name: {column: asdict(values[name]) for column, values in columns.items()}
        for name in columns["first"]
    }
    summary = dict(zip(_HEADINGS, sources, strict=False)) | {
        "patients": contest.patients,
        "resamples": resamples,
        "seed": seed,
        "notes": contest.notes,
        "metrics": metrics,
    }
    method = f"Brackets hold 95% intervals, from {resamples:,} resamples of patients."
    markdown = _markdown(sources, [*contest.notes, method], columns)
    folder = Path(output_dir).expanduser()
    write_json(folder / "comparison.json", summary)
    write_text(folder / "comparison.md", markdown)
    return markdown


def _markdown(
    sources: Sequence[str], notes: Sequence[str], columns: Mapping[str, Mapping[str, Metric]]
) -> str:
    reasons: list[str] = []

    def cell(metric: Metric, sign: str) -> str:
        text = "n/a"
        if metric.value is not None:
            text = f"{metric.value:{sign}.3f} ({metric.low:{sign}.3f} to {metric.high:{sign}.3f})"
        if metric.reason and metric.reason not in reasons:
            reasons.append(metric.reason)
        return f"{text} [{reasons.index(metric.reason) + 1}]" if metric.reason else text

    rows = [["Metric", *(_HEADINGS[column] for column in columns)], ["---"] * (len(columns) + 1)]
    rows += [
        [f"`{name}`"]
        + [cell(values[name], "+" * (column == "difference")) for column, values in columns.items()]
        for name in columns["first"]
    ]
    blocks = [
        # Indented as code, so that a path stays text whatever it holds.
        [
            f"    {heading}: {' '.join(source.splitlines())}"
            for heading, source in zip(_HEADINGS.values(), sources, strict=False)
        ],
        [" ".join(notes)],
        [f"| {' | '.join(row)} |" for row in rows],
        [f"{number}. {reason[0].upper()}{reason[1:]}." for number, reason in enumerate(reasons, 1)],
    ]
    return "\n\n".join("\n".join(block) for block in blocks if block) + "\n"
