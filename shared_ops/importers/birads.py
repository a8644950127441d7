"""BI-RADS assessments in place of pathology, for the data sets that have nothing else."""

from pydantic import Field

from shared_ops.options import Strict

_LABELS = {"1": "normal", "2": "benign", "3": "benign"} | dict.fromkeys("456", "malignant")
CATEGORIES = ("", "0", "1", "2", "3", "4", "4a", "4b", "4c", "5", "6")


class BiradsOptions(Strict):
    birads_as_label: bool = Field(
        False, description="label breasts by BI-RADS: 4 to 6 is malignant"
    )

    def label(self, category: str) -> str:
        return _LABELS.get(category[:1], "") if self.birads_as_label else ""
