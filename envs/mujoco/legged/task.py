"""Following forward, sideways and turning commands. docs/reference/legged.md defines the task."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np
from numpy.random import Generator

from ... import arguments
from ...batch import Array
from ..render.scene import View
from ..simulation import Simulation
from ..task import MujocoTask
from .anatomy import ancestors, find_anatomy
from .feet import Contacts, Feet, add_sensors
from .scene import coarsen, read_robot
from .servos import make_servos

_COMMANDS = ("forward", "sideways", "turning")
_COMMAND_SECONDS = 5.0
_STANDING = 0.1  # the share of commands that are to stand still
_STANCE = 0.55  # the share of a stride that a foot spends on the ground
_WEIGHTS = {
    "velocity": 1.5,
    "turning": 0.7,
    "timing": 1.0,
    "clearance": 1.0,
    "placement": 0.5,
    "upright": 0.3,
    "height": 0.2,
    "pose": 0.2,
    "slip": -1.5,
    "collision": -0.5,
    "wobble": -0.02,
    "action_rate": -1.0,
    "torque": 0.2,
}


class _State(NamedTuple):
    """Horizontal vectors are complex numbers: forward of the base, plus 1j times to its left."""

    contacts: Contacts
    velocity: Array  # [copies]
    turning: Array  # [copies], about the vertical
    upright: Array  # [copies]: the cosine of the base's tilt
    height: Array  # [copies], of the base above the ground
    offsets: Array  # [copies, feet], from the base
    lifts: Array  # [copies, feet], above the ground


def _near(error: Array, tolerance: float) -> Array:
    """1 at no error and 1/2 at the tolerance, with a tail that still slopes far away."""
    return np.asarray(1 / (1 + np.square(error / tolerance)))


class Legged(MujocoTask):
    """Lengths and times scale with the base's height, so that one reward suits any size."""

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
    action_scale = 1.0  # radians from the rest pose, in the legs
    command: Sequence[float] = ()  # in place of random ones
    weights: Mapping[str, float] = {}

    time_limit = 1000
    parameters: Mapping[str, float] = {"forward": 1.0, "sideways": 0.5, "turning": 1.0}
    randomize: Mapping[str, Sequence[float]] = {
        "body_mass": (0.9, 1.1),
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
        gravity = float(np.linalg.norm(model.opt.gravity)) or 9.81
        self._load = model.body_subtreemass[body.base] * gravity * body.height  # a typical torque
        self._servos = make_servos(model, body.qpos, self._load, self.kp, self.kd)
        # Legs swing like pendulums (Alexander 1984, "The gaits of bipedal and quadrupedal animals").
        self._stride = self.stride_seconds or round(2.6 * math.sqrt(body.height / gravity), 2)
        self._lift = self.step_height or round(0.13 * math.sqrt(body.height), 3)
        self.frame_skip = max(round(self.action_seconds / model.opt.timestep), 1)
        if self.training and self.training_timestep > model.opt.timestep:
            seconds = self.frame_skip * model.opt.timestep
            self.frame_skip = math.ceil(seconds / self.training_timestep - 1e-6)
            coarsen(model.opt, seconds / self.frame_skip)
        return model

    def setup(self, sim: Simulation) -> None:
        model, body, servos = sim.model, self._body, self._servos
        joint = model.body_jntadr[body.base]
        self._qpos, self._dof = int(model.jnt_qposadr[joint]), int(model.jnt_dofadr[joint])
        sim.qpos[:], sim.qvel[:], sim.ctrl[:] = body.qpos, 0.0, servos.rest
        for index in np.flatnonzero(servos.is_servo & (model.actuator_actnum == 1)):
            sim.act[:, model.actuator_actadr[index]] = servos.rest[index]
        sim.forward()
        self._feet, self._phases = Feet(model, body), body.phases
        self._stances = np.array([complex(*foot.stance) for foot in body.feet])
        self._rest_axes = sim.xmat[0, body.base].reshape(3, 3).copy()
        self._rest_lengths = sim.actuator_length[0].copy()
        self._rest_ground = self._feet.sense(sim).soles[0, :, 2]
        hinges = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
        self._hinges = model.jnt_qposadr[
            hinges & (model.body_rootid[model.jnt_bodyid] == body.base)
        ]
        self._gears = np.abs(model.actuator_gear[:, 0]).clip(1e-6)

        legs = [0, *(part for foot in body.feet for part in ancestors(model, foot.body))]
        shared = set.intersection(*({*ancestors(model, foot.body)} for foot in body.feet))
        in_legs = np.isin(servos.bodies, [*{*legs} - shared])
        reach = servos.unit * np.where(
            servos.is_servo, self.action_scale * (0.3 + 0.7 * in_legs), 1
        )
        self.action_range = servos.rest - reach, servos.rest + reach
        # As in real sensors: the gyroscope, gravity, the command, angles, speeds, and what is known.
        scales = [[10] * 3, [3] * 3, [0] * 3, self._gears, 50 * self._gears, [0] * (model.nu + 8)]
        self.noise_scales = {"observation": np.concatenate(scales), "privileged": 0.0}
        self._seconds, self._base_name = sim.dt, model.body(body.base).name
        self._mass = model.body_subtreemass[body.base]
        self._weights = _WEIGHTS | dict(self.weights)
        self._commands = np.zeros((sim.copies, 3))
        self._actions = np.zeros((2, sim.copies, model.nu))  # the last, and the one before it
        self._ground = np.zeros((sim.copies, len(body.feet)))  # under each foot's last contact

    def reset(self, sim: Simulation, ids: Array, random: Generator) -> None:
        sim.qpos[ids[:, None], self._hinges] += random.normal(
            0, 0.03, (len(ids), len(self._hinges))
        )
        sim.qpos[ids, self._qpos + 2] += 0.02 * self._body.height
        self._actions[:, ids], self._ground[ids] = self._servos.rest, self._rest_ground
        self._choose_commands(sim, ids)
        self._sensed = None

    def simulate(self, sim: Simulation) -> None:
        sim.advance(self.frame_skip)
        self._sensed = None

    def observe(self, sim: Simulation) -> dict[str, Array]:
        now, angle = self._state(sim), math.tau * self._phase(sim)[:, None]
        paces = np.hstack([self._commands.any(1)[:, None], self._commands])
        sensors = [
            sim.qvel[:, self._dof + 3 : self._dof + 6],
            -sim.xmat[:, self._body.base, 6:],
            self._commands,
            sim.actuator_length,
            sim.actuator_velocity,
            self._actions[0],
            # A stride is about linear in these products, which a network is slow to find.
            *(wave * paces for wave in (np.sin(angle), np.cos(angle))),
        ]
        offsets, velocity = now.offsets, now.velocity[:, None]
        unseen = [
            velocity.real,
            velocity.imag,
            sim.qvel[:, self._dof + 2, None],
            now.height[:, None],
        ]
        unseen += [now.contacts.planted, now.lifts, offsets.real, offsets.imag]
        return {"observation": np.hstack(sensors), "privileged": np.hstack(unseen)}

    def reward(self, sim: Simulation, actions: Array) -> dict[str, Array]:
        now, size, servos = self._state(sim), self._body.height, self._servos
        self._actions[1], self._actions[0] = self._actions[0], actions
        wanted, turning = self._commands[:, 0] + 1j * self._commands[:, 1], self._commands[:, 2]
        moves = self._commands.any(1)[:, None]

        # Each foot should follow a cycle: back along the ground, then forward through the air.
        phases = (self._phase(sim)[:, None] + self._phases) % 1
        swing = moves * np.maximum(phases - _STANCE, 0) / (1 - _STANCE)
        ahead = np.where(phases < _STANCE, 0.5 - phases / _STANCE, -0.5 * np.cos(np.pi * swing))
        speeds = wanted[:, None] + 1j * turning[:, None] * self._stances
        places = self._stances + speeds * ahead * _STANCE * self._stride
        lifts = self._lift * np.sin(np.pi * swing)

        bends = (sim.actuator_length - self._rest_lengths) / self._gears
        spin = sim.qvel[:, self._dof + 3 : self._dof + 6]
        terms = {
            "velocity": _near(np.abs(now.velocity - wanted), 0.25),
            "turning": _near(now.turning - turning, 0.35),
            "timing": (now.contacts.planted == (swing == 0)).mean(1),
            "clearance": _near(now.lifts - lifts, 0.35 * self._lift).mean(1),
            "placement": _near(np.abs(now.offsets - places), 0.2 * size).mean(1),
            "upright": 1 / (1 + (1 - now.upright) / 0.01),
            "height": _near(now.height - size, 0.1 * size),
            "pose": 1 / (1 + np.square(bends).mean(1) / 0.06),
            "slip": now.contacts.slip.mean(1),
            "collision": now.contacts.collides,
            "wobble": np.square(spin).sum(1) - now.turning**2,
            "action_rate": np.square((self._actions[0] - self._actions[1]) / servos.unit).mean(1),
            "torque": 1
            / (1 + np.square(sim.actuator_force * self._gears / self._load).mean(1) / 0.2),
        }
        planted = now.contacts.planted.sum(1)
        self._info = {
            "velocity_error": np.abs(now.velocity - wanted),
            "command_speed": np.abs(wanted),
            "turning_error": np.abs(now.turning - turning),
            "slip": now.contacts.slip.sum(1) / np.maximum(planted, 1),
        }
        self._choose_commands(
            sim, np.flatnonzero(sim.steps % round(_COMMAND_SECONDS / sim.dt) == 0)
        )
        return {name: self._weights[name] * value for name, value in terms.items()}

    def terminated(self, sim: Simulation) -> Array:
        now = self._state(sim)
        is_low = now.height < 0.5 * self._body.height
        return np.asarray(is_low | (now.upright < 0.5) | now.contacts.base_touches)

    def info(self, sim: Simulation) -> Mapping[str, Array]:
        return self._info

    def final_info(self, sim: Simulation) -> Mapping[str, Array]:
        return {"fell": self.terminated(sim)}

    def view(self, sim: Simulation) -> tuple[Array, View]:
        x, y, _ = sim.qpos[0, self._qpos : self._qpos + 3]
        size = max(self._body.height, float(np.abs(self._stances).max()))
        lookat = (x, y, self._ground[0].mean() + 0.8 * self._body.height)
        return sim.qpos[:1], View(lookat, 4.5 * size, azimuth=125.0, elevation=-15.0)

    def metadata(self) -> dict[str, Any]:
        servos = self._servos
        arrays = {
            "qpos": self._body.qpos,
            "rest_action": servos.rest,
            "kp": servos.kp,
            "kd": servos.kd,
        }
        return {
            "base": self._body.base,
            "action_seconds": self._seconds,
            "stride_seconds": self._stride,
            **{name: array.tolist() for name, array in arrays.items()},
        }

    def summary(self) -> str:
        body = self._body
        return (
            f"Base: {self._base_name}, {self._mass:.3g} kg, at a height of {body.height:.2f} m.\n"
            f"Feet: {', '.join(foot.name for foot in body.feet)}.\n"
            f"Rest pose: {body.pose_source}. Actuators: {self._servos}.\n"
            f"Gait: a stride of {self._stride:g} s, with steps {self._lift:g} m high.\n"
            "To correct these, set env_kwargs.base, feet, keyframe, rest_pose, kp, kd, "
            "stride_seconds or step_height."
        )

    def _phase(self, sim: Simulation) -> Array:
        return np.asarray(sim.steps * (sim.dt / self._stride))

    def _state(self, sim: Simulation) -> "_State":
        if self._sensed is None:
            contacts, base = self._feet.sense(sim), self._body.base
            np.copyto(self._ground, contacts.soles[..., 2], where=contacts.planted)
            own_axes = sim.xmat[:, base].reshape(-1, 3, 3)
            axes = own_axes @ self._rest_axes.T
            heading = np.exp(-1j * np.arctan2(axes[:, 1, 0], axes[:, 0, 0]))
            position, qvel = sim.xpos[:, base], sim.qvel[:, self._dof : self._dof + 6]
            offsets = contacts.soles - position[:, None]
            self._sensed = _State(
                contacts,
                velocity=(qvel[:, 0] + 1j * qvel[:, 1]) * heading,
                turning=(own_axes[:, 2] * qvel[:, 3:]).sum(1),
                upright=axes[:, 2, 2],
                height=position[:, 2] - self._ground.mean(1),
                offsets=(offsets[..., 0] + 1j * offsets[..., 1]) * heading[:, None],
                lifts=contacts.soles[..., 2] - self._ground,
            )
        return self._sensed

    def _choose_commands(self, sim: Simulation, ids: Array) -> None:
        if ids.size:
            limits = np.transpose([sim.parameters[name][ids] for name in _COMMANDS])
            moves = sim.random.random((len(ids), 1)) > _STANDING
            drawn = moves * limits * sim.random.uniform(-1, 1, limits.shape)
            self._commands[ids] = self.command or drawn

    def _require_valid_settings(self) -> None:
        pass
