"""What Gymnasium's v5 MuJoCo tasks share. Public attributes are Gymnasium's own arguments.

Sums keep Gymnasium's order and precision (most control costs are float32), so that the results are
equal and not only close. The physics leaves the CPU's caches cold, so what counts for speed is the
number of numpy calls. Broadcasts, mixed dtypes and Python scalars each about double a call's cost.
"""

import os
import sys
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.random import Generator

from ... import arguments
from ...batch import Array
from ..task import MujocoTask

if TYPE_CHECKING:
    from ..render.scene import View
    from ..simulation import Simulation

Range = tuple[float, float]
_add_up, _FLOAT64 = np.add.reduce, np.dtype(np.float64)
_SHARED = ("frame_skip", "randomize", "push", "push_interval", "observation_noise", "action_delay")


class GymnasiumTask(MujocoTask):
    xml_file: str
    max_episode_steps: int | None = None  # -1 is no limit
    persistent = False
    _camera = (4.0, -10.0, 0.7)  # its distance and elevation, and the height that it looks at
    _travels = 0  # the number of leading coordinates, x and y, along which the body moves freely

    @classmethod
    def takes(cls, name: str) -> bool:
        """Whether `name` in `env_kwargs` is a setting of this task."""
        is_own = name[:1] != "_" and name not in vars(MujocoTask) and hasattr(cls, name)
        return name in _SHARED or (is_own and not callable(getattr(cls, name)))

    def model(self) -> Any:
        from .models import load_model  # so that listing the tasks does not load MuJoCo

        if not isinstance(self.xml_file, str | os.PathLike):
            arguments.refuse("xml_file", "a path", self.xml_file)
        # Listed contacts have their own friction, which a change to a geom's would not reach.
        is_standard = self.xml_file == type(self).xml_file and not self.randomize
        self.persistent |= not is_standard  # which models that may sleep need
        return load_model(os.fspath(self.xml_file), is_standard)

    def setup(self, sim: "Simulation") -> None:
        if self.max_episode_steps == -1:
            self.time_limit = sys.maxsize // 2
        elif self.max_episode_steps is not None:
            arguments.require_whole(1, max_episode_steps=self.max_episode_steps)
            self.time_limit = self.max_episode_steps
        low, high = sim.model.actuator_ctrlrange.T
        self.action_range = np.where(low < high, low, -np.inf), np.where(low < high, high, np.inf)
        self._nq, self._columns = sim.model.nq, slice(1, 1 + sim.model.nq + sim.model.nv)
        self._state = read_only(sim.state[:, self._columns])  # qpos, then qvel

    def reset(self, sim: "Simulation", ids: Array, random: Generator) -> None:
        for copy in ids.tolist():
            self.perturb(sim.state[copy, self._columns], self._nq, sim.generators[copy])

    def perturb(self, state: Array, positions: int, random: Generator) -> None:
        """Take one copy's qpos and qvel from the rest pose to an episode's start."""
        raise NotImplementedError

    def simulate(self, sim: "Simulation") -> None:
        if self.persistent:
            sim.advance(self.frame_skip, lagging=True)
        else:  # the same, where no forces are read
            sim.step(None, self.frame_skip)

    def view(self, sim: "Simulation") -> "tuple[Array, View] | None":
        from ..render.scene import View

        if self.xml_file != type(self).xml_file:
            return None  # the default view fits a robot of any size
        distance, elevation, height = self._camera
        x, y = [*sim.qpos[0, : self._travels].tolist(), 0.0, 0.0][:2]
        return sim.qpos[:1], View((x, y, height), distance, azimuth=90.0, elevation=elevation)

    def range_of(self, name: str) -> Range:
        """Return a setting that is a lower and an upper bound."""
        ends = getattr(self, name)
        is_pair = isinstance(ends, list | tuple | np.ndarray) and len(ends) == 2
        if not (is_pair and all(map(arguments.is_number, ends))):
            arguments.refuse(name, "two numbers, such as [0.2, 1.0]", ends)
        return float(ends[0]), float(ends[1])


class NoisyStart(GymnasiumTask):
    reset_noise_scale: float
    _normal_velocities = False  # whether their noise is normal instead of uniform

    def perturb(self, state: Array, positions: int, random: Generator) -> None:
        scale = self.reset_noise_scale
        if self._normal_velocities:
            state[:positions] += random.uniform(-scale, scale, positions)
            state[positions:] += scale * random.standard_normal(len(state) - positions)
        else:
            state += random.uniform(-scale, scale, len(state))


class MobileRobot(NoisyStart):
    """A robot that moves over the ground, and observes its joints."""

    ctrl_cost_weight: float
    exclude_current_positions_from_observation = True

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        self._joints = self._state[
            :, self._travels if self.exclude_current_positions_from_observation else 0 :
        ]
        self._control_weights = np.full(sim.copies, -self.ctrl_cost_weight, np.float32)

    def observe(self, sim: "Simulation") -> Array:
        return self._joints

    def control_reward(self, actions: Array) -> Array:
        """Return minus the cost of the actions, float64 [copies]."""
        rewards: Array = self._control_weights * _add_up(actions * actions, 1)
        return rewards.astype(_FLOAT64)


class Runner(MobileRobot):
    """It is rewarded for its speed along x."""

    forward_reward_weight = 1.0

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        self._x, self._dt = self._state[:, 0], np.full(sim.copies, sim.dt)

    def reset(self, sim: "Simulation", ids: Array, random: Generator) -> None:
        super().reset(sim, ids, random)
        self._position: Array | None = None  # bodies' positions are derived only after this

    def position(self) -> Array:
        """Return a new array of each body's x coordinate, [copies]."""
        return self._x.copy()

    def act(self, sim: "Simulation", actions: Array) -> None:
        sim.ctrl[...] = actions
        self._control = self.control_reward(actions)
        self._before = self.position() if self._position is None else self._position

    def reward(self, sim: "Simulation", actions: Array) -> Array:
        self._position = self.position()
        speed = self._speed = (self._position - self._before) / self._dt
        weight = self.forward_reward_weight
        return self.total(sim, speed if weight == 1 else weight * speed)

    def total(self, sim: "Simulation", forward_reward: Array) -> Array:
        rewards: Array = forward_reward + self._control
        return rewards

    def info(self, sim: "Simulation") -> dict[str, Array]:
        """The two numbers of Gymnasium's `info` that a step computes anyway."""
        return {"x_velocity": self._speed, "reward_ctrl": self._control}


class UprightRunner(Runner):
    """It is also rewarded for staying healthy, which is to say upright."""

    healthy_reward = 1.0
    terminate_when_unhealthy = True

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        self._healthy_rewards = np.full(sim.copies, self.healthy_reward, float)

    def in_range(self) -> Array:
        """Return whether each condition of health holds, [copies, conditions]."""
        raise NotImplementedError

    def penalty(self, sim: "Simulation") -> Array:
        """Return minus the sum of the costs, [copies]."""
        return self._control

    def total(self, sim: "Simulation", forward_reward: Array) -> Array:
        alive, self._fallen = self._healthy_rewards, None
        if 0 in (conditions := self.in_range()).tobytes():  # the fastest test that any is false
            healthy = np.logical_and.reduce(conditions, 1)
            alive, self._fallen = alive * healthy, ~healthy
        rewards: Array = forward_reward + alive + self.penalty(sim)
        return rewards

    def terminated(self, sim: "Simulation") -> Array | None:
        return self._fallen if self.terminate_when_unhealthy else None


def sum_squares(rows: Array) -> Array:
    sums: Array = _add_up(rows * rows, 1)
    return sums


def read_only(view: Array) -> Array:
    """Return a view of the simulation that checkpoints leave out."""
    return np.broadcast_to(view, view.shape)
