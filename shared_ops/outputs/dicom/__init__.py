"""Results as DICOM objects that join the source study: reports and presentation states."""

from shared_ops.outputs.dicom.writing import write_dicom_results, write_studies

__all__ = ["write_dicom_results", "write_studies"]
