"""How an importer made a cohort's labels: as settings, and as the sentences they stand for."""

from datetime import date
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from shared_ops.errors import UserError

SETTINGS_FILE, TEXT_FILE = "label_rule.json", "label_rule.txt"

Importer = Literal["dicom", "cbis-ddsm", "cmmd", "inbreast", "mias", "optimam", "rsna", "vindr"]
Years = Literal["all", "followed", "matched"]

_FIXED = {
    "cbis-ddsm": "A breast is malignant if any of its abnormalities is, in either view and in the "
    "mass or the calcification tables. Otherwise it is benign, with or without callback.",
    "cmmd": "CMMD's biopsy result for the breast. Breasts that its workbook omits are unlabelled.",
    "mias": "The worst severity that Info.txt gives for the film: M is malignant, B is benign, "
    "and the class NORM is normal.",
    "optimam": "The biopsy or surgery result for the breast in that episode: normal, benign, "
    "invasive if any lesion is, dcis if a DCIS grade is recorded and nothing is invasive, and else "
    "malignant. Only an episode's first day of imaging is used. Left out: breasts without a "
    "result, and studies after a biopsy in the episode or after an earlier episode's cancer.",
    "rsna": "From train.csv: a cancer is invasive if the table says so, and else taken for dcis. "
    "A breast without cancer is benign if it was biopsied, and else normal.",
}
_TOMPEI = (
    "TOMPEI-CMMD's class for the breast: Invisible counts as malignant, Normal includes benign "
    "lesions that cannot be located, and Exclusion is left out. Where it gives none:"
)
_BIRADS = (
    "Labels are radiologists' BI-RADS assessments, not pathology: 1 is normal, 2 and 3 are benign, "
    "and 4 to 6 count as malignant, though many such breasts are not."
)
_NO_PATHOLOGY = (
    "No labels: the data set has BI-RADS assessments but no pathology. "
    "--birads_as_label true makes labels from them."
)
_YEARS = {
    "all": "",
    "followed": " Years in which hardly any negative could be followed up are left out whole.",
    "matched": " So are all other negatives that had no biopsy and lie opposite no cancer, since "
    "the last years could have none: the cohort is no screening population.",
}


class OutcomeRule(BaseModel):
    """How dated outcomes label the studies before them."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    window_days: NonNegativeInt
    follow_up_days: NonNegativeInt
    episode_days: NonNegativeInt
    complete_until: date | None = None  # the table misses no patient's cancer up to this day
    years: Years = "all"

    def describe(self) -> str:
        proof = (
            f"the outcomes being complete until {self.complete_until}"
            if self.complete_until
            else "as shown by a later study or outcome of the patient"
        )
        return (
            f"A breast takes its worst outcome from the day of the study to {self.window_days} "
            f"days later. Without a biopsy in that time it is normal after {self.follow_up_days} "
            f"days of follow-up, {proof}, or if the other breast has the cancer. Left out: studies "
            f"after the patient's first cancer, studies under {self.episode_days} days after the "
            "first of their episode, breasts whose cancer came after the window but within the "
            f"follow-up, and negative breasts with too little follow-up.{_YEARS[self.years]}"
        )


class LabelRule(BaseModel):
    """Holds no free text, so that it and its description can be published with a model."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    importer: Importer
    labels_table: bool = False
    outcomes: OutcomeRule | None = None
    birads_as_label: bool = False
    tompei: bool = False

    def describe(self) -> str:
        if self.importer in _FIXED:
            return f"{_TOMPEI} " * self.tompei + _FIXED[self.importer]
        if self.importer != "dicom":
            return _BIRADS if self.birads_as_label else _NO_PATHOLOGY
        if self.outcomes:
            second_table = (
                " A table of labels for each breast and study stands in for follow-up, and where "
                "it differs from the outcomes the worse label holds."
            )
            return self.outcomes.describe() + second_table * self.labels_table
        if self.labels_table:
            return "As a table gives them for each breast and study. Other breasts are unlabelled."
        return "No labels: the import had neither --labels nor --outcomes."


def read_label_rule(folder: Path) -> tuple[str, LabelRule | None]:
    """The rule in words, which may be the user's own, and the settings if an importer left them."""
    settings, text = None, ""
    if (path := folder / SETTINGS_FILE).is_file():
        try:
            settings = LabelRule.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise UserError(
                f"{path} is not as `mammo import` wrote it. Import again, or delete it."
            ) from error
        text = settings.describe()
    if (path := folder / TEXT_FILE).is_file():
        text = path.read_text("utf-8-sig", errors="replace").strip()
    return text, settings
