"""Gymnasium's v5 MuJoCo tasks, written over a whole batch of simulations.

Sums keep Gymnasium's order and precision (most control costs are float32), so that the results are
equal and not only close.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from ...batch import Array
from .base import GymnasiumTask, sum_squares

if TYPE_CHECKING:
    from mujoco.batch import Batch


class HalfCheetah(GymnasiumTask):
    xml, frame_skip = "half_cheetah.xml", 5
    noise, normal_velocities = 0.1, True
    skipped_coordinates = 1
    control_weight = 0.1


class Swimmer(GymnasiumTask):
    xml, frame_skip = "swimmer.xml", 4
    noise = 0.1
    skipped_coordinates = 2
    control_weight = 1e-4
    view = (5.0, -50.0, 0.0)


class Walker2d(GymnasiumTask):
    xml, frame_skip = "walker2d_v5.xml", 4
    noise = 5e-3
    skipped_coordinates = 1
    control_weight = 1e-3
    # Open intervals for the height, the torso's angle and whatever follows them in the state.
    healthy_ranges: tuple[tuple[float, float], ...] = ((0.8, 2.0), (-1.0, 1.0))

    def __init__(self, batch: "Batch") -> None:
        super().__init__(batch)
        self._checked = self._observed[:, : len(self.healthy_ranges)]
        self._lowest, self._highest = (
            np.tile(bounds, (batch.nsim, 1)) for bounds in zip(*self.healthy_ranges, strict=True)
        )
        self._ceiling = np.full(self._observed.shape, np.inf, np.float32)
        self._ceiling[:, -batch.model.nv :] = 10.0  # only velocities are clipped
        self._floor = -self._ceiling

    def observe(self) -> Array:
        return np.asarray(np.minimum(np.maximum(super().observe(), self._floor), self._ceiling))

    def healthy(self) -> Array | None:
        checked = self._checked.copy()
        return _all_per_row((self._lowest < checked) & (checked < self._highest))

    def reward(self, speed: Array, alive: Array, control_cost: Array) -> Array:
        return np.asarray(speed + alive - control_cost)


class Hopper(Walker2d):
    xml = "hopper.xml"
    healthy_ranges = ((0.7, np.inf), (-0.2, 0.2), *[(-100.0, 100.0)] * 9)


class Ant(GymnasiumTask):
    xml, frame_skip = "ant.xml", 5
    noise, normal_velocities = 0.1, True
    skipped_coordinates = 2
    control_weight = 0.5
    reads_bodies = reads_contacts = True
    view = (4.5, -25.0, 0.5)

    def __init__(self, batch: "Batch") -> None:
        super().__init__(batch)
        self._x = batch.xpos[:, 1, 0]

    def observe(self) -> Array:
        return _join(self._observed, self.contacts[:, 1:].clip(-1, 1))

    def healthy(self) -> Array | None:
        height = self.qpos[:, 2:3]
        return _all_per_row(np.isfinite(self.state) & (height >= 0.2) & (height <= 1.0))

    def reward(self, speed: Array, alive: Array, control_cost: Array) -> Array:
        contact_cost = 5e-4 * sum_squares(_flatten(self.contacts.clip(-1, 1)))
        return np.asarray(speed + alive - (control_cost + contact_cost))


class Humanoid(GymnasiumTask):
    xml, frame_skip = "humanoid.xml", 5
    noise = 1e-2
    skipped_coordinates = 2
    reads_bodies = reads_contacts = True
    view = (4.0, -10.0, 0.8)

    def __init__(self, batch: "Batch") -> None:
        super().__init__(batch)
        self._mass: Array = batch.model.body_mass
        self._centers: Array = batch.xipos
        self._bodies = batch.cinert[:, 1:], batch.cvel[:, 1:], batch.qfrc_actuator[:, 6:]

    def observe(self) -> Array:
        return _join(self._observed, *self._bodies, self.contacts[:, 1:])

    def position(self) -> Array:
        moments: Array = np.einsum("b,cbj->cj", self._mass, self._centers)
        return moments[:, 0] / float(self._mass.sum())

    def control_cost(self, actions: Array) -> Array:
        return 0.1 * sum_squares(actions.astype(np.float64))

    def healthy(self) -> Array | None:
        height = self.qpos[:, 2:3]
        return _all_per_row((height > 1.0) & (height < 2.0))

    def reward(self, speed: Array, alive: Array, control_cost: Array) -> Array:
        return np.asarray(1.25 * speed + 5.0 * alive - (control_cost + self._contact_cost()))

    def _contact_cost(self) -> Array:
        return np.minimum(5e-7 * sum_squares(_flatten(self.contacts)), 10.0)


class HumanoidStandup(Humanoid):
    xml = "humanoidstandup.xml"
    rewards_speed = False

    def healthy(self) -> None:
        return None

    def reward(self, speed: Array, alive: Array, control_cost: Array) -> Array:
        return self.qpos[:, 2] / self.timestep - control_cost - self._contact_cost() + 1


class InvertedPendulum(GymnasiumTask):
    xml, frame_skip = "inverted_pendulum.xml", 2
    rewards_speed = False
    noise = 1e-2
    view = (2.5, -10.0, 0.2)

    def healthy(self) -> Array | None:
        return _all_per_row(np.isfinite(self.state) & (np.abs(self.qpos[:, 1:]) <= 0.2))

    def reward(self, speed: Array, alive: Array, control_cost: Array) -> Array:
        return alive


class Reacher(GymnasiumTask):
    xml, frame_skip = "reacher.xml", 2
    rewards_speed = False
    time_limit = 50
    control_weight = 1.0
    reads_bodies = True
    view = (0.9, -75.0, 0.0)

    def __init__(self, batch: "Batch") -> None:
        super().__init__(batch)
        self._fingertip: Array = batch.body("fingertip").xpos
        self._target: Array = batch.body("target").xpos

    def randomize(self, state: Array, random: Generator) -> None:
        # Two joints of the arm, then two of the target, whose draws are made and discarded.
        state[:2] += random.uniform(-0.1, 0.1, 4)[:2]
        while np.linalg.norm(target := random.uniform(-0.2, 0.2, 2)) >= 0.2:
            pass
        state[2:4] = target
        state[4:6] += random.uniform(-0.005, 0.005, 4)[:2]

    def observe(self) -> Array:
        angles, target = self.qpos[:, :2], self.qpos[:, 2:]
        offset = self._fingertip - self._target
        return _join(np.cos(angles), np.sin(angles), target, self.qvel[:, :2], offset[:, :2])

    def reward(self, speed: Array, alive: Array, control_cost: Array) -> Array:
        return -np.sqrt(sum_squares(self._fingertip - self._target)) - control_cost


TASKS: dict[str, type[GymnasiumTask]] = {
    "Ant-v5": Ant,
    "HalfCheetah-v5": HalfCheetah,
    "Hopper-v5": Hopper,
    "Humanoid-v5": Humanoid,
    "HumanoidStandup-v5": HumanoidStandup,
    "InvertedPendulum-v5": InvertedPendulum,
    "Reacher-v5": Reacher,
    "Swimmer-v5": Swimmer,
    "Walker2d-v5": Walker2d,
}


def _all_per_row(conditions: Array) -> Array | None:
    """Return whether each row is all true, or None if every row is. Searching bytes is fastest."""
    return np.logical_and.reduce(conditions, 1) if 0 in conditions.tobytes() else None


def _flatten(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _join(*parts: Array) -> Array:
    return np.concatenate([_flatten(part) for part in parts], axis=1, dtype=np.float32)
