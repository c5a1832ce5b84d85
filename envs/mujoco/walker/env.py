"""Ragdolls that learn to walk to a finish line: the ML-Agents Walker task, in MuJoCo."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from ...batch import Array, Env, Sensor, Spec, Step
from ...runtime import system
from ..render.camera import Camera
from ..render.scene import View
from .course import FINISH, Course
from .gait import BOUNCE, STRIDE, gait_bonus
from .ragdoll import HIP_HEIGHT, JOINTED, PARTS

BEHAVIOR = "Walker"
SUBSTEPS = 3
GOAL_BONUS = 1000.0

_NAMES = [part.name for part in PARTS]
HIPS, HEAD = _NAMES.index("hips"), _NAMES.index("head")
FEET = [_NAMES.index("left foot"), _NAMES.index("right foot")]
_HANDS = [_NAMES.index("left hand"), _NAMES.index("right hand")]
_FOOT_SIZE = np.array(PARTS[FEET[0]].size)
_NOT_FEET = [index for index in range(len(PARTS)) if index not in FEET]
_REST = np.radians([hinge.rest for part in JOINTED for hinge in part.hinges])
_SCALE = np.radians([hinge.scale for part in JOINTED for hinge in part.hinges])
# An action is a target for each hinge, then a strength for each jointed part.
_HINGES = len(_REST)
_STRENGTH = _HINGES + np.repeat(np.arange(len(JOINTED)), [len(part.hinges) for part in JOINTED])
_ACTIONS = _HINGES + len(JOINTED)
_CONTACT, _VELOCITY, _POSITION = 0, slice(1, 4), slice(7, 10)  # columns of a part's sensors
_KINEMATICS = mujoco.mjtStage.mjSTAGE_VEL.value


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
        self._axes = self.batch.bind("xmat")[:, 1:].reshape(copies, len(PARTS), 3, 3)
        self._hips_axes = self._axes[:, HIPS]
        self._qpos, self._targets = self.batch.bind("qpos"), self.batch.bind("ctrl")
        # Where each motor's angle is in qpos, which lists the hinges in another order.
        self._angles = self.course.model.jnt_qposadr[self.course.model.actuator_trnid[:, 0]]
        self._torques = self.batch.expand("actuator_forcerange")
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
        observations = {"observation": self._observe()}
        return {BEHAVIOR: Step(self._slots, observations, zeros, no_endings, shaping=zeros)}

    def step(self, actions: Mapping[str, Array]) -> dict[str, Step]:
        self.drive(actions[BEHAVIOR])
        bounces = np.zeros(len(self._slots), np.float32)
        for _ in range(SUBSTEPS):
            self.batch.step(stage=_KINEMATICS)
            planted = self.parts[:, FEET, _CONTACT] > 0
            bounces += (planted & (self._airborne > 0) & (self._airborne <= BOUNCE)).sum(1)
            self._airborne = np.where(planted, 0, self._airborne + 1)
        self._steps += 1

        arrived = self.parts[:, HIPS, _POSITION][:, 0] >= FINISH
        terminated = arrived | self.parts[:, _NOT_FEET, _CONTACT].any(1)
        ended = np.flatnonzero(terminated | (self._steps >= self._time_limit))
        slots, observed = self._slots, self._observe()
        rewards, shaping = self._reward(arrived), self._gait_bonus(bounces)
        successes = None
        if len(ended):
            self._restart(ended)
            slots = np.concatenate([ended, slots])
            observed = np.concatenate([observed[ended], self._observe()])
            rewards, shaping = rewards[slots], shaping[slots]
            rewards[len(ended) + ended] = shaping[len(ended) + ended] = 0
            successes = np.pad(arrived[ended], (0, len(self._slots)))
        seen = {"observation": observed}
        step = Step(slots, seen, rewards, terminated[ended], shaping=shaping, successes=successes)
        return {BEHAVIOR: step}

    def drive(self, actions: Array) -> None:
        """Set every motor's target and torque limit."""
        np.clip(actions, -1, 1, out=self._actions)
        self._targets[:] = _REST + _SCALE * self._actions[:, :_HINGES]
        strength = 0.55 + 0.45 * self._actions[:, _STRENGTH, None]
        self._torques[:] = strength * self.course.model.actuator_forcerange

    def render(self) -> Array:
        x, y, _ = middle = np.median(self._qpos[:, :3], axis=0)
        lookat = (x, y, float(self.course.height(middle)) + 0.7)
        return self._camera.render(self._qpos, View(lookat, 10.0, 120.0, -12.0))

    def reseed(self, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._torques[:] = self.course.model.actuator_forcerange  # they affect the first contacts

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
        self.batch.reset(slots, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        rank, lane = slots // 4 % 4, slots % 4
        self._qpos[slots, 0] = -1.8 * rank - 0.4 * lane
        self._qpos[slots, 1] = 1.6 * (lane - 1.5)
        self._qpos[slots, 2] = HIP_HEIGHT
        pose = self._random.normal(_REST, 0.03, (len(slots), _HINGES))
        self._qpos[slots[:, None], self._angles] = pose
        self._initial_phase[slots] = self._random.integers(STRIDE, size=len(slots))
        self._steps[slots] = self._actions[slots] = self._airborne[slots] = 0
        self.batch.forward(slots)

    def _phase(self) -> Array:
        return (self._initial_phase + self._steps) % STRIDE / STRIDE

    def _observe(self) -> Array:
        """Return the observations [copies, 212], along the course's axes. The goal is toward +x."""
        parts = self.parts.astype(np.float32)
        hips = self.parts[:, HIPS, _POSITION]
        parts[..., _CONTACT] = parts[..., _CONTACT] > 0
        parts[..., _POSITION] = self.parts[..., _POSITION] - hips[:, None]
        clock = 2 * np.pi * self._phase()[:, None]
        columns = [
            parts.reshape(len(parts), -1),
            self._actions,
            self._hips_axes[:, 0],  # the direction to the goal, as the hips see it
            self._hips_axes[:, :, 0],  # forward
            self._hips_axes[:, :, 2],  # up
            (hips[:, 2] - self.course.height(hips))[:, None],
            1 - hips[:, :1] / FINISH,
            np.sin(clock),
            np.cos(clock),
        ]
        return np.concatenate(columns, axis=1, dtype=np.float32)

    def _reward(self, arrived: Array) -> Array:
        head, velocity = self.parts[:, HEAD], self.parts[:, HIPS, _VELOCITY]
        reward = (
            0.03 * velocity[:, 0]
            + 0.01 * (head[:, _POSITION][:, 2] - self.course.height(head[:, _POSITION]))
            + 0.01 * self._hips_axes[:, 0, 0]
            - 0.01 * np.linalg.norm(head[:, _VELOCITY] - velocity, axis=1)
            + GOAL_BONUS * arrived
        )
        return np.asarray(reward, np.float32)

    def _gait_bonus(self, bounces: Array) -> Array:
        positions = self.parts[..., _POSITION]
        offsets = positions - positions[:, HIPS, None]
        feet = positions[:, FEET]
        below = np.abs(self._axes[:, FEET, 2]) @ _FOOT_SIZE  # from its centre to its lowest corner
        return gait_bonus(
            self._phase(),
            feet=offsets[:, FEET],
            hands=offsets[:, _HANDS],
            lift=feet[..., 2] - self.course.height(feet) - below,
            planted=self.parts[:, FEET, _CONTACT] > 0,
            trunk=offsets[:, HEAD],
            bounces=bounces,
            speed=self.parts[:, HIPS, _VELOCITY][:, 0],
        )
