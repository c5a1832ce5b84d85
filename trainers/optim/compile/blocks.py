"""A network's outputs for a whole rollout, whose length may differ in every update."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ...batches import Inputs, split_rows
from ...settings import NetworkSettings
from .step import CompiledStep

Forward = Callable[[Inputs], Tensor]
_ROWS = 256


def in_blocks(forward: Forward, settings: NetworkSettings) -> Forward:
    """`forward`, compiled for a block of rows that stays in the cache.

    A block has whole sequences. The rows that fill no block are left to torch, as a GPU's are.
    """
    length = settings.sequence_length if settings.rnn else 1
    return partial(_run, forward, CompiledStep(forward), max(_ROWS // length, 1) * length)


def _run(forward: Forward, compiled: CompiledStep, size: int, inputs: Inputs) -> Tensor:
    if (rows := len(inputs.vector)) < size or not inputs.vector.is_cpu:
        return forward(inputs)
    *blocks, rest = split_rows(inputs, [*[size] * (rows // size), rows % size])
    outputs = compiled.series((block,) for block in blocks)
    return torch.cat([*outputs, forward(rest)] if rows % size else outputs)
