"""A network's outputs for a whole rollout, whose length may differ in every update."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import partial

import torch
from torch import Tensor

from ...batches import Inputs, split_rows
from ...settings import NetworkSettings
from .step import CompiledStep

Forward = Callable[[Inputs], Tensor]
_ROWS = 256
# Whether a game plays on during the update, on the cores that would otherwise be idle.
is_in_background = ContextVar("is_in_background", default=False)


def in_blocks(forward: Forward, settings: NetworkSettings) -> Forward:
    """`forward`, compiled for a block of rows that stays in the cache.

    A block has whole sequences. The rows that fill no block are left to torch, as a GPU's are.
    """
    length = settings.sequence_length if settings.rnn else 1
    return partial(_run, forward, CompiledStep(forward), max(_ROWS // length, 1) * length)


def _run(forward: Forward, compiled: CompiledStep, size: int, inputs: Inputs) -> Tensor:
    if (rows := len(inputs.vector)) < size or not inputs.vector.is_cpu:
        return forward(inputs)
    if any(sensor.ndim == 4 for sensor in inputs.sensors) and not is_in_background.get():
        compiled.thread_factor = 2  # a pass over images is long, and the other network is at rest
    *blocks, rest = split_rows(inputs, [*[size] * (rows // size), rows % size])
    outputs = compiled.series((block,) for block in blocks)
    return torch.cat([*outputs, forward(rest)] if rows % size else outputs)
