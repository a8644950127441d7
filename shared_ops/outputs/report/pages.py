"""Filling the templates, and what every page says."""

import base64
import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from shared_ops.cohort.records import Skipped
from shared_ops.files import write_text
from shared_ops.outputs.results import UNCALIBRATED, ModelSummary

TEMPLATES = Path(__file__).with_name("templates")
SKIPPED_LISTED = 1000
REASONS_LISTED = 8


def render(template: str, models: Sequence[ModelSummary], **content: object) -> str:
    """Templates get each kind of model or None, and as `model` the one that ranks studies."""
    kinds = {"detector": None, "classifier": None} | {model.kind: model for model in models}
    page = _environment().get_template(template)
    text = page.render(models=models, model=models[-1], **kinds, **content)
    # A file name that is not UTF-8 reaches Python with surrogates, which cannot be encoded.
    return text.encode(errors="backslashreplace").decode()


def write_page(
    path: Path, template: str, models: Sequence[ModelSummary], **content: object
) -> None:
    write_text(path, render(template, models, **content))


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


def skipped_files(skipped: Iterable[Skipped]) -> dict[str, Any]:
    files = sorted(skipped)
    reasons = Counter(reason for _, reason in files).most_common(REASONS_LISTED)
    return {
        "count": len(files),
        "reasons": [(reason, count) for reason, count in reasons if count > 1],
        "rows": files[:SKIPPED_LISTED],
    }


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["score"] = score_text
    environment.filters["number"] = "{:,}".format
    environment.filters["basis"] = basis
    # The page's policy lets this one script run, and no other.
    script = (TEMPLATES / "worklist.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    environment.globals.update(script=Markup(script), script_digest=digest)
    return environment
