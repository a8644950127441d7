"""The models that the Deploy application and the Orthanc pilot serve."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import shared_ops
from shared_ops.errors import UserError
from shared_ops.workflow.runs.folder import RECORD, read_record

if TYPE_CHECKING:
    from shared_ops.workflow.jobs.predictor import Predictor

Models = Mapping[str, "Predictor"]  # by kind


def load_models(folder: Path) -> Models:
    return {kind: shared_ops.load_model(one) for kind, one in find_models(folder).items()}


def find_models(folder: Path) -> dict[str, Path]:
    """Kind -> folder, from a packed bundle or run, or from a folder with one of either kind."""
    records = [folder / RECORD] if (folder / RECORD).is_file() else folder.glob(f"*/{RECORD}")
    found: dict[str, Path] = {}
    for bundle in sorted(record.parent for record in records):
        kind = read_record(bundle).kind
        if found.setdefault(kind, bundle) != bundle:
            raise UserError(f"{found[kind]} and {bundle} are both {kind}s. Keep one in {folder}.")
    if not found:
        raise UserError(
            f"{folder} holds no model. Give an unzipped bundle from `mammo pack`, or a folder "
            "with a detector's and a classifier's."
        )
    return found
