"""Runs the stages of training: checkpoints, validation, the best weights and the history."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import torch
import torch.distributed as dist
from ignite.engine import Events
from torch.utils.tensorboard import SummaryWriter

from shared_ops.cohort.tables import write_table
from shared_ops.errors import UserError
from shared_ops.transforms.loading import Case
from shared_ops.workflow import weights
from shared_ops.workflow.devices import gather, rank
from shared_ops.workflow.engine import progress_bar
from shared_ops.workflow.method import Method
from shared_ops.workflow.run_folder import CHECKPOINT, HISTORY, weights_file
from shared_ops.workflow.trainer import StepTrainer

logger = logging.getLogger(__name__)

STEPS_BETWEEN_LOOKS = 20  # on a GPU, where reading the loss stalls the queue

Validate = Callable[[int], dict[str, float | None]]


@dataclass
class Progress:
    """How far training has come. With the weights and the optimiser, it is the checkpoint."""

    stage: str
    step: int = 0
    losses: list[float] = field(default_factory=list)  # of this epoch's steps
    seconds: float = 0.0  # spent on this epoch
    best: float | None = None
    history: list[dict[str, Any]] = field(default_factory=list)


class Stage:
    def __init__(
        self, name: str, trainer: StepTrainer, method: Method, folder: Path, settings: Any
    ) -> None:
        self.name, self.trainer, self.method = name, trainer, method
        self.folder, self.settings = folder, settings
        self.network = trainer.network
        self.progress = Progress(name)
        self.unread: list[torch.Tensor] = []  # losses still on the device

    def start(self, cases: Sequence[Case], history: list[dict[str, Any]]) -> None:
        self._enter(cases, fresh=True)
        self.progress.history = history
        # From here on this stage may replace the best weights, which it has just started from.
        self._save_checkpoint()

    def resume(self, cases: Sequence[Case], checkpoint: dict[str, Any]) -> None:
        weights.fit_weights(self.network, checkpoint["network"], self.folder / CHECKPOINT)
        self._enter(cases, fresh=False)
        self.trainer.optimizer.load_state_dict(checkpoint["optimizer"])
        if checkpoint["scaler"]:
            self.trainer.loss_scaler.load_state_dict(checkpoint["scaler"])
        if checkpoint.get("loss"):
            self.trainer.loss_function.load_state_dict(checkpoint["loss"])  # type: ignore[attr-defined]
        self.progress = Progress(**checkpoint["progress"])
        # Another number of processes can have one step more or less in an epoch.
        epoch, step = divmod(self.progress.step, checkpoint["steps_per_epoch"])
        steps = self.trainer.steps_per_epoch
        self.progress.step = epoch * steps + min(step, steps - 1)
        logger.info("Resuming %r after %d epochs and %d steps.", self.name, epoch, step)

    def run(self, validate: Validate) -> None:
        """Train to the last epoch, and leave the network with this stage's best weights."""
        trainer = self.trainer
        self.steps = trainer.steps_per_epoch * trainer.state.max_epochs
        self.first_step = self.progress.step
        self.looked = self.saved = time.monotonic()
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._after_step)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, lambda: self._after_epoch(validate))
        with progress_bar(self.steps, self.name, "step", self.first_step) as self.bar:
            trainer.run_from(self.first_step)
        gather(None)  # rank 0 has written
        best = weights_file(self.folder)
        weights.fit_weights(self.network, weights.load(best), best)

    def _enter(self, cases: Sequence[Case], fresh: bool) -> None:
        self.trainer.loader.dataset.data = cases
        self.network.to(self.trainer.state.device)
        self.method.enter(self.name, self.network, fresh=fresh)

    def _after_step(self) -> None:
        state = self.trainer.state
        self.progress.step = state.iteration
        self.unread.append(state.output[0]["loss"])
        self.bar.update()
        on_cpu = state.device.type == "cpu"
        if on_cpu and state.iteration == self.first_step + 1:
            self._forecast()
        if not on_cpu and state.iteration % STEPS_BETWEEN_LOOKS:
            return
        self._read_losses()
        overdue = time.monotonic() - self.saved >= 60 * self.settings.checkpoint_minutes
        if overdue and state.iteration % state.epoch_length:  # an epoch's end saves by itself
            self._save_checkpoint()

    def _forecast(self) -> None:
        if self.settings.preset in ("base", "paper"):
            hours = (time.monotonic() - self.looked) * (self.steps - self.first_step) / 3600
            logger.warning(
                "At the pace of its first step, %r will take about %.1f hours on this CPU. "
                "--preset small is made for one.",
                self.name,
                hours,
            )

    def _read_losses(self) -> None:
        if self.unread:
            losses = torch.stack(self.unread)
            if dist.is_initialized():
                dist.all_reduce(losses.div_(dist.get_world_size()))
            self._require_finite([losses])
            self.progress.losses += losses.tolist()
            self.bar.set_postfix(loss=f"{self.progress.losses[-1]:.3f}", refresh=False)
            self.unread = []
        now = time.monotonic()
        self.progress.seconds += now - self.looked
        self.looked = now

    def _require_finite(self, tensors: Any) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise UserError(
                f"The loss or the weights are no longer finite at step {self.progress.step}. Run "
                "again with --precision float32, or into a new output_dir with a lower "
                "--learning_rate. The saved weights are from before this."
            )

    def _after_epoch(self, validate: Validate) -> None:
        self._read_losses()
        self._require_finite(self.network.state_dict().values())
        if dist.is_initialized():  # each process kept batch-norm statistics; rank 0's are saved
            for buffer in self.network.buffers():
                dist.broadcast(buffer, 0)
        progress, state = self.progress, self.trainer.state
        metrics = validate(state.epoch)
        state.metrics.update(metrics)
        self._read_losses()
        row = {
            "stage": self.name,
            "epoch": state.epoch,
            "loss": sum(progress.losses) / len(progress.losses),
            "learning_rate": self.trainer.optimizer.param_groups[0]["lr"],
            "seconds": round(progress.seconds, 1),
            **{name: None if value is None else float(value) for name, value in metrics.items()},
        }
        progress.history.append(row)
        progress.losses, progress.seconds = [], 0.0

        name = self.method.stages[self.name]
        value = row.get(name)
        # Ties go to the later epoch, and so does everything when validation cannot tell.
        is_best = progress.best is None or (value is not None and value >= progress.best)
        if is_best:
            progress.best = value
        if rank() == 0:
            if is_best:
                weights.save(weights.flat_weights(self.network), weights_file(self.folder))
            self._write_history()
        self._save_checkpoint()
        self.bar.clear()
        logger.info(
            "%s epoch %d/%d: loss %.4f, validation %s %s%s",
            *(self.name, state.epoch, state.max_epochs, row["loss"], name),
            *("not available" if value is None else f"{value:.3f}", " (kept)" if is_best else ""),
        )

    def _write_history(self) -> None:
        write_table(pd.DataFrame(self.progress.history), self.folder / HISTORY)
        row = self.progress.history[-1]
        with SummaryWriter(self.folder / "tensorboard") as board:
            for name, value in row.items():
                if isinstance(value, float):
                    board.add_scalar(f"{self.name}/{name}", value, row["epoch"])

    def _save_checkpoint(self) -> None:
        if rank() == 0:
            network = weights.flat_weights(self.network)
            self._require_finite(network.values())
            checkpoint = {
                "progress": asdict(self.progress),
                "steps_per_epoch": self.trainer.steps_per_epoch,
                "network": network,
                "optimizer": self.trainer.optimizer.state_dict(),
                "loss": getattr(self.trainer.loss_function, "state_dict", dict)(),
                "scaler": self.trainer.loss_scaler.state_dict(),
            }
            weights.save(checkpoint, self.folder / CHECKPOINT)
        self.saved = time.monotonic()
