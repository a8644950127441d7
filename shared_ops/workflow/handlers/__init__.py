"""The handlers that the configs list. They turn an engine's run into a job with files."""

from shared_ops.workflow.handlers.checkpoint import BestWeights, Checkpoint
from shared_ops.workflow.handlers.history import History, LossWatch
from shared_ops.workflow.handlers.journal import Journal
from shared_ops.workflow.handlers.results import WriteEvaluation, WriteResults
from shared_ops.workflow.handlers.stages import Stage, Validation

__all__ = [
    "BestWeights",
    "Checkpoint",
    "History",
    "Journal",
    "LossWatch",
    "Stage",
    "Validation",
    "WriteEvaluation",
    "WriteResults",
]
