"""The training engine. One iteration is one step of the optimiser."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
from ignite.engine import Events
from monai.engines import IterationEvents, SupervisedTrainer
from torch import Tensor, nn

from shared_ops.workflow.batches import StepLoader, derived_seed
from shared_ops.workflow.devices import autocast, choose_device, choose_precision, rank, world_size
from shared_ops.workflow.engine import not_an_echo
from shared_ops.workflow.gradients import Gradients
from shared_ops.workflow.graphs import Replayed


@dataclass(frozen=True)
class WarmupCosine:
    """A straight rise from `start` over the share `warmup` of all steps, then a cosine fall."""

    warmup: float = 0.0
    start: float = 1e-6
    final: float = 0.0

    def __call__(self, peak: float, step: int, steps: int) -> float:
        rise = round(self.warmup * steps)
        if step < rise:
            return peak + (min(self.start, peak) - peak) * (1 - step / rise)
        fall = (1 - math.cos(math.pi * (step - rise) / (steps - rise))) / 2
        return peak + (min(self.final, peak) - peak) * fall


class StepTrainer(SupervisedTrainer):
    """Accumulates gradients over micro-batches and processes, and can start at any step.

    The loss may return several terms. They are summed, unless `combine` is given: it then gets
    each term's flat gradient over the whole batch, as terms x weights, and returns one.
    """

    def __init__(
        self,
        device: str,
        max_epochs: int,
        train_data_loader: StepLoader,
        network: nn.Module,
        optimizer: torch.optim.Optimizer,
        loss_function: Callable[..., Tensor],
        inferer: Any,
        schedule: Callable[[float, int, int], float],
        micro_batch: int,
        precision: str = "auto",
        clip: float = 0.0,
        combine: Callable[[Tensor], Tensor] | None = None,
        train_handlers: Sequence[Any] | None = None,
        cuda_graphs: bool = False,
    ) -> None:
        super().__init__(
            choose_device(device),
            max_epochs,
            train_data_loader,
            network,
            optimizer,
            loss_function,
            inferer=inferer,
            train_handlers=train_handlers,
            decollate=False,
        )
        self.logger.addFilter(not_an_echo)
        self.loader, self.schedule, self.micro_batch = train_data_loader, schedule, micro_batch
        self.clip, self.combine = clip, combine
        self.loss_takes = _keywords_of(loss_function)
        self.cuda_graphs = cuda_graphs and self.state.device.type == "cuda"
        self.dtype = choose_precision(precision, self.state.device, training=True)
        # MONAI makes a new scaler on every run, so its own could not be resumed.
        self.loss_scaler = torch.amp.GradScaler(
            self.state.device.type, enabled=self.dtype == torch.float16
        )
        self.peaks = [group["lr"] for group in optimizer.param_groups]
        self._follow([])
        self.add_event_handler(Events.COMPLETED, lambda: self._follow([]))

    @property
    def steps_per_epoch(self) -> int:
        return len(self.loader.batch_starts())

    def run_from(self, step: int) -> None:
        state, steps = self.state, self.steps_per_epoch
        if step >= steps * state.max_epochs:
            return
        self.loader.first_step, self.loader.epochs = step, state.max_epochs
        state.epoch_length, state.iteration, state.epoch = steps, step, step // steps
        if isinstance(self.loss_function, nn.Module):
            self.loss_function.to(state.device)
        if dist.is_initialized():  # all start alike, even if the seed did not see to it
            for weight in self._weights():
                dist.broadcast(weight.detach(), 0)
        self.run()

    def _weights(self) -> list[nn.Parameter]:
        """The network's, and any that the optimiser has besides, such as a loss's own."""
        tuned = (weight for group in self.optimizer.param_groups for weight in group["params"])
        return list(dict.fromkeys([*self.network.parameters(), *tuned]))

    def _follow(self, weights: list[nn.Parameter]) -> None:
        """Keep gradients for just these weights, and let go of the memory of any others."""
        self.network.zero_grad()
        self.optimizer.zero_grad()
        self.gradients = Gradients(weights, self.combine)
        self.learn = Replayed(self._learn) if self.cuda_graphs else self._learn

    def _iteration(self, engine: Any, batch: dict[str, Any]) -> Any:
        state = self.state
        step = state.iteration - 1
        for group, peak in zip(self.optimizer.param_groups, self.peaks, strict=True):
            group["lr"] = self.schedule(peak, step, state.epoch_length * state.max_epochs)
        torch.manual_seed(derived_seed(self.loader.seed, step, rank()))  # for dropped paths
        self.network.train()
        weights = [weight for weight in self._weights() if weight.requires_grad]
        if list(map(id, weights)) != list(map(id, self.gradients.weights)):  # a handler may freeze
            self._follow(weights)
        self.gradients.clear()

        tensors = {
            key: value.to(state.device, non_blocking=True).split(self.micro_batch)
            for key, value in batch.items()
            if isinstance(value, Tensor)
        }
        losses = []
        for part in zip(*tensors.values(), strict=True):
            share = torch.full((), len(part[0]) / batch["size"], device=state.device)
            losses.append(self.learn(share=share, **dict(zip(tensors, part, strict=True))))
        self.gradients.finish()
        # In the shape that MONAI's handlers expect. Its mean over processes is the batch's loss.
        state.output = [{"loss": torch.stack(losses).sum() * world_size()}]
        self.fire_event(IterationEvents.BACKWARD_COMPLETED)

        if self.clip:
            self.loss_scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(weights, self.clip)
        self.loss_scaler.step(self.optimizer)
        self.loss_scaler.update()
        self.fire_event(IterationEvents.MODEL_COMPLETED)
        return state.output

    def _learn(self, share: Tensor, image: Tensor, label: Tensor, **targets: Tensor) -> Tensor:
        """Add the gradients of a micro-batch, which is this `share` of the batch."""
        with autocast(image.device, self.dtype):
            prediction = self.inferer(image, self.network)
        if isinstance(prediction, Tensor):
            prediction = prediction.float()
        taken = {name: value for name, value in targets.items() if self.loss_takes(name)}
        loss = self.loss_function(prediction, label, **taken)
        terms: Tensor = share * loss.reshape(-1)
        self.gradients.add(self.loss_scaler.scale(terms))
        return terms.detach().sum()


def _keywords_of(loss: Callable[..., Tensor]) -> Callable[[str], bool]:
    """Whether `loss` takes a further target, such as the cells' weights. A stock loss does not."""
    parameters = inspect.signature(getattr(loss, "forward", loss)).parameters
    takes_any = any(one.kind is one.VAR_KEYWORD for one in parameters.values())
    return lambda name: takes_any or name in parameters
