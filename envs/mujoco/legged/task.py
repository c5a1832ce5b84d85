"""Following forward, sideways and turning commands. docs/reference/legged.md defines the task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import mujoco
import numpy as np
from numpy.random import Generator

from ... import arguments
from ...batch import Array
from ...errors import UserError
from ..render.scene import View
from ..simulation import Simulation
from ..task import MujocoTask
from ..tasks.making import refuse, suggestion
from . import rewards
from .anatomy import find_anatomy
from .feet import add_sensors
from .motion import Motion, MotionSensor
from .scene import coarsen, read_robot
from .servos import make_servos
from .tree import legs

_COMMANDS = ("forward", "sideways", "turning")
_COMMAND_SECONDS = 5.0
_STANDING = 0.1  # the share of commands that are to stand still
_LAG = 0.1  # of a joint behind its actions, at least, in strides
_BEYOND_LEGS = 0.3  # the share of `action_scale` that other joints get
_DERIVED = {"action_range": "action_scale", "noise_scales": "observation_noise"}


class Legged(MujocoTask):
    kind = "legged"
    robot = ""  # a file, or a name in Menagerie

    # Each of these is found from the model, unless it is set.
    base: str | None = None
    feet: Sequence[str] = ()
    rest_pose: Mapping[str, float] = {}
    stride_seconds: float | None = None
    step_height: float | None = None
    kp: float | None = None
    kd: float | None = None

    action_seconds = 0.02
    training_timestep = 0.01
    action_scale = 1.0  # radians from the rest pose
    command: Sequence[float] = ()  # in place of random ones
    weights: Mapping[str, float] = {}

    parameters: Mapping[str, float] = {"forward": 1.0, "sideways": 0.5, "turning": 1.0}
    randomize: Mapping[str, Sequence[float]] = {
        "body_mass+body_inertia": (0.9, 1.1),
        "geom_friction": (0.7, 1.3),
    }
    push = 0.4
    observation_noise = 0.01

    def model(self) -> mujoco.MjModel:
        self._require_valid_settings()
        spec = read_robot(self.robot)
        body = self._body = find_anatomy(spec, self.base, self.feet, self.keyframe, self.rest_pose)
        add_sensors(spec, body)
        model = spec.compile()
        self._servos = make_servos(model, body.qpos, body.load, self.kp, self.kd)
        self._gait = rewards.Gait.of(body, self.stride_seconds, self.step_height)
        self.frame_skip = max(round(self.action_seconds / model.opt.timestep), 1)
        self._seconds = self.frame_skip * model.opt.timestep
        if self.training and self.training_timestep > model.opt.timestep:
            self.frame_skip = math.ceil(self._seconds / self.training_timestep - 1e-6)
            coarsen(model.opt, self._seconds / self.frame_skip)
        return model

    def setup(self, sim: Simulation) -> None:
        model, body, servos = sim.model, self._body, self._servos
        sim.qpos[:], sim.qvel[:], sim.ctrl[:] = body.qpos, 0.0, servos.rest
        is_filtered = servos.is_servo & (model.actuator_actnum == 1)
        sim.act[:, model.actuator_actadr[is_filtered]] = servos.rest[is_filtered]
        sim.forward()
        self._sensor, self._rest_lengths = MotionSensor(sim, body), sim.actuator_length[0].copy()
        self._motion: Motion | None = None
        is_hinge = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
        self._hinges = model.jnt_qposadr[
            is_hinge & (model.body_rootid[model.jnt_bodyid] == body.base)
        ]
        self._position = int(model.jnt_qposadr[model.body_jntadr[body.base]])
        self._gears = np.abs(model.actuator_gear[:, 0]).clip(1e-6)

        in_legs = np.isin(servos.bodies, [0, *legs(model, (foot.body for foot in body.feet))])
        radians = self.action_scale * np.where(in_legs, 1, _BEYOND_LEGS)
        reach = servos.unit * np.where(servos.is_servo, radians, 1)
        self.action_range = servos.rest - reach, servos.rest + reach
        # A quick servo would follow every jitter of the actions, so its target is smoothed.
        self._blend = 1 / (1 + np.maximum(_LAG * self._gait.stride - servos.lag, 0) / sim.dt)
        # For the gyroscope, gravity, angles and speeds. The rest are known exactly.
        scales = [[10] * 3, [3] * 3, self._gears, 50 * self._gears, [0] * (model.nu + 11)]
        self.noise_scales = {"observation": np.concatenate(scales), "privileged": 0.0}
        self._weights = rewards.WEIGHTS | dict(self.weights)
        self._commands = np.zeros((sim.copies, 3))
        self._last_actions = np.zeros((sim.copies, model.nu))

    def reset(self, sim: Simulation, ids: Array, random: Generator) -> None:
        jitter = random.normal(0, 0.03, (len(ids), len(self._hinges)))
        sim.qpos[ids[:, None], self._hinges] += jitter
        sim.qpos[ids, self._position + 2] += 0.02 * self._body.height
        self._last_actions[ids], self._motion = self._servos.rest, None
        self._sensor.reset(ids)
        self._choose_commands(sim, ids)

    def act(self, sim: Simulation, actions: Array) -> None:
        sim.ctrl += self._blend * (actions - sim.ctrl)

    def simulate(self, sim: Simulation) -> None:
        sim.advance(self.frame_skip)
        self._motion = None

    def observe(self, sim: Simulation) -> dict[str, Array]:
        now, angle = self._now(sim), math.tau * self._phase(sim)[:, None]
        # A stride is about linear in the clock times these, which a network is slow to find.
        paces = np.hstack([self._commands.any(1, keepdims=True), self._commands])
        sensed = [now.spin, -sim.xmat[:, self._body.base, 6:]]
        sensed += [sim.actuator_length, sim.actuator_velocity, sim.ctrl, self._commands]
        sensed += [np.sin(angle) * paces, np.cos(angle) * paces]
        unseen = [now.velocity.real, now.velocity.imag, now.rise, now.height]
        unseen += [now.contacts.planted, now.lifts, now.offsets.real, now.offsets.imag]
        return {"observation": np.hstack(sensed), "privileged": np.column_stack(unseen)}

    def reward(self, sim: Simulation, actions: Array) -> dict[str, Array]:
        now, commands, size = self._now(sim), self._commands, self._body.height
        terms = rewards.base_terms(now, commands, size)
        terms |= self._gait.terms(now, commands, self._phase(sim), size)
        terms |= rewards.joint_terms(
            bends=(sim.actuator_length - self._rest_lengths) / self._gears,
            torques=sim.actuator_force * self._gears / self._body.load,
            changes=(actions - self._last_actions) / self._servos.unit,
        )
        self._last_actions[:] = actions
        return {name: weight * terms[name] for name, weight in self._weights.items()}

    def info(self, sim: Simulation) -> dict[str, Array]:
        """This is the last use of a step's commands, so the next ones are chosen here."""
        now, wanted = self._now(sim), rewards.planar(self._commands)
        info = {
            "velocity_error": np.abs(now.velocity - wanted),
            "command_speed": np.abs(wanted),
            "turning_error": np.abs(now.turning - self._commands[:, 2]),
            "slip": now.slip,
        }
        period = math.ceil(_COMMAND_SECONDS / sim.dt - 1e-6)
        self._choose_commands(sim, np.flatnonzero(sim.steps % period == 0))
        return info

    def terminated(self, sim: Simulation) -> Array:
        now = self._now(sim)
        is_low = now.height < 0.5 * self._body.height
        return np.asarray(is_low | (now.upright < 0.5) | now.contacts.base_touches)

    def final_info(self, sim: Simulation) -> dict[str, Array]:
        return {"fell": self.terminated(sim)}

    def view(self, sim: Simulation) -> tuple[Array, View]:
        x, y, _ = sim.xpos[0, self._body.base]
        size = max(self._body.height, float(np.abs(self._gait.stances).max()))
        lookat = (x, y, self._sensor.ground[0].mean() + 0.8 * self._body.height)
        return sim.qpos[:1], View(lookat, 4.5 * size, azimuth=125.0, elevation=-15.0)

    def metadata(self) -> dict[str, Any]:
        servos = self._servos
        return {
            **{"base": self._body.base, "qpos": self._body.qpos, "rest_action": servos.rest},
            **{"action_seconds": self._seconds, "stride_seconds": self._gait.stride},
            **{"blend": self._blend, "kp": servos.kp, "kd": servos.kd},
        }

    def summary(self) -> str:
        body, gait = self._body, self._gait
        return (
            f"Base: {body.name}, {body.mass:.3g} kg, at a height of {body.height:.2f} m.\n"
            f"Feet: {', '.join(foot.name for foot in body.feet)}.\n"
            f"Rest pose: {body.pose_source}. Actuators: {self._servos}.\n"
            f"Gait: a stride of {gait.stride:g} s, with steps {gait.lift:g} m high.\n"
            "To correct these, set env_kwargs.base, feet, keyframe, rest_pose, kp, kd, "
            "stride_seconds or step_height."
        )

    def _phase(self, sim: Simulation) -> Array:
        return np.asarray(sim.steps * (sim.dt / self._gait.stride))

    def _now(self, sim: Simulation) -> Motion:
        self._motion = self._motion or self._sensor.measure(sim)
        return self._motion

    def _choose_commands(self, sim: Simulation, ids: Array) -> None:
        if ids.size:
            limits = np.transpose([sim.parameters[name][ids] for name in _COMMANDS])
            moves = sim.random.random((len(ids), 1)) > _STANDING
            drawn = moves * limits * sim.random.uniform(-1, 1, limits.shape)
            self._commands[ids] = self.command if len(self.command) else drawn

    def _require_valid_settings(self) -> None:
        if self.frame_skip != MujocoTask.frame_skip:
            raise UserError("A robot's frame_skip follows from action_seconds. Set that instead.")
        for name, instead in _DERIVED.items():
            if name in vars(self):
                raise UserError(f"A robot's {name} follows from {instead}. Set that instead.")
        if not 0 <= self.training_timestep <= 1:
            raise refuse(self, "training_timestep", "from 0 to 1 second")
        for name in ("action_seconds", "action_scale", "stride_seconds", "step_height", "kp"):
            if (value := getattr(self, name)) is not None and not (_is_finite(value) and value > 0):
                raise refuse(self, name, "a number above 0")
        if self.kd is not None and not (_is_finite(self.kd) and self.kd >= 0):
            raise refuse(self, "kd", "a number, 0 or more")
        is_list = isinstance(self.command, list | tuple | np.ndarray)
        if not (is_list and len(self.command) in (0, 3) and all(map(_is_finite, self.command))):
            raise refuse(self, "command", "[forward, sideways, turning], such as [1, 0, 0]")
        for name, weight in self.weights.items():
            if name not in rewards.WEIGHTS:
                advice = suggestion(name, [*rewards.WEIGHTS])
                raise UserError(f"The reward has no term '{name}'. {advice}")
            if not _is_finite(weight):
                raise refuse(self, "weights", "a number", name)


def _is_finite(value: Any) -> bool:
    return arguments.is_number(value) and math.isfinite(value)
