"""From a file, in any supported format, to a Mammogram."""

from shared_ops.reading.image import check_dataset, read_header, read_mammogram, read_mask
from shared_ops.reading.limits import MAX_PIXELS
from shared_ops.reading.mammogram import Header, Mammogram

__all__ = [
    "MAX_PIXELS",
    "Header",
    "Mammogram",
    "check_dataset",
    "read_header",
    "read_mammogram",
    "read_mask",
]
