"""The task of a classifier: a score for each breast."""

from shared_ops.scoring.breasts.evaluation import evaluate, validation_metrics
from shared_ops.scoring.breasts.fitting import fit
from shared_ops.scoring.breasts.scored import ScoredBreast, interpret

__all__ = ["ScoredBreast", "evaluate", "fit", "interpret", "validation_metrics"]
