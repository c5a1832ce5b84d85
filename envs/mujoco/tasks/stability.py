"""Finding and counting the simulations that have gone unstable."""

import mujoco
import numpy as np

from ...batch import Array
from ...errors import warn
from ..simulation import Simulation

# A simulation can diverge far beyond any real motion before MuJoCo notices, at 1e10.
MAX_SPEED = 1e4  # m/s or rad/s
_MAX_VALUE = 1e10


class Stability:
    """Each check returns the copies that are unstable, which need a restart, or None."""

    def __init__(self, name: str, sim: Simulation) -> None:
        self._name, self._sim, self._qvel, self._state = name, sim, sim.qvel, sim.state
        self._errors, self._warnings = sim.errors, sim.warning
        self._no_warnings = sim.warning.tobytes()
        self.count, self._has_warned = 0, False

    def after_step(self, is_safe: bool) -> Array | None:
        """If it `is_safe`, the task is known to be stable, and MuJoCo's own checks are enough."""
        is_quiet = self._warnings.tobytes() == self._no_warnings and not self._errors
        if is_quiet and (is_safe or np.vdot(speeds := self._qvel.ravel(), speeds) < MAX_SPEED**2):
            return None
        is_slow = (np.abs(self._qvel) < MAX_SPEED).all(1)
        return self._discard(np.flatnonzero(~is_slow | self._complaints()))

    def after_reset(self, ids: Array) -> Array | None:
        is_quiet = self._warnings.tobytes() == self._no_warnings and not self._errors
        states = self._state.take(ids, 0)
        if is_quiet and np.vdot(states, states) < _MAX_VALUE**2:
            return None
        return self._discard(ids[~(np.abs(states) < _MAX_VALUE).all(1) | self._complaints()[ids]])

    def _complaints(self) -> Array:
        """Whether MuJoCo has raised a warning or an error in each copy, [copies]."""
        has_warned: Array = self._warnings[..., 1].any(1)
        has_warned[[*self._errors]] = True
        return has_warned

    def _discard(self, unstable: Array) -> Array | None:
        """Count these simulations, and clear their warnings and errors."""
        if not unstable.size:
            return None
        if not self._has_warned:
            kinds = np.flatnonzero(self._warnings[..., 1].any(0)).tolist()
            causes = [*self._errors.values(), *(mujoco.mju_warningText(kind, 0) for kind in kinds)]
            cause = f" MuJoCo says: {' '.join(causes[0].split())}" if causes else ""
            warn(
                f"A simulation of {self._name} went unstable, so its episode was cut short. "
                f"info/unstable counts these. If there are many, shorten the timestep.{cause}"
            )
        self._has_warned = True
        self.count += len(unstable)
        self._sim.reset(unstable, stage=0)
        for copy in unstable.tolist():
            self._errors.pop(copy, None)
        return unstable
