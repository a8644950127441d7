"""The task of a detector: marks on each image."""

from shared_ops.scoring.marks.evaluation import evaluate, validation_metrics
from shared_ops.scoring.marks.fitting import fit
from shared_ops.scoring.marks.scored import ScoredImage, interpret

__all__ = ["ScoredImage", "evaluate", "fit", "interpret", "validation_metrics"]
