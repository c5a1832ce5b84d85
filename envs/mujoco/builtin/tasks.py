"""Gymnasium's v5 MuJoCo tasks, written over a whole batch of simulations."""

from math import inf
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from ...batch import Array
from .base import (
    GymnasiumTask,
    MobileRobot,
    NoisyStart,
    Range,
    Runner,
    UprightRunner,
    read_only,
    sum_squares,
)

if TYPE_CHECKING:
    from ..simulation import Simulation


class HalfCheetah(Runner):
    xml_file, frame_skip = "half_cheetah.xml", 5
    reset_noise_scale, _normal_velocities = 0.1, True
    ctrl_cost_weight = 0.1
    _travels = 1


class Swimmer(Runner):
    xml_file, frame_skip = "swimmer.xml", 4
    reset_noise_scale = 0.1
    ctrl_cost_weight = 1e-4
    _travels, _camera = 2, (5.0, -50.0, 0.0)


class Walker2d(UprightRunner):
    xml_file, frame_skip = "walker2d_v5.xml", 4
    reset_noise_scale = 5e-3
    ctrl_cost_weight = 1e-3
    healthy_z_range: Range = (0.8, 2.0)
    healthy_angle_range: Range = (-1.0, 1.0)
    _travels = 1

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        ranges = self.healthy_ranges()
        self._checked = self._state[:, 1 : 1 + len(ranges)]
        self._lowest, self._highest = (np.tile(ends, (sim.copies, 1)) for ends in ranges.T)
        self._ceiling = np.full(self._joints.shape, inf, np.float32)
        self._ceiling[:, -sim.model.nv :] = 10.0  # only velocities are clipped
        self._floor = -self._ceiling

    def healthy_ranges(self) -> Array:
        """Open intervals for the height, the torso's angle and what follows them in the state."""
        return np.array([self.range_of("healthy_z_range"), self.range_of("healthy_angle_range")])

    def in_range(self) -> Array:
        checked = self._checked.copy()
        inside: Array = (self._lowest < checked) & (checked < self._highest)
        return inside

    def observe(self, sim: "Simulation") -> Array:
        joints = self._joints.astype(np.float32)
        clipped: Array = np.minimum(np.maximum(joints, self._floor), self._ceiling)
        return clipped


class Hopper(Walker2d):
    xml_file = "hopper.xml"
    healthy_z_range, healthy_angle_range = (0.7, inf), (-0.2, 0.2)
    healthy_state_range: Range = (-100.0, 100.0)  # of the angle and all that follows it

    def healthy_ranges(self) -> Array:
        (height, angle), state = super().healthy_ranges(), self.range_of("healthy_state_range")
        angle = max(angle[0], state[0]), min(angle[1], state[1])
        return np.array([height, angle, *[state] * (self._state.shape[1] - 3)])


class Ant(UprightRunner):
    xml_file, frame_skip = "ant.xml", 5
    persistent = True
    reset_noise_scale, _normal_velocities = 0.1, True
    ctrl_cost_weight, contact_cost_weight = 0.5, 5e-4
    healthy_z_range: Range = (0.2, 1.0)
    contact_force_range: Range = (-1.0, 1.0)
    main_body: int | str | None = None  # by default the first after the world
    include_cfrc_ext_in_observation = True
    _travels, _camera = 2, (4.5, -25.0, 0.5)

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        self._x = sim.body(1 if self.main_body is None else self.main_body).xpos[:, 0]
        self._heights = self.range_of("healthy_z_range")
        self._forces = read_only(_flatten(sim.cfrc_ext))
        self._force_range = self.range_of("contact_force_range")

    def in_range(self) -> Array:
        height, (lowest, highest) = self._state[:, 2:3], self._heights
        return (lowest <= height) & (height <= highest)

    def penalty(self, sim: "Simulation") -> Array:
        contact_cost = self.contact_cost_weight * sum_squares(self._clipped_forces())
        return np.asarray(self._control - contact_cost)

    def observe(self, sim: "Simulation") -> Array:
        if not self.include_cfrc_ext_in_observation:
            return self._joints
        return np.concatenate([self._joints, self._clipped_forces()[:, 6:]], 1)

    def _clipped_forces(self) -> Array:
        lowest, highest = self._force_range
        return np.asarray(np.minimum(np.maximum(self._forces, lowest), highest))


class HumanoidBody(MobileRobot):
    frame_skip, persistent = 5, True
    reset_noise_scale = 1e-2
    ctrl_cost_weight = 0.1
    include_cinert_in_observation = include_cvel_in_observation = True
    include_qfrc_actuator_in_observation = include_cfrc_ext_in_observation = True
    _travels, _camera = 2, (4.0, -10.0, 0.8)

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        # These leave out the world's body, and the free joint.
        firsts = {"cinert": 1, "cvel": 1, "qfrc_actuator": 6, "cfrc_ext": 1}
        names = [name for name in firsts if getattr(self, f"include_{name}_in_observation")]
        self._parts = [read_only(_flatten(getattr(sim, name)[:, firsts[name] :])) for name in names]

    def observe(self, sim: "Simulation") -> Array:
        return np.concatenate([self._joints, *self._parts], 1)

    def control_reward(self, actions: Array) -> Array:
        return -self.ctrl_cost_weight * sum_squares(actions.astype(np.float64))

    def contact_cost(self, sim: "Simulation", weight: float, limits: Range) -> Array:
        costs = weight * sum_squares(_flatten(sim.cfrc_ext))
        return np.asarray(np.minimum(np.maximum(costs, limits[0]), limits[1]))


class Humanoid(HumanoidBody, UprightRunner):
    xml_file = "humanoid.xml"
    forward_reward_weight, healthy_reward, contact_cost_weight = 1.25, 5.0, 5e-7
    contact_cost_range: Range = (-inf, 10.0)
    healthy_z_range: Range = (1.0, 2.0)

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        self._masses, self._centers = sim.model.body_mass, sim.xipos
        self._mass = float(self._masses.sum())
        self._heights = self.range_of("healthy_z_range")
        self._costs = self.range_of("contact_cost_range")

    def position(self) -> Array:
        moments: Array = np.einsum("b,cbj->cj", self._masses, self._centers)
        return moments[:, 0] / self._mass

    def in_range(self) -> Array:
        height, (lowest, highest) = self._state[:, 2:3], self._heights
        return (lowest < height) & (height < highest)

    def penalty(self, sim: "Simulation") -> Array:
        contact_cost = self.contact_cost(sim, self.contact_cost_weight, self._costs)
        return np.asarray(self._control - contact_cost)


class HumanoidStandup(HumanoidBody):
    xml_file = "humanoidstandup.xml"
    uph_cost_weight = 1.0  # Gymnasium takes it, and leaves it out of the reward
    impact_cost_weight = 5e-7
    impact_cost_range: Range = (-inf, 10.0)

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        self._costs = self.range_of("impact_cost_range")

    def reward(self, sim: "Simulation", actions: Array) -> Array:
        rise = sim.qpos[:, 2] / sim.model.opt.timestep
        impact_cost = self.contact_cost(sim, self.impact_cost_weight, self._costs)
        return np.asarray(rise + self.control_reward(actions) - impact_cost + 1)


class InvertedPendulum(NoisyStart):
    xml_file, frame_skip = "inverted_pendulum.xml", 2
    reset_noise_scale = 1e-2
    _camera = (2.5, -10.0, 0.2)

    def observe(self, sim: "Simulation") -> Array:
        return self._state

    def reward(self, sim: "Simulation", actions: Array) -> Array:
        self._fallen: Array = np.abs(self._state[:, 1]) > 0.2
        return ~self._fallen

    def terminated(self, sim: "Simulation") -> Array:
        return self._fallen


class Reacher(GymnasiumTask):
    xml_file, frame_skip, time_limit = "reacher.xml", 2, 50
    reward_dist_weight = reward_control_weight = 1.0
    _camera = (0.9, -75.0, 0.0)

    def setup(self, sim: "Simulation") -> None:
        super().setup(sim)
        self._fingertip, self._target = sim.body("fingertip").xpos, sim.body("target").xpos

    def perturb(self, state: Array, positions: int, random: Generator) -> None:
        qpos, qvel = state[:positions], state[positions:]  # the target's two joints come last
        qpos += random.uniform(-0.1, 0.1, len(qpos))
        while np.linalg.norm(target := random.uniform(-0.2, 0.2, 2)) >= 0.2:
            pass
        qvel += random.uniform(-0.005, 0.005, len(qvel))
        qpos[-2:], qvel[-2:] = target, 0.0

    def observe(self, sim: "Simulation") -> Array:
        angles, target = sim.qpos[:, :2], sim.qpos[:, 2:]
        offset = self._fingertip - self._target
        columns = np.cos(angles), np.sin(angles), target, sim.qvel[:, :2], offset[:, :2]
        return np.concatenate(columns, 1)

    def reward(self, sim: "Simulation", actions: Array) -> Array:
        distance = np.sqrt(sum_squares(self._fingertip - self._target))
        control_cost = self.reward_control_weight * sum_squares(actions)
        return np.asarray(-self.reward_dist_weight * distance - control_cost)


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


def _flatten(array: Array) -> Array:
    return array.reshape(len(array), -1)
