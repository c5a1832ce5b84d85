"""Finding and counting the simulations that have gone unstable."""

from collections.abc import Callable

import mujoco
import numpy as np
from mujoco.batch import SimulationError

from ...batch import Array
from ...errors import warn
from ..simulation import Simulation

# A simulation can diverge far beyond any real motion before MuJoCo notices, at 1e10.
MAX_SPEED = 1e4  # m/s or rad/s
_MAX_SQUARE = MAX_SPEED**2


class Stability:
    def __init__(self, name: str, sim: Simulation) -> None:
        self._name, self._sim, self._qvel = name, sim, sim.qvel
        self._warnings, self._no_warnings = sim.warning, sim.warning.tobytes()
        self.count, self._has_warned = 0, False

    def run(self, simulate: Callable[[Simulation], None], checks_speeds: bool) -> Array | None:
        """Simulate, and return the copies that went unstable, if any did. They need a restart."""
        try:
            simulate(self._sim)
        except SimulationError as error:
            return self._find(error.ids.tolist(), self._sim.error(int(error.ids[0])))
        is_slow = not checks_speeds or (speeds := self._qvel.ravel()).dot(speeds) < _MAX_SQUARE
        if is_slow and self._warnings.tobytes() == self._no_warnings:
            return None
        return self._find([], "")

    def _find(self, failed: list[int], cause: str) -> Array | None:
        counts = self._warnings[..., 1]
        is_sound = (np.abs(self._qvel) < MAX_SPEED).all(1) & ~counts.any(1)
        is_sound[failed] = False
        if not (unstable := np.flatnonzero(~is_sound)).size:
            return None
        if not self._has_warned:
            kinds = np.flatnonzero(counts.any(0))
            cause = cause or (mujoco.mju_warningText(int(kinds[0]), 0) if kinds.size else "")
            warn(
                f"A simulation of {self._name} went unstable, so its episode was cut short. "
                f"info/unstable counts these. If there are many, shorten the timestep. {cause}"
            )
        self._has_warned = True
        self.count += len(unstable)
        self._sim.reset(unstable)  # which clears MuJoCo's warnings
        return unstable
