"""Drawing rows in proportion to their priority (Schaul et al. 2016, arXiv 1511.05952)."""

import math

import numpy as np

from ..state_keys import state_keys

_FAN = 16  # children of a node. A wide tree takes few calls into numpy, and little memory.
_TOP = 512  # the most nodes in the top level


class Priorities:
    """A sum tree. Each sum is made afresh from its children, so no rounding builds up."""

    STATE = state_keys("levels", "highest")

    def __init__(self, capacity: int) -> None:
        depth = max(math.ceil(math.log(capacity / _TOP, _FAN)), 0)
        top = math.ceil(capacity / _FAN**depth)
        self.levels = [np.zeros(top * _FAN ** (depth - it), np.float32) for it in range(depth + 1)]
        self.highest = 1.0  # so far, which a new row gets, so that it is soon seen

    def __len__(self) -> int:
        return len(self.levels[0])

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.levels[0][rows])

    def __setitem__(self, rows: np.ndarray, values: np.ndarray | float) -> None:
        self.levels[0][rows] = values
        for children, parents in zip(self.levels, self.levels[1:], strict=False):
            rows = rows // _FAN
            parents[rows] = children.reshape(-1, _FAN).take(rows, axis=0).sum(1)

    def sample(self, count: int, random: np.random.Generator) -> np.ndarray:
        shares = 1 - random.random((len(self.levels), count))  # never 0, so never an empty row
        sums = self.levels[-1].cumsum(dtype=np.float64)
        nodes = sums.searchsorted(shares[0] * sums[-1])
        for level, share in zip(self.levels[-2::-1], shares[1:], strict=True):
            sums = level.reshape(-1, _FAN).take(nodes, axis=0).cumsum(1)
            nodes = nodes * _FAN + (sums >= (share * sums[:, -1])[:, None]).argmax(1)
        return np.asarray(nodes)
