"""The label that a woman's outcomes give each of her breasts in each study."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import Self

from shared_ops.cohort.label_rules import OutcomeRule
from shared_ops.cohort.records import CANCERS, SEVERITY, worst
from shared_ops.importers.hospital_tables import Statement
from shared_ops.importers.records import Entry
from shared_ops.importers.terms import EXCLUDE


@dataclass(frozen=True, slots=True)
class Outcome:
    sides: tuple[str, ...]  # none if unknown
    day: date
    label: str  # or `exclude`
    source: Statement


@dataclass(frozen=True, slots=True)
class History:
    outcomes: Sequence[Outcome]
    followed_until: date


@dataclass(frozen=True, slots=True)
class ImagedBreast:
    """One breast in one dated study."""

    views: Sequence[Entry]
    side: str
    day: date
    acquired: str  # when its first view was; "" if unknown
    given_label: str  # by a table of labels

    @classmethod
    def of(cls, views: Sequence[Entry]) -> Self:
        times = [view.header.acquired for view in views if view.header and view.header.acquired]
        first = views[0]
        assert first.day
        return cls(views, first.side, first.day, min(times, default=""), first.label)


@dataclass(frozen=True, slots=True)
class Verdict:
    breast: ImagedBreast
    label: str = ""
    reason: str = ""  # why it has no label
    outcome: Outcome | None = None  # that gave the label
    followed: bool | None = None  # for a breast without cancer: whether that is confirmed
    needs_follow_up: bool = False  # since no biopsy or work-up vouches for its label

    def left_out(self, reason: str) -> Self:
        return replace(self, label="", reason=reason, outcome=None)


def judge_patient(
    breasts: Sequence[ImagedBreast], history: History, rule: OutcomeRule
) -> Iterator[Verdict]:
    """Of a breast's studies in one episode, such as a screen and its recall, the first is used."""
    firsts: dict[str, Verdict] = {}  # by side, in the latest episode
    for breast in sorted(breasts, key=lambda one: (one.day, one.acquired)):
        verdict, first = _judge(breast, history, rule), firsts.get(breast.side)
        in_episode = first and (breast.day - first.breast.day).days < rule.episode_days
        is_new_cancer = verdict.label in CANCERS and not (first and first.label in CANCERS)
        if verdict.label and in_episode and not is_new_cancer:
            verdict = verdict.left_out("not the first study of its episode")
        elif verdict.label:
            firsts[breast.side] = verdict
        yield verdict


def _judge(breast: ImagedBreast, history: History, rule: OutcomeRule) -> Verdict:
    def within(days: int) -> list[Outcome]:
        return [one for one in history.outcomes if 0 <= (one.day - breast.day).days <= days]

    if any(one.label in CANCERS and one.day < breast.day for one in history.outcomes):
        return Verdict(breast, reason="taken after the patient's cancer diagnosis")
    near, later = within(rule.window_days), within(rule.follow_up_days)
    own = [one for one in near if breast.side in one.sides and one.label != EXCLUDE]
    # Of like outcomes the latest, since surgery says more than the biopsy before it.
    gravest = max(own, key=lambda one: (SEVERITY.index(one.label), one.day), default=None)
    label = worst([gravest.label if gravest else "", breast.given_label])
    if label in CANCERS:
        return Verdict(breast, label, outcome=gravest)
    if any(one.label in CANCERS and breast.side in one.sides for one in later):
        reason = "cancer in this breast after the window but within the follow-up"
        return Verdict(breast, reason=reason)
    if any(one.label in CANCERS and not one.sides for one in later):
        return Verdict(breast, reason="the patient has a cancer, and its side is unknown")
    if any(one.label == EXCLUDE and breast.side in (one.sides or "LR") for one in near):
        return Verdict(breast, reason="the terms exclude its outcome")
    if label != "benign" and any(one.label == "benign" and not one.sides for one in near):
        return Verdict(breast, reason="the patient has a benign lesion, and its side is unknown")

    followed = bool(breast.given_label) or (
        (history.followed_until - breast.day).days >= rule.follow_up_days
    )
    # The work-up of a cancer clears the other breast, which is its closest control.
    if label == "benign" or any(one.label in CANCERS for one in near):
        return Verdict(breast, label or "normal", outcome=gravest, followed=followed)
    if followed:
        return Verdict(breast, "normal", outcome=gravest, followed=True, needs_follow_up=True)
    reason = f"negative, but with under {rule.follow_up_days} days of follow-up"
    return Verdict(breast, reason=reason, followed=False)
