"""`mammo compare`: one or two sets of results against a cohort's truth, on the same patients."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from shared_ops.cohort.cells import parse_word
from shared_ops.cohort.loading import load_cohort
from shared_ops.cohort.splits import with_listed_splits
from shared_ops.errors import UserError
from shared_ops.files import claiming, write_json, write_text
from shared_ops.metrics.intervals import Metric, bootstrap, check_resamples
from shared_ops.metrics.statistic import difference
from shared_ops.scoring.compare.held_out import held_out
from shared_ops.scoring.compare.statistics import breast_statistics, mark_statistics
from shared_ops.scoring.compare.submission import read_submission

FILES = ("comparison.json", "comparison.md")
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
    other_site: bool = False,
) -> str:
    """Write comparison.json and comparison.md, and return the Markdown.

    Each of `first` and `second` is an evaluation's output folder, or a table of predictions or
    of marks from any tool. Patients who trained or tuned either are left out.
    """
    check_resamples(resamples)
    split = "" if (split or "").lower() == "all" else parse_word("split", split or "")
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
    images, notes = held_out(
        submissions, cohort, split, splits_given=splits is not None, other_site=other_site
    )
    build = mark_statistics if submissions[0].has_marks else breast_statistics
    paired = build(submissions, cohort, images)
    notes = [*paired.notes, *notes]

    statistics = paired.statistics
    if len(statistics) == 2:
        statistics = [*statistics, difference(*statistics)]
    columns = {
        name: bootstrap(statistic, paired.patients, resamples=resamples, seed=seed)
        for name, statistic in zip(_HEADINGS, statistics, strict=False)
    }
    metrics = {
        name: {column: asdict(values[name]) for column, values in columns.items()}
        for name in columns["first"]
    }
    summary = dict(zip(_HEADINGS, sources, strict=False)) | {
        "patients": paired.patients,
        "resamples": resamples,
        "seed": seed,
        "notes": notes,
        "metrics": metrics,
    }
    method = f"Brackets hold 95% intervals, from {resamples:,} resamples of patients."
    markdown = _markdown(sources, [*notes, method], columns)
    folder = Path(output_dir).expanduser()
    with claiming(folder, "compare", FILES, recognise=_earlier_comparison):
        write_json(folder / FILES[0], summary)
        write_text(folder / FILES[1], markdown)
    return markdown


def _earlier_comparison(folder: Path) -> list[Path]:
    """Those of FILES that read as a comparison's own."""
    signs = ('"resamples"', "resamples of patients.")
    return [
        path
        for name, sign in zip(FILES, signs, strict=True)
        if (path := folder / name).is_file()
        and sign in (text := path.read_text(encoding="utf-8", errors="replace"))
        and text.startswith(('{\n  "first": ', "    First: "))
    ]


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
