"""Results from any tool, scored on the same held-out patients."""

from shared_ops.scoring.compare.command import compare

__all__ = ["compare"]
