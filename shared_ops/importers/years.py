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
    "matched": "a negative of a kind that the years without follow-up cannot have",
}
_CHOICES = {
    "followed": "the years without are left out. --years matched keeps every cancer instead",
    "matched": "every year keeps only its biopsied breasts and those opposite a cancer. --years "
    "followed keeps the years with follow-up whole instead, as a screening population",
}


def keep_comparable_years(
    verdicts: Sequence[Verdict], years: Years | None
) -> tuple[list[Verdict], Years, str]:
    """Leave out what `years` says, or choose it. Returns the choice too, and a note."""
    negatives = Counter(one.breast.day.year for one in verdicts if one.followed is not None)
    confirmed = Counter(one.breast.day.year for one in verdicts if one.followed)

    def is_followed(verdict: Verdict) -> bool:
        year = verdict.breast.day.year
        return confirmed[year] > LEAST_FOLLOWED * negatives[year]

    breasts = Counter(is_followed(one) for one in verdicts if one.label)
    cancers = Counter(is_followed(one) for one in verdicts if one.label in CANCERS)
    years = years or _choose(breasts, cancers)
    if years == "all":
        return list(verdicts), years, ""

    def stays(verdict: Verdict) -> bool:
        return is_followed(verdict) if years == "followed" else not verdict.needs_follow_up

    kept = [
        one.left_out(_REASONS[years]) if one.label and not stays(one) else one for one in verdicts
    ]
    note = (
        f"Cancers are {cancers[True]:,} of {breasts[True]:,} breasts in the years with follow-up, "
        f"and {cancers[False]:,} of {breasts[False]:,} in those without. So that the year cannot "
        f"give the label away, {_CHOICES[years]}. To lose neither, confirm the last years' "
        "negatives with --complete_until or --labels. --years all keeps every year as it is."
    )
    return kept, years, note


def _choose(breasts: Counter[bool], cancers: Counter[bool]) -> Years:
    """Both are counted by whether their year is followed. Most of the cancers always stay."""
    if cancers[False] < FEW_CANCERS or not breasts[True]:
        return "all"
    if cancers[False] / breasts[False] <= ENRICHED * cancers[True] / breasts[True]:
        return "all"
    return "followed" if cancers[True] > cancers[False] else "matched"
