"""Reports as HTML files that need no network and send nothing."""

from shared_ops.outputs.report.evaluation import write_evaluation_reports
from shared_ops.outputs.report.inference import write_inference_report

__all__ = ["write_evaluation_reports", "write_inference_report"]
