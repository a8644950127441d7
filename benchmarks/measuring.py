"""Times several ways of doing one job in turns, with their memory and arithmetic."""

import ctypes
import gc
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from statistics import median

import torch
from torch.profiler import ProfilerActivity, profile
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

from mvpt_net.block import linear

# torch counts the GPU's fused attention, and not the CPU's.
CPU_ATTENTION = {
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu: (
        lambda *shapes, **_: sdpa_flop_count(*shapes[:3])
    ),
    torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward: (
        lambda *shapes, **_: sdpa_backward_flop_count(*shapes[:4])
    ),
}


@dataclass(frozen=True)
class Way:
    work: Callable[[], object]
    dtype: torch.dtype | None = None  # of its matrix products, if it runs a network
    # A CUDA graph hides these two, so they may be given, from a call before it is recorded.
    flops: int | None = None
    megabytes: float | None = None
    close: Callable[[], object] = lambda: None


Ways = Mapping[str, Way]  # the first is the baseline


@dataclass(frozen=True)
class Figures:
    seconds: float
    megabytes: float  # at the peak, beyond what was held before the call
    share_of_peak: float | None
    gpu_busy: float | None  # the share of the time in which it ran a kernel or a copy


def measure(ways: Ways, rounds: int, device: torch.device) -> dict[str, Figures]:
    """Taking turns spreads the machine's noise over all ways. Counting also warms them up."""
    flops = {name: way.flops or count_flops(way) for name, way in ways.items()}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    megabytes = {
        name: way.megabytes or peak_megabytes(way.work, device) for name, way in ways.items()
    }
    for _ in range(rounds):
        for name, way in ways.items():
            timer = _sustained if device.type == "cuda" and way.dtype else _seconds
            seconds[name].append(timer(way.work, device))
    figures = {
        name: Figures(
            taken := median(seconds[name]),
            megabytes[name],
            flops[name] / taken / matrix_peak(device, way.dtype) if way.dtype else None,
            _gpu_seconds(way.work) / taken if device.type == "cuda" and way.dtype else None,
        )
        for name, way in ways.items()
    }
    for way in ways.values():
        way.close()
    return figures


@cache
@torch.no_grad()
def matrix_peak(device: torch.device, dtype: torch.dtype) -> float:
    """The best rate of a large matrix product, in FLOP per second, by either of torch's kernels."""
    side = 2048 if device.type == "cpu" else 8192
    left, right = torch.randn(2, side, side, device=device, dtype=dtype)
    # Many tries, since the first ones also pay for starting threads and mapping memory.
    products = [lambda: left @ right] * 30 + [lambda: linear(left, right, None)] * 30
    return 2 * side**3 / min(_seconds(product, device) for product in products)


def _seconds(work: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    work()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def _sustained(work: Callable[[], object], device: torch.device) -> float:
    """The time of a call among many, once a first second has used up what was loaded ahead."""
    for _ in range(2):
        start, calls = time.perf_counter(), 0
        while time.perf_counter() - start < 1:
            work()
            calls += 1
        torch.cuda.synchronize(device)
    return (time.perf_counter() - start) / calls


def _gpu_seconds(work: Callable[[], object]) -> float:
    """From a call of its own, since profiling slows the CPU's side."""
    with profile(activities=[ProfilerActivity.CUDA]) as profiler:
        work()
        torch.cuda.synchronize()
    return sum(kernel.self_device_time_total for kernel in profiler.key_averages()) / 1e6


def count_flops(way: Way) -> int:
    if way.dtype is None:
        way.work()
        return 0
    counter = FlopCounterMode(display=False, custom_mapping=CPU_ATTENTION)
    with counter:
        way.work()
    return counter.get_total_flops()


def peak_megabytes(work: Callable[[], object], device: torch.device) -> float:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        before = torch.cuda.memory_allocated(device)
        work()
        return (torch.cuda.max_memory_allocated(device) - before) / 2**20
    ctypes.CDLL(None).malloc_trim(0)  # or freed memory would be reused unseen
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _resident_peak()
    work()
    return (_resident_peak() - before) / 1024


def _resident_peak() -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
