"""What each agent in play remembers of its episode."""

import numpy as np

from ..contract import Step
from ..state_keys import state_keys


class RecurrentState:
    """A row for each slot, which is zero until an episode's first decision.

    For a policy without a memory, `width` is 0 and nothing is kept.
    """

    STATE = state_keys("table")

    def __init__(self, width: int) -> None:
        self._width = width
        self.table = np.zeros((0, width), np.float32)

    def observe(self, step: Step) -> np.ndarray | None:
        """The memory that each row of `step` comes with. Episodes that end are then forgotten."""
        if not self._width:
            return None
        ended, waiting = np.split(step.slots, [len(step.terminated)])
        last = self._rows(ended)
        self.table[ended] = 0
        return np.concatenate([last, self._rows(waiting)])

    def get(self, slots: np.ndarray) -> np.ndarray | None:
        return self._rows(slots) if self._width else None

    def store(self, slots: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """An actor's choices end with the new memory. Keep that, and return the rest."""
        if not self._width:
            return choices
        self.table[slots] = choices[:, -self._width :]
        return choices[:, : -self._width]

    def _rows(self, slots: np.ndarray) -> np.ndarray:
        if (newcomers := slots.max(initial=-1) + 1 - len(self.table)) > 0:
            self.table = np.pad(self.table, [(0, newcomers), (0, 0)])
        rows: np.ndarray = self.table[slots]
        return rows
