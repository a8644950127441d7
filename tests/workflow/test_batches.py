from collections import Counter

import numpy as np
import pytest
import torch
from monai.data import Dataset

from shared_ops.transforms.loading import Case, as_data
from shared_ops.workflow.engines import batches
from shared_ops.workflow.engines.batches import StepLoader, epoch_order
from shared_ops.workflow.engines.schedule import WarmupCosine


def draws(count, batch_size, epochs=2, first_step=0):
    loader = StepLoader(Dataset(as_data([Case(())] * count)), batch_size)
    loader.epochs, loader.first_step = epochs, first_step
    return list(loader.draws())


def test_an_epoch_draws_every_case_once_with_a_seed_of_its_own():
    steps = draws(10, 4)
    assert [size for _, size in steps] == [4, 4, 2, 4, 4, 2]
    pairs = [pair for own, _ in steps for pair in own]
    first, second = ([index for index, _ in half] for half in (pairs[:10], pairs[10:]))
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    assert len({seed for _, seed in pairs}) == 20


def test_starting_at_any_step_gives_the_rest_of_the_same_draws():
    for step in range(7):
        assert draws(10, 4, first_step=step) == draws(10, 4)[step:]


def test_processes_share_each_batch_and_none_is_left_without_a_case(monkeypatch):
    alone = [pair for own, _ in draws(9, 4) for pair in own]
    monkeypatch.setattr(batches, "world_size", lambda: 2)
    shares = []
    for rank in range(2):
        monkeypatch.setattr(batches, "rank", lambda rank=rank: rank)
        shares.append([own for own, _ in draws(9, 4)])
    assert all(all(share) for share in shares)
    assert [pair for first, second in zip(*shares, strict=True) for pair in first + second] == alone


def test_six_cancers_in_a_thousand_fill_half_of_an_epoch_evenly():
    counts = Counter(epoch_order(np.array([1] * 6 + [0] * 994), seed=0, epoch=0).tolist())
    assert sum(counts[index] for index in range(6)) == 500
    assert {counts[index] for index in range(6)} == {83, 84}
    assert max(counts[index] for index in range(6, 1000)) == 1


def test_the_rate_rises_in_a_line_and_falls_in_a_cosine():
    optimizer = torch.optim.SGD([torch.zeros(1, requires_grad=True)], lr=1.1)
    schedule, rates = WarmupCosine(optimizer, warmup=0.2, start=0.1, final=0.3), []
    assert optimizer.param_groups[0]["lr"] == 1.1
    schedule.begin(0, 100)
    for step in range(101):
        rates += [optimizer.param_groups[0]["lr"]] * (step in (0, 10, 20, 60, 100))
        optimizer.step()
        schedule.step()
    assert rates == pytest.approx([0.1, 0.6, 1.1, 0.7, 0.3])
