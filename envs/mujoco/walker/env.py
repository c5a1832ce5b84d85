"""Ragdolls that learn to walk to a finish line: the ML-Agents Walker task, in MuJoCo."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import Batch

from ...batch import Array, Env, Sensor, Spec, Step
from ...runtime import system
from ..builtin.base import sum_squares
from ..render.camera import Camera
from ..render.scene import View
from .course import FINISH, Course
from .gait import BOUNCE, PHASES, STRIDE, gait_bonus
from .ragdoll import HIP_HEIGHT, JOINTED, PARTS

BEHAVIOR = "Walker"
SUBSTEPS = 3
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
_KINEMATICS = mujoco.mjtStage.mjSTAGE_VEL.value
_CLOCK = np.stack([np.sin(2 * np.pi * PHASES), np.cos(2 * np.pi * PHASES)], 1)  # at each beat


class _Pose(NamedTuple):
    """What the observations, the reward and the gait bonus all read."""

    offsets: Array  # [copies, parts, 3], from the hips
    heights: Array  # [copies, parts], above the ground
    beat: Array  # [copies], of the stride clock


class Walker(Env):
    """Each ragdoll has its own simulation of one course. docs/walker.md defines the task."""

    kind = "walker"
    is_builtin = True
    fps = 20.0

    def __init__(
        self, name: str = "walker", copies: int = 16, seed: int = 0, max_steps: int | None = None
    ) -> None:
        self.name = name
        sensors = {"observation": Sensor((212,))}
        self.specs = {BEHAVIOR: Spec(sensors, (-1.0,) * _ACTIONS, (1.0,) * _ACTIONS)}
        self.course = Course(hills=name == "walker-curved")
        self.batch = Batch(self.course.model, copies, min(copies, system.cores()), persistent=True)
        self.parts = self.batch.bind("sensordata").reshape(copies, len(PARTS), 10)
        self._contacts, self._positions = self.parts[..., _CONTACT], self.parts[..., _POSITION]
        self._axes = self.batch.bind("xmat")[:, 1:].reshape(copies, len(PARTS), 3, 3)
        self._hips_axes = self._axes[:, HIPS]
        self._qpos, self._targets = self.batch.bind("qpos"), self.batch.bind("ctrl")
        # Where each motor's angle is in qpos, which lists the hinges in another order.
        self._angles = self.course.model.jnt_qposadr[self.course.model.actuator_trnid[:, 0]]
        # After a write to an expanded field, a step would compute its kinematics a second time.
        # With a model each it continues from the last ones, which do not depend on torque limits.
        self.batch.set_models(models := [copy.copy(self.course.model) for _ in range(copies)])
        self._torques = [model.actuator_forcerange for model in models]
        self._full_torques = np.array(self._torques)
        self._rest_state = self.batch.state[0].copy()
        self._camera = Camera(self.course.model)
        self._random = np.random.default_rng(seed)
        self._time_limit = min(max_steps or 1000, 1000)
        self._slots = np.arange(copies)
        self._steps = np.zeros(copies, np.int64)
        self._initial_phase = np.zeros(copies, np.int64)
        self._airborne = np.zeros((copies, 2), np.int64)  # physics steps since each foot touched
        self._actions = np.zeros((copies, _ACTIONS), np.float32)

    def reset(self) -> dict[str, Step]:
        self._restart(self._slots)
        zeros, no_endings = np.zeros(len(self._slots), np.float32), np.zeros(0, bool)
        observations = {"observation": self._observe(self._pose())}
        return {BEHAVIOR: Step(self._slots, observations, zeros, no_endings, shaping=zeros)}

    def step(self, actions: Mapping[str, Array]) -> dict[str, Step]:
        self.drive(actions[BEHAVIOR])
        bounces = self._simulate()
        self._steps += 1

        arrived = self._positions[:, HIPS, 0] >= FINISH
        terminated = arrived | (self._contacts.dot(_NOT_FEET) > 0)
        (ended,) = (terminated | (self._steps >= self._time_limit)).nonzero()
        slots, observed = self._slots, self._observe(pose := self._pose())
        rewards, shaping = self._reward(pose, arrived), self._gait_bonus(pose, bounces)
        successes = None
        if len(ended):
            self._restart(ended)
            slots = np.concatenate([ended, slots])
            observed = np.concatenate([observed[ended], self._observe(self._pose())])
            rewards, shaping, successes = rewards[slots], shaping[slots], arrived[slots]
            rewards[len(ended) + ended] = shaping[len(ended) + ended] = 0
            successes[len(ended) :] = False
        seen = {"observation": observed}
        step = Step(slots, seen, rewards, terminated[ended], shaping=shaping, successes=successes)
        return {BEHAVIOR: step}

    def drive(self, actions: Array) -> None:
        """Set every motor's target and torque limit."""
        np.minimum(np.maximum(actions, -1), 1, out=self._actions)
        self._targets[:] = _REST + _SCALE * self._actions[:, :_HINGES]
        strength = 0.55 + 0.45 * self._actions.take(_STRENGTH, 1)
        limits = strength[..., None] * self._full_torques
        for torques, own in zip(self._torques, limits, strict=True):
            torques[...] = own

    def render(self) -> Array:
        x, y, _ = middle = np.median(self._qpos[:, :3], axis=0)
        lookat = (x, y, float(self.course.height(middle)) + 0.7)
        return self._camera.render(self._qpos, View(lookat, 10.0, 120.0, -12.0))

    def reseed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env]:
        return partial(Walker, self.name, copies or 16, seed, self._time_limit)

    def snapshot(self) -> dict[str, Any]:
        arrays = {name: array.copy() for name, array in self._state_arrays().items()}
        return {**arrays, "random": self._random.bit_generator.state}

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        if snapshot["physics"].shape != self.batch.state.shape:  # another MuJoCo version wrote it
            return False
        for name, array in self._state_arrays().items():
            array[:] = snapshot[name]
        self._random.bit_generator.state = snapshot["random"]
        return True

    def close(self) -> None:
        self._camera.close()

    def _state_arrays(self) -> dict[str, Array]:
        """Return the arrays that carry over from one step to the next, under their stored keys."""
        return {
            "physics": self.batch.state,
            "age": self._steps,
            "first_beat": self._initial_phase,
            "aloft": self._airborne,
        }

    def _restart(self, slots: Array) -> None:
        """Stand the ragdolls at their places in a 4 x 4 grid, each in a slightly random pose."""
        self.batch.state[slots] = self._rest_state  # Batch.reset, without its threads
        rank, lane = slots // 4 % 4, slots % 4
        self._qpos[slots, 0] = -1.8 * rank - 0.4 * lane
        self._qpos[slots, 1] = 1.6 * (lane - 1.5)
        self._qpos[slots, 2] = HIP_HEIGHT
        pose = self._random.normal(_REST, 0.03, (len(slots), _HINGES))
        self._qpos[slots[:, None], self._angles] = pose
        self._initial_phase[slots] = self._random.integers(STRIDE, size=len(slots))
        self._steps[slots] = self._actions[slots] = self._airborne[slots] = 0
        self.batch.forward(slots, _KINEMATICS)

    def _simulate(self) -> Array:
        """Take one decision's physics steps, and count the bounces of each ragdoll's feet."""
        flights = np.empty((SUBSTEPS, *self._airborne.shape))  # the length of any that has ended
        for flight in flights:
            self.batch.step(stage=_KINEMATICS)
            planted = self._contacts[:, _BOTH_FEET] > 0
            np.multiply(self._airborne, planted, out=flight)
            self._airborne += 1
            self._airborne[planted] = 0
        return np.asarray(np.add.reduce((flights > 0) & (flights <= BOUNCE), (0, 2), np.float32))

    def _pose(self) -> _Pose:
        positions = self._positions
        heights = positions[..., 2] - self.course.height(positions)
        beat = (self._initial_phase + self._steps) % STRIDE
        return _Pose(positions - positions[:, HIPS, None], heights, beat)

    def _observe(self, pose: _Pose) -> Array:
        """Return the observations [copies, 212], along the course's axes. The goal is toward +x."""
        parts = self.parts.astype(np.float32)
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

    def _reward(self, pose: _Pose, arrived: Array) -> Array:
        velocity = self.parts[:, HIPS, _VELOCITY]
        wobble = self.parts[:, HEAD, _VELOCITY] - velocity
        reward = (
            0.03 * velocity[:, 0]
            + 0.01 * pose.heights[:, HEAD]
            + 0.01 * self._hips_axes[:, 0, 0]
            - 0.01 * np.sqrt(sum_squares(wobble))
            + GOAL_BONUS * arrived
        )
        return np.asarray(reward, np.float32)

    def _gait_bonus(self, pose: _Pose, bounces: Array) -> Array:
        # From the centre of each foot to its lowest corner.
        below = np.abs(self._axes[:, _BOTH_FEET, 2]) @ _FOOT_SIZE
        return gait_bonus(
            pose.beat,
            feet=pose.offsets[:, _BOTH_FEET],
            hands=pose.offsets[:, _BOTH_HANDS],
            lift=pose.heights[:, _BOTH_FEET] - below,
            planted=self._contacts[:, _BOTH_FEET] > 0,
            trunk=pose.offsets[:, HEAD],
            bounces=bounces,
            speed=self.parts[:, HIPS, _VELOCITY][:, 0],
        )
