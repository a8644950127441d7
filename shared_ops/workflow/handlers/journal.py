"""Keeps the answers of a batch job as they come, so that an interrupted job can carry on."""

import hashlib
import json
import logging
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from ignite.engine import Events

from shared_ops import __version__
from shared_ops.cohort.records import Skipped
from shared_ops.errors import UnusableImage
from shared_ops.geometry.canvas import VERSION
from shared_ops.geometry.placement import Placement
from shared_ops.methods.method import Answer
from shared_ops.transforms.cache import file_stamp
from shared_ops.transforms.loading import Case, Reading
from shared_ops.workflow.engines.devices import gather, rank
from shared_ops.workflow.engines.engine import JobEvents
from shared_ops.workflow.engines.evaluator import CaseEvaluator
from shared_ops.workflow.runs.model import TrainedModel

logger = logging.getLogger(__name__)


class Journal:
    """A line of JSON in output_dir for each case. It counts only for the same `model` and files."""

    def __init__(self, model: TrainedModel) -> None:
        folder = model.config.settings.output_dir
        self.model, self.path = model, folder and folder / ".answers.jsonl"

    def attach(self, evaluator: CaseEvaluator) -> None:
        def resume() -> None:
            cases = [item["case"] for item in evaluator.stream.dataset.data]
            evaluator.state.answers.update(self.recall(evaluator, cases))

        if not evaluator.has_own_key:  # which has to see every case
            evaluator.add_event_handler(JobEvents.OPENING, resume)
            evaluator.on(Events.ITERATION_COMPLETED)(lambda: self.add(evaluator.state.new_answers))
            evaluator.add_event_handler(JobEvents.CLOSING, lambda: self.discard())

    def recall(self, evaluator: CaseEvaluator, cases: Sequence[Case]) -> dict[int, Answer]:
        """The answers that are there already, by the index of their case."""
        if not self.path:
            return {}
        config = self.model.config
        job = [__version__, VERSION, config.job, config.overrides(), self.model.weights_digest]
        job += [evaluator.dtype, evaluator.embeddings]
        # Stamped before any file is read, so one that changes meanwhile is never taken as done.
        self.keys = [_key(repr(job), case) for case in cases]
        indices, answers = {key: index for index, key in enumerate(self.keys)}, {}
        if rank() == 0 and self.path.exists():
            with self.path.open("rb") as lines:
                for line in lines:
                    with suppress(ValueError, KeyError):  # cut short by the kill, or out of date
                        entry = json.loads(line)
                        index = indices[entry["key"]]
                        answers[index] = _answer(cases[index], entry)
        if answers:
            logger.info("Carrying on: %d of %d cases are done.", len(answers), len(cases))
        return gather(answers)[0]

    def add(self, answers: Mapping[int, Answer]) -> None:
        if self.path and rank() == 0:
            with self.path.open("a", encoding="ascii") as lines:
                for index, answer in answers.items():
                    lines.write("\n" + json.dumps({"key": self.keys[index], **_entry(answer)}))

    def discard(self) -> None:
        if self.path:
            self.path.unlink(missing_ok=True)


def _key(job: str, case: Case) -> str:
    stamps = []
    for image in case.images:
        with suppress(UnusableImage):
            stamps.append((image.image, image.view, file_stamp(image.path)))
    if len(stamps) < len(case.images):  # in memory, or gone: nothing tells that it is the same
        return uuid.uuid4().hex
    return hashlib.sha256(repr((job, case.images[0].image, stamps)).encode()).hexdigest()[:32]


def _entry(answer: Answer) -> dict[str, Any]:
    return {
        "sources": [image.image for image in answer.reading.sources],
        "placements": [one.as_array().tolist() for one in answer.reading.placements],
        "digests": answer.reading.digests,
        "skipped": answer.reading.skipped,
        "outputs": {name: array.tolist() for name, array in answer.outputs.items()},
    }


def _answer(case: Case, entry: dict[str, Any]) -> Answer:
    images = {image.image: image for image in case.images}
    reading = Reading(
        case,
        [images[name] for name in entry["sources"]],
        [Placement.from_array(numbers) for numbers in entry["placements"]],
        entry["digests"],
        [Skipped(*pair) for pair in entry["skipped"]],
    )
    return Answer(reading, {k: np.array(v, np.float32) for k, v in entry["outputs"].items()})
