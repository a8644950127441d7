"""Keeping the year of a study from giving its label away.

An archive's last years have cancers, but hardly a negative with enough follow-up. Beside earlier
years they would teach a network that a newer scanner means cancer.
"""

from collections import Counter
from collections.abc import Sequence

from shared_ops.cohort.label_rules import Years
from shared_ops.cohort.records import CANCERS, FEW_CANCERS
from shared_ops.importers.episodes import Verdict

LEAST_FOLLOWED = 0.1  # the share of a year's negatives that makes it a followed year
ENRICHED = 2  # times the followed years' share of cancers

_REASONS = {
    "followed": "from a year in which hardly any negative has enough follow-up",
    "unfollowed": "from a year with hardly any cancer, unlike the years without follow-up",
}


def keep_comparable_years(
    verdicts: Sequence[Verdict], years: Years | None
) -> tuple[list[Verdict], Years, str]:
    """Leave out all but these `years`, or choose them. Returns the choice too, and a note."""
    negatives = Counter(one.breast.day.year for one in verdicts if one.followed is not None)
    confirmed = Counter(one.breast.day.year for one in verdicts if one.followed)

    def kind_of(verdict: Verdict) -> Years:
        year = verdict.breast.day.year
        return "followed" if confirmed[year] > LEAST_FOLLOWED * negatives[year] else "unfollowed"

    breasts = Counter(kind_of(one) for one in verdicts if one.label)
    cancers = Counter(kind_of(one) for one in verdicts if one.label in CANCERS)
    years = years or _choose(breasts, cancers)
    if years == "all":
        return list(verdicts), years, ""
    kept = [
        one.left_out(_REASONS[years]) if one.label and kind_of(one) != years else one
        for one in verdicts
    ]
    note = (
        f"Cancers are {cancers['followed']:,} of {breasts['followed']:,} breasts in the years with "
        f"follow-up, and {cancers['unfollowed']:,} of {breasts['unfollowed']:,} in those without. "
        f"So that the year cannot give the label away, only the {years} years are kept. "
        "--complete_until or --labels can confirm the negatives of the last years, and "
        "--years all keeps every year as it is."
    )
    return kept, years, note


def _choose(breasts: Counter[Years], cancers: Counter[Years]) -> Years:
    if cancers["unfollowed"] < FEW_CANCERS or not breasts["followed"]:
        return "all"
    shares = {kind: cancers[kind] / breasts[kind] for kind in breasts}
    if shares["unfollowed"] <= ENRICHED * shares["followed"]:
        return "all"
    return "followed" if cancers["followed"] >= FEW_CANCERS else "unfollowed"
