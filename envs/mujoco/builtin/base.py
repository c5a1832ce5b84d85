"""The base class of the batched MuJoCo tasks.

The physics step leaves the CPU caches cold, so what counts here is the number of numpy calls.
Broadcasts, mixed dtypes and Python scalars each about double the cost of a call.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from ...batch import Array

if TYPE_CHECKING:
    from mujoco.batch import Batch


class GymnasiumTask:
    """The rules of one task. By default it rewards speed along x and never terminates."""

    xml: str
    frame_skip: int
    time_limit = 1000
    noise: float  # the scale of the noise in initial states
    normal_velocities = False  # whether initial velocities are normal instead of uniform
    skipped_coordinates = 0  # leading qpos entries, x and y, that are not observed
    control_weight = 0.0
    rewards_speed = True
    reads_bodies = False  # whether a new episode needs a forward pass
    reads_contacts = False  # whether `contacts` must be filled after each step
    view = (4.0, -10.0, 0.7)  # the camera's distance and elevation, and the height it looks at

    def __init__(self, batch: "Batch") -> None:
        model = batch.model
        self.timestep: float = model.opt.timestep
        self.qpos: Array = batch.qpos
        self.qvel: Array = batch.qvel
        self.state: Array = batch.state[:, 1 : 1 + model.nq + model.nv]  # qpos, then qvel
        self.contacts: Array = np.zeros((batch.nsim, model.nbody, 6))  # MuJoCo's cfrc_ext
        self._x: Array = self.qpos[:, 0]
        self._observed: Array = self.state[:, self.skipped_coordinates :]
        self._control_weights = np.full(batch.nsim, self.control_weight, np.float32)

    def randomize(self, state: Array, random: Generator) -> None:
        """Perturb one simulation's `state` from the model's rest pose to an episode's start."""
        if self.normal_velocities:
            positions = self.qpos.shape[1]
            state[:positions] += random.uniform(-self.noise, self.noise, positions)
            state[positions:] += self.noise * random.standard_normal(len(state) - positions)
        else:
            state += random.uniform(-self.noise, self.noise, len(state))

    def observe(self) -> Array:
        """Return a new float32 array, [copies, observations]."""
        return self._observed.astype(np.float32)

    def position(self) -> Array:
        """Return a new array of each body's x coordinate, [copies]."""
        return self._x.copy()

    def control_cost(self, actions: Array) -> Array:
        """Return the cost of the actions, float64 [copies]."""
        return (self._control_weights * sum_squares(actions)).astype(np.float64)

    def healthy(self) -> Array | None:
        """Return whether each copy's episode may continue, or None if all of them may."""
        return None

    def reward(self, speed: Array, alive: Array, control_cost: Array) -> Array:
        """Return the rewards, [copies]. `alive` is 1 where a copy is healthy, and 0 elsewhere."""
        return speed - control_cost


def sum_squares(rows: Array) -> Array:
    sums: Array = np.add.reduce(rows * rows, 1)
    return sums
