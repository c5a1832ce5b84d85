"""The base class of the batched MuJoCo tasks.

The physics step leaves the CPU caches cold, so what counts here is the number of numpy calls.
Broadcasts, mixed dtypes and Python scalars each about double the cost of a call.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from ..batch import Array

if TYPE_CHECKING:
    from mujoco.batch import Batch


class MujocoTask:
    """The rules of one task. By default it pays for speed along x and never terminates."""

    xml: str
    frame_skip: int
    time_limit = 1000
    noise: float  # the spread of starting states
    normal_velocities = False  # whether they start normally distributed, or uniformly
    unseen = 0  # leading coordinates left out of the observation
    control_weight = 0.0
    travels = True  # whether it is paid for its speed
    reads_bodies = False  # whether a new episode needs a forward pass
    reads_contacts = False  # whether `contacts` must be filled after each step
    view = (4.0, -10.0)  # the camera's distance and elevation

    def __init__(self, batch: "Batch") -> None:
        model = batch.model
        self.timestep: float = model.opt.timestep
        self.qpos: Array = batch.qpos
        self.qvel: Array = batch.qvel
        self.state: Array = batch.state[:, 1 : 1 + model.nq + model.nv]  # qpos, then qvel
        self.contacts: Array = np.zeros((batch.nsim, model.nbody, 6))  # MuJoCo's cfrc_ext
        self._x: Array = self.qpos[:, 0]
        self._seen: Array = self.state[:, self.unseen :]
        self._control_weights = np.full(batch.nsim, self.control_weight, np.float32)

    def scatter(self, state: Array, random: Generator) -> None:
        """Move one simulation's `state` from the model's rest pose to an episode's start."""
        if self.normal_velocities:
            positions = self.qpos.shape[1]
            state[:positions] += random.uniform(-self.noise, self.noise, positions)
            state[positions:] += self.noise * random.standard_normal(len(state) - positions)
        else:
            state += random.uniform(-self.noise, self.noise, len(state))

    def observe(self) -> Array:
        """A new float32 array, [copies, observations]."""
        return self._seen.astype(np.float32)

    def position(self) -> Array:
        """A new array of how far along x each body is, [copies]."""
        return self._x.copy()

    def effort(self, actions: Array) -> Array:
        """What the actions cost, float64 [copies]."""
        return (self._control_weights * sum_squares(actions)).astype(np.float64)

    def healthy(self) -> Array | None:
        """Whether each copy's episode may go on, or None if they all may."""
        return None

    def reward(self, speed: Array, alive: Array, effort: Array) -> Array:
        """The step's rewards, [copies]. `alive` is 1 where a copy is healthy, and 0 elsewhere."""
        return speed - effort

    def focus(self) -> tuple[float, float, float]:
        """The point that the camera looks at in copy 0."""
        return self.qpos[0, 0], 0.0, 0.7


def sum_squares(rows: Array) -> Array:
    """The sum of squares of each row."""
    sums: Array = np.add.reduce(rows * rows, 1)
    return sums
