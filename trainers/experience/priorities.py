"""Sampling rows in proportion to their priority (Schaul et al. 2016, arXiv 1511.05952)."""

import math

import numpy as np

from ..state_keys import state_keys

_FANOUT = 16  # A wide tree takes few calls into numpy, and little memory.
_MAX_ROOTS = 512  # nodes in the top level


class Priorities:
    """A sum tree. Each sum is recomputed from its children, so rounding errors do not build up."""

    STATE = state_keys("levels", "highest")

    def __init__(self, capacity: int) -> None:
        depth = max(math.ceil(math.log(capacity / _MAX_ROOTS, _FANOUT)), 0)
        roots = math.ceil(capacity / _FANOUT**depth)
        sizes = [roots * _FANOUT**level for level in range(depth + 1)]
        self.levels = [np.zeros(size, np.float32) for size in reversed(sizes)]  # the leaves first
        self.highest = 1.0  # so far. New rows get this priority, so that they are sampled soon.

    def __len__(self) -> int:
        return len(self.levels[0])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.levels[0][rows])

    def __setitem__(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        self.levels[0][rows] = values
        for children, parents in zip(self.levels, self.levels[1:], strict=False):
            rows = rows // _FANOUT
            parents[rows] = children.reshape(-1, _FANOUT).take(rows, axis=0).sum(1)

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        draws = 1 - random.random((len(self.levels), count))  # never 0, so never an empty row
        sums = self.levels[-1].cumsum(dtype=np.float64)
        nodes = sums.searchsorted(draws[0] * sums[-1])
        for level, draw in zip(self.levels[-2::-1], draws[1:], strict=True):
            sums = level.reshape(-1, _FANOUT).take(nodes, axis=0).cumsum(1)
            nodes = nodes * _FANOUT + (sums >= (draw * sums[:, -1])[:, None]).argmax(1)
        return np.asarray(nodes)
