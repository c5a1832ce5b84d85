"""Launching a recorded step's kernels as one CUDA graph, where that proves faster."""

import time
from collections.abc import Sequence

import torch
from torch import Tensor

from .kernels import Computation, effects, rolled_back

_TIMED_CALLS = 5


def faster(step: Computation, arguments: Sequence[Tensor], live: Sequence[Tensor]) -> Computation:
    """`step`, or a graph of it that gives the same bits in less time, so results never change.

    `live` is what the step may change in place, and is left as it was.
    """

    def trial(call: Computation) -> tuple[list[Tensor], float]:
        with rolled_back(live):
            return effects(call, arguments, live), _seconds(call, arguments)

    eager_effects, eager_seconds = trial(step)  # which also warms up the libraries for a capture
    try:
        graph = _capture(step, arguments)
        graph_effects, seconds = trial(graph)
    except RuntimeError:  # some kernels cannot be captured
        return step
    same = all(map(torch.equal, graph_effects, eager_effects))
    return graph if same and seconds < eager_seconds else step


def _capture(step: Computation, arguments: Sequence[Tensor]) -> Computation:
    """A graph reads fixed addresses, so arguments are copied to those."""
    buffers, graph = [tensor.clone() for tensor in arguments], torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step(*buffers)

    def launch(*inputs: Tensor) -> Tensor:
        for buffer, argument in zip(buffers, inputs, strict=True):
            buffer.copy_(argument)
        graph.replay()
        return result.clone()

    return launch


def _seconds(call: Computation, arguments: Sequence[Tensor]) -> float:
    torch.cuda.synchronize()
    start = time.perf_counter()
    for _ in range(_TIMED_CALLS):
        call(*arguments)
    torch.cuda.synchronize()
    return time.perf_counter() - start
