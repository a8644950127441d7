"""Training batches that depend on the seed and the step alone, so that a run can resume."""

from collections.abc import Iterator, Sequence
from typing import Any

import cv2
import numpy as np
import torch
from monai.data import Dataset
from monai.transforms import Compose, Randomizable
from numpy.typing import NDArray
from torch.utils.data import DataLoader, default_collate

from shared_ops.errors import UserError
from shared_ops.transforms.loading import Case
from shared_ops.workflow.devices import choose_device, decoding_threads, rank, world_size
from shared_ops.workflow.faults import diagnosed

Draw = tuple[int, int]  # a case's index, and the seed of its augmentation


class CaseDataset(Dataset):
    """A job sets `data` to its cases once it has read the cohort."""

    def __init__(self, transform: Any, data: Sequence[Case] = ()) -> None:
        super().__init__(data, transform)
        self.random = np.random.RandomState()

    def __getitem__(self, key: Any) -> Any:
        """Take an index, or an index and a seed for the random transforms."""
        if isinstance(key, tuple):
            key, seed = key
            self.random.seed(seed)
            _share(self.random, self.transform)
        return self.transform({"case": self.data[key]})


def _share(random: np.random.RandomState, transform: Any) -> None:
    """Compose would build a generator for itself and for each step: a fifth of a sample's time."""
    if type(transform) is Compose:
        for step in transform.transforms:
            _share(random, step)
    elif isinstance(transform, Randomizable):
        transform.set_random_state(state=random)


def derived_seed(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def epoch_order(groups: NDArray[np.int_], seed: int, epoch: int) -> NDArray[np.int_]:
    """As many draws as there are cases, shared evenly among the groups.

    Within a group no case comes again until all have come.
    """
    random = np.random.default_rng([seed, epoch])
    names = np.unique(groups)
    shares = np.array_split(groups, len(names))
    draws = [
        np.resize(random.permutation(np.flatnonzero(groups == name)), len(share))
        for name, share in zip(names, shares, strict=True)
    ]
    return random.permutation(np.concatenate(draws))


class StepLoader:
    """Yields this process's share of each step's batch, from a given step to the last epoch's end.

    One pass spans all epochs, so workers start once and read ahead across each boundary.
    """

    def __init__(
        self,
        dataset: CaseDataset,
        batch_size: int,
        seed: int = 0,
        balance: bool = False,
        workers: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.dataset, self.batch_size, self.seed, self.balance = dataset, batch_size, seed, balance
        self.on_gpu = choose_device(device).type == "cuda"
        # From the cache a sample costs far less than a CPU's step, so workers would only compete.
        automatic = min(8, decoding_threads(None) - 1) if self.on_gpu else 0
        self.workers = automatic if workers is None else workers
        self.first_step = self.epochs = 0

    def batch_starts(self) -> range:
        """A last batch too short to give each process a case joins the one before."""
        count, processes = len(self.dataset), world_size()
        if min(count, self.batch_size) < processes:
            raise UserError(
                f"{processes} processes cannot share batches of {min(count, self.batch_size)}. "
                "Raise batch_size, which counts all processes together, or start fewer."
            )
        return range(0, count - processes + 1, self.batch_size)

    def draws(self) -> Iterator[tuple[list[Draw], int]]:
        """For each step, this process's draws and the size of the whole batch."""
        starts = self.batch_starts()
        groups = np.array([case.group if self.balance else 0 for case in self.dataset.data])
        first_epoch, skip = divmod(self.first_step, len(starts))
        for epoch in range(first_epoch, self.epochs):
            order = epoch_order(groups, self.seed, epoch)
            batches = np.split(np.arange(len(order)), starts[1:])
            for places in batches[skip if epoch == first_epoch else 0 :]:
                own = np.array_split(places, world_size())[rank()].tolist()
                yield [(order[at], derived_seed(self.seed, epoch, at)) for at in own], len(places)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        loader = DataLoader(
            _Batches(self.dataset),
            sampler=self.draws(),
            batch_size=None,
            num_workers=self.workers,
            pin_memory=self.on_gpu,
            worker_init_fn=_start_worker,
        )
        for batch in loader:
            if "mistake" in batch:
                raise UserError(batch["mistake"])
            yield batch


class _Batches(torch.utils.data.Dataset[dict[str, Any]]):
    def __init__(self, dataset: CaseDataset) -> None:
        self.dataset = dataset

    def __getitem__(self, step: tuple[list[Draw], int]) -> dict[str, Any]:
        draws, size = step
        try:
            with diagnosed():
                samples = [self.dataset[tuple(draw)] for draw in draws]
        except UserError as error:  # raised in a worker, it would arrive wrapped in a traceback
            return {"mistake": str(error)}
        keys = [key for key, value in samples[0].items() if isinstance(value, torch.Tensor)]
        # Stock transforms return MetaTensors, whose bookkeeping would slow every operation.
        stacked = {
            key: default_collate([sample[key].as_subclass(torch.Tensor) for sample in samples])
            for key in keys
        }
        return {**stacked, "size": size}


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)  # the workers already fill the cores
