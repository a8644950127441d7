"""Filling the templates, and what every page says."""

from collections import Counter
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from shared_ops.files import write_text
from shared_ops.outputs.results import UNCALIBRATED, ModelSummary, Results

SKIPPED_LISTED = 1000
REASONS_LISTED = 8


def render(template: str, model: ModelSummary, **content: object) -> str:
    page = (
        _environment()
        .get_template(template)
        .render(model=model, detector=model.kind == "detector", basis=basis(model), **content)
    )
    # A file name that is not UTF-8 reaches Python with surrogates, which cannot be encoded.
    return page.encode(errors="backslashreplace").decode()


def write_page(path: Path, template: str, model: ModelSummary, **content: object) -> None:
    write_text(path, render(template, model, **content))


def basis(model: ModelSummary) -> str:
    """What stands beside every probability."""
    if not model.calibrated or model.prevalence is None:
        return UNCALIBRATED
    return f"at prevalence {100 * model.prevalence:.3g}%"


def score_text(score: float) -> str:
    """Scores at a screening prevalence are tiny, and none is certain."""
    if score > 0.99:
        return ">0.99"
    if 0 < score < 0.0001:
        return "<0.0001"
    return f"{score:#.2g}" if 0 < score < 0.1 else f"{score:.2f}"


def skipped_files(results: Results) -> dict[str, Any]:
    files = sorted((file.image, file.reason) for file in results.skipped_files)
    reasons = Counter(reason for _, reason in files).most_common(REASONS_LISTED)
    return {
        "count": len(files),
        "reasons": [(reason, count) for reason, count in reasons if count > 1],
        "rows": files[:SKIPPED_LISTED],
    }


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["score"] = score_text
    environment.filters["number"] = "{:,}".format
    return environment
