"""A network's outputs for a whole rollout, whose length may differ in every update."""

from collections.abc import Callable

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
    size, compiled = max(_ROWS // length, 1) * length, CompiledStep(forward)

    def run(inputs: Inputs) -> Tensor:
        if (rows := len(inputs.vector)) < size or not inputs.vector.is_cpu:
            return forward(inputs)
        blocks = split_rows(inputs, [min(size, rows - start) for start in range(0, rows, size)])
        return torch.cat([(compiled if len(x.vector) == size else forward)(x) for x in blocks])

    return run
