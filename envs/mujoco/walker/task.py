"""Ragdolls that learn to walk to a finish line: the ML-Agents Walker task, in MuJoCo."""

import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from ...batch import Array
from ..builtin.base import sum_squares
from ..render.scene import View
from ..simulation import Simulation
from ..task import MujocoTask
from .course import FINISH, Course
from .gait import BOUNCE, PHASES, STRIDE, gait_bonus
from .ragdoll import HIP_HEIGHT, JOINTED, PARTS

GOAL_BONUS = 1000.0

_NAMES = [part.name for part in PARTS]
HIPS, HEAD = _NAMES.index("hips"), _NAMES.index("head")
FEET = [_NAMES.index("left foot"), _NAMES.index("right foot")]
_HANDS = [_NAMES.index("left hand"), _NAMES.index("right hand")]
_FOOT_SIZE = np.array(PARTS[FEET[0]].size)
_NOT_FEET = np.array([index not in FEET for index in range(len(PARTS))], float)
# As slices they select without copying, in a tenth of the time.
_BOTH_FEET, _BOTH_HANDS = (slice(left, right + 1, right - left) for left, right in (FEET, _HANDS))
_REST = np.radians([hinge.rest for part in JOINTED for hinge in part.hinges])
_SCALE = np.radians([hinge.scale for part in JOINTED for hinge in part.hinges])
# An action is a target for each hinge, then a strength for each jointed part.
_HINGES = len(_REST)
_STRENGTH = _HINGES + np.repeat(np.arange(len(JOINTED)), [len(part.hinges) for part in JOINTED])
_ACTIONS = _HINGES + len(JOINTED)
_CONTACT, _VELOCITY, _POSITION = 0, slice(1, 4), slice(7, 10)  # columns of a part's sensors
_CLOCK = np.stack([np.sin(2 * np.pi * PHASES), np.cos(2 * np.pi * PHASES)], 1)  # at each beat


class _Pose(NamedTuple):
    """What the observations, the reward and the gait bonus all read."""

    offsets: Array  # [copies, parts, 3], from the hips
    heights: Array  # [copies, parts], above the ground
    beat: Array  # [copies], of the stride clock
    arrived: Array  # [copies], at the finish line


class Walker(MujocoTask):
    """Each ragdoll has its own simulation of one course. docs/walker.md defines the task."""

    hills = False
    frame_skip, action_size = 3, _ACTIONS
    behavior, kind, video_copies = "Walker", "walker", 16

    def model(self) -> Any:
        # Listed contacts have their own friction, which a change to a geom's would not reach.
        self.course = Course(self.hills, with_pairs=not self.randomize)
        return self.course.model

    def setup(self, sim: Simulation) -> None:
        model, copies = sim.model, sim.copies
        self.parts = sim.sensordata.reshape(copies, len(PARTS), 10)
        self._contacts, self._positions = self.parts[..., _CONTACT], self.parts[..., _POSITION]
        self._axes = sim.xmat[:, 1:].reshape(copies, len(PARTS), 3, 3)
        self._hips_axes = self._axes[:, HIPS]
        # Where each motor's angle is in qpos, which lists the hinges in another order.
        self._angles = model.jnt_qposadr[model.actuator_trnid[:, 0]]
        if self.randomize:
            self._torques = [*sim.actuator_forcerange]
        else:
            # After a write to sim.actuator_forcerange, a step computes its kinematics again. With a
            # model each it continues from the last ones, which do not depend on torque limits.
            sim.set_models(models := [copy.copy(model) for _ in range(copies)])
            self._torques = [own.actuator_forcerange for own in models]
        self._full_torques = np.array(self._torques)
        self._initial_phase = np.zeros(copies, np.int64)
        self._airborne = np.zeros((copies, 2), np.int64)  # physics steps since each foot touched
        self._actions = np.zeros((copies, _ACTIONS), np.float32)
        self._bounces = np.zeros(copies, np.float32)
        rank, lane = np.divmod(np.arange(copies) % 16, 4)  # they start in a 4 x 4 grid
        sim.qpos[:, 0] = -1.8 * rank - 0.4 * lane
        sim.qpos[:, 1] = 1.6 * (lane - 1.5)
        sim.qpos[:, 2] = HIP_HEIGHT

    def reset(self, sim: Simulation, ids: Array, random: Generator) -> None:
        """Give each ragdoll a slightly random pose."""
        sim.qpos[ids[:, None], self._angles] = random.normal(_REST, 0.03, (len(ids), _HINGES))
        self._initial_phase[ids] = random.integers(STRIDE, size=len(ids))
        self._actions[ids] = self._airborne[ids] = 0
        if self.randomize:
            self._full_torques[ids] = sim.actuator_forcerange[ids]
        self._known_pose: _Pose | None = None

    def act(self, sim: Simulation, actions: Array) -> None:
        """Set every motor's target and torque limit."""
        np.minimum(np.maximum(actions, -1), 1, out=self._actions)
        sim.ctrl[:] = _REST + _SCALE * self._actions[:, :_HINGES]
        strength = 0.55 + 0.45 * self._actions.take(_STRENGTH, 1)
        limits = strength[..., None] * self._full_torques
        for torques, own in zip(self._torques, limits, strict=True):
            torques[...] = own

    def simulate(self, sim: Simulation) -> None:
        """Take one decision's physics steps, and count the bounces of each ragdoll's feet."""
        self._known_pose = None
        flights = np.empty((self.frame_skip, sim.copies, 2))  # the length of any that has ended
        for flight in flights:
            sim.advance()
            planted = self._contacts[:, _BOTH_FEET] > 0
            np.multiply(self._airborne, planted, out=flight)
            self._airborne += 1
            self._airborne[planted] = 0
        self._bounces = np.add.reduce((flights > 0) & (flights <= BOUNCE), (0, 2), np.float32)

    def observe(self, sim: Simulation) -> Array:
        """Return [copies, 212], along the course's axes. The goal is toward +x."""
        pose, parts = self._pose(sim), self.parts.astype(np.float32)
        parts[..., _CONTACT] = self._contacts > 0
        parts[..., _POSITION] = pose.offsets
        columns = [
            parts.reshape(len(parts), -1),
            self._actions,
            self._hips_axes[:, 0],  # the direction to the goal, as the hips see it
            self._hips_axes[:, :, 0],  # forward
            self._hips_axes[:, :, 2],  # up
            pose.heights[:, HIPS, None],
            1 - self._positions[:, HIPS, :1] / FINISH,
            _CLOCK.take(pose.beat, 0),
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def reward(self, sim: Simulation, actions: Array) -> Array:
        pose, velocity = self._pose(sim), self.parts[:, HIPS, _VELOCITY]
        wobble = self.parts[:, HEAD, _VELOCITY] - velocity
        return np.asarray(
            0.03 * velocity[:, 0]
            + 0.01 * pose.heights[:, HEAD]
            + 0.01 * self._hips_axes[:, 0, 0]
            - 0.01 * np.sqrt(sum_squares(wobble))
            + GOAL_BONUS * pose.arrived
        )

    def shaping(self, sim: Simulation, actions: Array) -> Array:
        pose = self._pose(sim)
        # From the centre of each foot to its lowest corner.
        below = np.abs(self._axes[:, _BOTH_FEET, 2]) @ _FOOT_SIZE
        return gait_bonus(
            pose.beat,
            feet=pose.offsets[:, _BOTH_FEET],
            hands=pose.offsets[:, _BOTH_HANDS],
            lift=pose.heights[:, _BOTH_FEET] - below,
            planted=self._contacts[:, _BOTH_FEET] > 0,
            trunk=pose.offsets[:, HEAD],
            bounces=self._bounces,
            speed=self.parts[:, HIPS, _VELOCITY][:, 0],
        )

    def terminated(self, sim: Simulation) -> Array:
        return np.asarray(self._pose(sim).arrived | (self._contacts.dot(_NOT_FEET) > 0))

    def succeeded(self, sim: Simulation) -> Array:
        return self._pose(sim).arrived

    def view(self, sim: Simulation) -> tuple[Array, View]:
        x, y, _ = middle = np.median(sim.qpos[:, :3], axis=0)
        lookat = (x, y, float(self.course.height(middle)) + 0.7)
        return sim.qpos, View(lookat, 10.0, 120.0, -12.0)

    def _pose(self, sim: Simulation) -> _Pose:
        if self._known_pose is None:
            positions = self._positions
            offsets = positions - positions[:, HIPS, None]
            heights = positions[..., 2]
            if self.hills:
                heights = heights - self.course.height(positions)
            beat = (self._initial_phase + sim.steps) % STRIDE
            self._known_pose = _Pose(offsets, heights, beat, positions[:, HIPS, 0] >= FINISH)
        return self._known_pose
