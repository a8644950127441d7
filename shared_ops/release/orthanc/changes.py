"""Orthanc's list of changes: which studies it names, and which of its entries are missing.

Changes are numbered in order. Orthanc deletes a patient's changes with the patient, so a gap in
the numbers is the only trace of a study that came and went unseen.
"""

from dataclasses import dataclass
from itertools import count, pairwise

from shared_ops.errors import UserError
from shared_ops.release.orthanc.folder import Place
from shared_ops.release.orthanc.server import Orthanc

PAGE = 200
# A study begins with NewInstance, NewSeries and NewStudy, in one transaction. A shorter gap, as
# an overwritten image leaves, cannot hide one.
SHORTEST_STUDY = 3


@dataclass(frozen=True)
class Changes:
    studies: list[str]
    instances: list[str]  # an Orthanc that restarts while a study settles never calls it stable
    missing: int  # how many changes were deleted before they could be read
    last: int
    last_id: str | None
    last_date: str


def next_changes(orthanc: Orthanc, place: Place) -> Changes | None:
    """The page after `place`, or None if nothing is new."""
    page = orthanc.changes(place.since, PAGE)
    changes, last = page["Changes"], page["Last"]
    if last == place.since:
        return None
    if last < place.since or _is_another_history(orthanc, place):
        raise UserError("Orthanc's database has been replaced. Give a new output_dir.")
    numbers = [place.since, *(one["Seq"] for one in changes), last + 1]
    gaps = [after - max(before, place.first) - 1 for before, after in pairwise(numbers)]
    missing = sum(gap for gap in gaps if gap >= SHORTEST_STUDY)
    studies = [one["ID"] for one in changes if one["ChangeType"] in ("NewStudy", "StableStudy")]
    if gaps[0] > 0 and not any(
        one["Seq"] <= place.since for one in orthanc.changes(0, 1)["Changes"]
    ):
        # No earlier change is left either. If the list was cleared, the studies are still there.
        studies += _updated_since(orthanc, place.last_date)
    return Changes(
        studies,
        [one["ID"] for one in changes if one["ChangeType"] == "NewInstance"],
        missing,
        last,
        changes[-1]["ID"] if changes else None,
        changes[-1]["Date"] if changes else place.last_date,
    )


def _is_another_history(orthanc: Orthanc, place: Place) -> bool:
    return place.last_id is not None and any(
        one["Seq"] == place.since and one["ID"] != place.last_id
        for one in orthanc.changes(place.since - 1, 1)["Changes"]
    )


def _updated_since(orthanc: Orthanc, date: str) -> list[str]:
    found = []
    for start in count(0, PAGE):
        if not (studies := orthanc.json(f"/studies?expand&since={start}&limit={PAGE}")):
            break
        found += [one["ID"] for one in studies if one["LastUpdate"] >= date]
    return found
