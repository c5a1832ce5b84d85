"""The recurrent state of each active agent."""

import numpy as np

from ..contract import Step
from ..state_keys import state_keys
from .tape import grown


class RecurrentState:
    """A row for each slot, which is zero until an episode's first decision.

    If a policy has no such state, `width` is 0 and nothing is stored.
    """

    STATE = state_keys("table")

    def __init__(self, width: int) -> None:
        self._width = width
        self.table = np.zeros((0, width), np.float32)

    def observe(self, step: Step) -> np.ndarray | None:
        """The state that each row of `step` arrives with. Episodes that end are then reset."""
        if not self._width:
            return None
        if not (endings := len(step.terminated)):
            return self._rows(step.slots)
        ended, waiting = step.slots[:endings], step.slots[endings:]
        last = self._rows(ended)
        self.table[ended] = 0
        return np.concatenate([last, self._rows(waiting)])

    def get(self, slots: np.ndarray) -> np.ndarray | None:
        return self._rows(slots) if self._width else None

    def store(self, slots: np.ndarray, choices: np.ndarray) -> np.ndarray:
        """An actor's choices end with the new state. Keep that, and return the rest."""
        if not self._width:
            return choices
        self.table[slots] = choices[:, -self._width :]
        return choices[:, : -self._width]

    def _rows(self, slots: np.ndarray) -> np.ndarray:
        try:
            return self.table.take(slots, axis=0)
        except IndexError:  # there are new slots
            self.table = grown(self.table, slots.max() + 1)
            return self.table.take(slots, axis=0)
