"""Sees each study through to a row in the log: its results, or why it has none."""

import logging
import time
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from shared_ops.errors import UserError
from shared_ops.outputs.results import IMAGE_SEPARATOR
from shared_ops.release.orthanc.analysis import analyse
from shared_ops.release.orthanc.changes import next_changes
from shared_ops.release.orthanc.folder import Arrival, LogRow, Note, PilotFolder, Place
from shared_ops.release.orthanc.server import Orthanc, ServerFault, StoredStudy
from shared_ops.workflow.jobs.predictor import Predictor

logger = logging.getLogger(__name__)

MAX_STARTS = 3  # of one study, which may be what kills the process
POLL_SECONDS = 5
MAX_DELAY_SECONDS = 3600
SEND_AGAIN = "Send it again, and give Orthanc more room if it is recycling."


class Delay(NamedTuple):
    seconds: float
    until: float  # by time.monotonic


class Pilot:
    def __init__(
        self,
        orthanc: Orthanc,
        models: Predictor,
        folder: Path,
        *,
        store: bool = False,
        backlog: bool = False,
        modalities: Collection[str] = ("MG",),
    ) -> None:
        self.orthanc, self.models, self.folder = orthanc, models, PilotFolder(folder)
        self.store, self.modalities = store, modalities
        self.delays: dict[str, Delay] = {}
        fingerprints = {model.kind: model.fingerprint for model in models.summaries}
        setup = {"url": orthanc.url.rstrip("/"), "models": fingerprints, "store": store}
        if (place := self.folder.place()) is None:
            first = orthanc.last_change()
            place = Place(setup=setup, since=0 if backlog else first, waiting=[], first=first)
        if place.setup != setup:
            raise UserError(
                f"{folder} belongs to a pilot with {place.setup}, and this one has {setup}. "
                "Give a new output_dir, so that their logs do not mix."
            )
        self.place = place
        self._wait_for([])

    def retry_failed(self) -> None:
        failed = [study for study in self.folder.studies() if self.folder.note(study).failed]
        self._wait_for(failed)
        for study in failed:
            self.folder.save_note(study, Note(arrival=self.folder.note(study).arrival))

    def catch_up(self) -> None:
        """Deal with every study that has changed and is stable now.

        Raises ServerFault if Orthanc fails as a whole. A later call then carries on.
        """
        self._look_at(self._studies_of_new_instances())
        self._read_changes()
        for study in list(self.place.waiting):
            if study in self.place.waiting and self._attend(study, analysing=True):
                self._stop_waiting_for({study})
                self._read_changes()  # during a long queue, Orthanc may recycle what is new

    def _read_changes(self) -> None:
        place = self.place
        while changes := next_changes(self.orthanc, place):
            if changes.missing:
                reason = (
                    f"Orthanc deleted {changes.missing} of its changes {place.since + 1} to "
                    f"{changes.last} before the pilot read them. A study that arrived after "
                    f"{place.last_date} UTC may have been recycled without results. Hold the log "
                    "against the sender's list, and send again what is missing."
                )
                logger.warning("%s", reason)
                self.folder.log({}, "lost", [{"entry": "gap", "reason": reason}])
            place.since, place.last_id = changes.last, changes.last_id
            place.last_date = changes.last_date
            place.instances += changes.instances
            self._wait_for(changes.studies)
            self._look_at([*changes.studies, *self._studies_of_new_instances()])

    def _studies_of_new_instances(self) -> list[str]:
        studies, unanswered = [], []
        for instance in self.place.instances:
            path = f"/instances/{instance}/study"
            try:
                studies.append(self.orthanc.json(path)["ID"])
            except ServerFault:
                if not self.orthanc.has_deleted(path):
                    unanswered.append(instance)
        if unanswered != self.place.instances:
            self.place.instances = unanswered
            self._wait_for(studies)
        return studies

    def _look_at(self, studies: Iterable[str]) -> None:
        """Learn whose each study is at once, while Orthanc still has it."""
        done = {one for one in dict.fromkeys(studies) if self._attend(one, analysing=False)}
        if done:
            self._stop_waiting_for(done)

    def _wait_for(self, studies: Iterable[str]) -> None:
        self.place.waiting = list(dict.fromkeys([*self.place.waiting, *studies]))
        self.folder.save_place(self.place)

    def _stop_waiting_for(self, done: set[str]) -> None:
        self.place.waiting = [study for study in self.place.waiting if study not in done]
        self.delays = {study: delay for study, delay in self.delays.items() if study not in done}
        self.folder.save_place(self.place)

    def _attend(self, name: str, *, analysing: bool) -> bool:
        """Returns whether the study needs nothing more."""
        if name in self.delays and time.monotonic() < self.delays[name].until:
            return False
        rows: list[LogRow] = []
        try:
            study = self.orthanc.study(name)
            if not self._needs_results(study):
                return True
            if analysing and study.stable:
                self._analyse(study, rows)
                return True
        except ServerFault as fault:
            if self.orthanc.has_deleted(f"/studies/{name}"):
                self._log_loss(name, rows)
                return True
            if analysing:
                self._delay(name, fault, rows)
        return False

    def _needs_results(self, study: StoredStudy) -> bool:
        """If it does, its note says from now on whose it is, and which images have arrived."""
        note = self.folder.note(study.id)
        earlier = note.arrival.images if note.arrival else []
        present = [image.uid for image in study.images]
        if study.modalities.isdisjoint(self.modalities):
            if earlier and set(earlier).isdisjoint(present):
                self._log_loss(study.id, [])
            logger.info("Study %s has no %s series.", study.id, " or ".join(self.modalities))
            return False
        if note.revision == study.revision and note.failed is not None:
            return False
        arrival = Arrival(identity=study.identity, images=sorted({*earlier, *present}))
        if arrival != note.arrival:
            self.folder.save_note(study.id, note.model_copy(update={"arrival": arrival}))
        return True

    def _analyse(self, study: StoredStudy, rows: list[LogRow]) -> None:
        """Adds to `rows` as it goes, so that the caller has them after a ServerFault."""
        note = self.folder.note(study.id)
        if note.revision != study.revision:
            note = Note(revision=study.revision, arrival=note.arrival)
        self.folder.save_note(study.id, note.model_copy(update={"starts": note.starts + 1}))
        outcome = "stored" if self.store else "logged"
        try:
            if note.starts >= MAX_STARTS:
                raise UserError(f"The process died {MAX_STARTS} times on it. Is memory short?")
            with self.folder.scratch() as scratch:
                for row in analyse(self.orthanc, self.models, study, scratch, store=self.store):
                    rows.append(row)
        except (ServerFault, KeyboardInterrupt):
            self.folder.save_note(study.id, note)
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, UserError) else repr(error)
            logger.error("Study %s: %s", study.id, reason)
            rows.append({"entry": "failure", "reason": reason})
            outcome = "failed"
        present = {image.uid for image in study.images}
        rows += (
            {"entry": "skipped", "images": uid, "reason": "deleted from Orthanc before analysis"}
            for uid in (note.arrival or Arrival()).images
            if uid not in present
        )
        self.folder.log(study.identity, outcome, rows)
        failed = outcome == "failed"
        arrival = note.arrival if failed else None  # for --retry_failed
        self.folder.save_note(
            study.id, Note(revision=study.revision, failed=failed, arrival=arrival)
        )
        logger.info("Study %s, with %d images: %s.", study.id, len(study.images), outcome)

    def _delay(self, study: str, fault: ServerFault, rows: list[LogRow]) -> None:
        """Never gives up: a fault of Orthanc's storage may hit every study, for hours."""
        seconds = self.delays[study].seconds if study in self.delays else POLL_SECONDS / 2
        seconds = min(2 * seconds, MAX_DELAY_SECONDS)
        self.delays[study] = Delay(seconds, time.monotonic() + seconds)
        logger.warning("Study %s is delayed. %s", study, fault)
        note = self.folder.note(study)
        rows = [*rows, {"entry": "failure", "reason": f"{fault} The pilot keeps trying."}]
        # The first fault, or the first that leaves scores, of a study that has no results yet.
        if note.failed is None and len(rows) > note.delayed_rows:
            self.folder.log((note.arrival or Arrival()).identity, "delayed", rows)
            self.folder.save_note(study, note.model_copy(update={"delayed_rows": len(rows)}))

    def _log_loss(self, study: str, rows: list[LogRow]) -> None:
        note = self.folder.note(study)
        if note.arrival is None and note.failed is not None:
            return  # it has its results, and no image is known to have come since
        arrival = note.arrival or Arrival()
        step = "its results were stored" if rows else "it was analysed"
        reason = f"Orthanc deleted its study {study} before {step}. {SEND_AGAIN}"
        logger.warning("%s", reason)
        images = IMAGE_SEPARATOR.join(arrival.images)
        failure = {"entry": "failure", "images": images, "reason": reason}
        self.folder.log(arrival.identity, "failed" if rows else "lost", [*rows, failure])
        self.folder.save_note(study, Note())
