"""Labels from outcomes as hospitals keep them: by patient, side and date."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from shared_ops.cohort.identities import bare_id
from shared_ops.cohort.label_rules import OutcomeRule
from shared_ops.cohort.layout import name_key
from shared_ops.cohort.records import CANCERS
from shared_ops.importers.episodes import History, ImagedBreast, Outcome, Verdict, judge_patient
from shared_ops.importers.hospital_tables import Archive, Statement, each
from shared_ops.importers.records import LABELLED, NO_PATIENT, NO_SIDE, CancerFate, Entry, Import
from shared_ops.importers.writer import some
from shared_ops.importers.years import keep_comparable_years

# Only biopsied breasts have an outcome's cells, so these must not pass for facts of the study.
_OF_THE_STUDY = ("site", "hospital", "institution", "centre", "center", "year", "scanner", "model")
_NO_STUDY = "no study of that breast in the window before it (were the images' dates shifted?)"


def apply_outcomes(
    found: Import,
    statements: Sequence[Statement],
    binding_labels: Sequence[Statement],
    archive: Archive,
    rule: OutcomeRule,
    *,
    choose_years: bool,
) -> Import:
    """Label `found`, whose entries may have labels already; `binding_labels` count as outcomes."""
    outcomes = defaultdict(list)
    for one in statements:
        if one.patient_id and one.day:
            outcomes[one.patient_id].append(Outcome(one.sides, one.day, one.label, one))
    table = statements[0].row.table.name
    notes = list(found.notes)
    if strangers := [f"row {one.row.number}" for one in statements if not one.patient_id]:
        notes.append(f"Rows of {table} whose patient has no image: {some(strangers)}.")
    if absent := sorted(archive.studies.keys() - outcomes.keys()):
        _refuse_twins(statements, absent)
        notes.append(f"Patients not in {table}, taken as cancer-free: {some(absent)}.")
    if lacking := _add_labels(outcomes, binding_labels, rule):
        notes.append(f"Cancers among the labels that {table} lacks, and which count: {lacking}.")

    verdicts, left_out = _judge_all(found.entries, outcomes, archive, rule)
    verdicts, years, note = keep_comparable_years(verdicts, None if choose_years else rule.years)
    entries = []
    for verdict in verdicts:
        columns = _columns(verdict.outcome.source) if verdict.outcome else {}
        for entry in verdict.breast.views:
            if verdict.label:
                entries.append(replace(entry.with_columns(columns), label=verdict.label))
            else:
                left_out.append((entry.path, verdict.reason))
    return Import(
        found.label_rule
        and found.label_rule.model_copy(
            update={"outcomes": rule.model_copy(update={"years": years})}
        ),
        sorted(entries, key=lambda entry: entry.path),
        [*found.left_out, *left_out],
        [*notes, note] if note else notes,
        # A cancer among the labels can be left out here too, so its fate is found anew.
        _fates([*binding_labels, *statements], verdicts, rule),
    )


def _refuse_twins(statements: Sequence[Statement], absent: Sequence[str]) -> None:
    """An archive may spell one woman's id in two ways, and her cancer would miss one of them."""
    twins = {bare_id(patient): patient for patient in absent}

    def check(one: Statement) -> None:
        if one.label in CANCERS and (twin := one.patient_id and twins.get(bare_id(one.patient_id))):
            raise one.row.fault(
                f"besides {one.patient_id!r}, images have the Patient ID {twin!r}, which would "
                f"pass for cancer-free. If both are hers, repeat the row for {twin!r}, and then "
                f"give both one patient_id in the manifest; if not, give {twin!r} a `normal` row."
            )

    each(statements, check)


def _judge_all(
    entries: Sequence[Entry],
    outcomes: dict[str, list[Outcome]],
    archive: Archive,
    rule: OutcomeRule,
) -> tuple[list[Verdict], list[tuple[Path, str]]]:
    """A verdict on each breast in each study; and the files that cannot be judged, with why."""
    views: dict[str, dict[tuple[str, str], list[Entry]]] = defaultdict(lambda: defaultdict(list))
    left_out, today = [], date.today()
    for entry in entries:
        if not (entry.side and entry.day):
            left_out.append((entry.path, "no side or no study date to match outcomes with"))
        elif entry.day > today:
            left_out.append((entry.path, "its study date is in the future"))
        else:
            views[entry.patient_id][entry.study_id, entry.side].append(entry)
    verdicts: list[Verdict] = []
    for patient, breasts in views.items():
        days = [*archive.studies[patient].values(), *(one.day for one in outcomes[patient])]
        last_seen = max(day for day in days if day and day <= today)
        history = History(outcomes[patient], rule.complete_until or last_seen)
        verdicts += judge_patient(list(map(ImagedBreast.of, breasts.values())), history, rule)
    return verdicts, left_out


def _columns(outcome: Statement) -> dict[str, str]:
    return {
        f"outcome {heading}" if name_key(heading) in _OF_THE_STUDY else heading: cell
        for heading, cell in outcome.columns.items()
    }


def _add_labels(
    outcomes: dict[str, list[Outcome]], labels: Sequence[Statement], rule: OutcomeRule
) -> str:
    """Make an outcome of what only the labels know, and list the cancers among it."""
    added = []
    for one in labels:
        if not one.patient_id:
            continue
        if not one.day:
            raise one.row.fault("it fits no dated study. Give the date of its study.")
        known = [
            outcome
            for outcome in outcomes[one.patient_id]
            if outcome.label in CANCERS and (outcome.day - one.day).days <= rule.window_days
        ]
        if not known or not {side for outcome in known for side in outcome.sides} >= {*one.sides}:
            outcomes[one.patient_id].append(Outcome(one.sides, one.day, one.label, one))
            added += [f"row {one.row.number}"] * (one.label in CANCERS)
    return some(added) if added else ""


def _fates(
    statements: Sequence[Statement], verdicts: Sequence[Verdict], rule: OutcomeRule
) -> list[CancerFate]:
    by_patient = defaultdict(list)
    for verdict in verdicts:
        by_patient[verdict.breast.views[0].patient_id].append(verdict)
    rows = {(one.row.table, one.row.number): one for one in statements if one.label in CANCERS}
    return [one.fate(_fate(one, by_patient[one.patient_id], rule)) for one in rows.values()]


def _fate(cancer: Statement, verdicts: Sequence[Verdict], rule: OutcomeRule) -> str:
    if not (cancer.patient_id and cancer.day):
        return NO_PATIENT
    if not cancer.sides:
        return NO_SIDE
    before = [
        verdict
        for verdict in verdicts
        if verdict.breast.side in cancer.sides
        and 0 <= (cancer.day - verdict.breast.day).days <= rule.window_days
    ]
    if any(verdict.label for verdict in before):
        return LABELLED
    return f"its study is left out: {before[0].reason}" if before else _NO_STUDY
