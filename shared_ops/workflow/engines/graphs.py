"""CUDA graphs. A GPU runs our many small kernels faster than Python can launch them."""

from collections.abc import Callable

import torch
from torch import Tensor


class Replayed:
    """Does `work(**tensors)` by replaying a record of its kernels, one for each set of shapes.

    So `work` must do the same whatever the values, and change what outlives it only in place.
    """

    def __init__(self, work: Callable[..., Tensor]) -> None:
        self.work = work
        self.met: set[tuple[torch.Size, ...]] = set()
        self.records: dict[tuple[torch.Size, ...], _Record] = {}

    def __call__(self, **tensors: Tensor) -> Tensor:
        shapes = tuple(tensor.shape for tensor in tensors.values())
        if shapes not in self.met:  # the libraries choose their kernels now, which no record allows
            self.met.add(shapes)
            self.records.clear()  # or this call would need its memory beside theirs
            return self.work(**tensors)
        if shapes not in self.records:
            other = next(iter(self.records.values()), None)
            self.records[shapes] = _Record(self.work, tensors, other)
        return self.records[shapes].replay(tensors)


class _Record:
    def __init__(
        self, work: Callable[..., Tensor], tensors: dict[str, Tensor], shares_with: "_Record | None"
    ) -> None:
        self.inputs = {name: torch.empty_like(tensor) for name, tensor in tensors.items()}
        self.graph: torch.cuda.CUDAGraph = torch.cuda.CUDAGraph()
        pool = shares_with.graph.pool() if shares_with else None
        # torch's default stream for this lies on whichever GPU the process used first.
        self.stream: torch.cuda.Stream = shares_with.stream if shares_with else torch.cuda.Stream()
        # The loader's thread goes on pinning memory meanwhile.
        with torch.cuda.graph(self.graph, pool, self.stream, capture_error_mode="thread_local"):
            self.output = work(**self.inputs)

    def replay(self, tensors: dict[str, Tensor]) -> Tensor:
        for name, tensor in tensors.items():
            self.inputs[name].copy_(tensor)
        self.graph.replay()
        return self.output.clone()
