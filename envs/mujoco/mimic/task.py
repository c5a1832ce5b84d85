"""Tracking a motion clip (DeepMimic: Peng et al. 2018, arXiv 1804.02717).

docs/reference/mimic.md defines the task, and says where it departs from the paper.
"""

import os
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import mujoco
import numpy as np
from numpy.random import Generator

from ... import arguments
from ...batch import Array
from ...errors import UserError
from ..legged.scene import can_collide, is_ground, read_robot
from ..legged.tree import find_base, leaves, lookup
from ..render.scene import Floor, View
from ..simulation import Simulation
from ..task import MujocoTask
from .clips import read_clip
from .humanoid import END_EFFECTORS, humanoid
from .joints import Joints, StablePD
from .reference import Reference

_HARMONICS = np.arange(1, 5)  # of the phase, which the policy observes
_NEAR_GROUND = 0.15  # a geom that the clip brings this low may touch, in root heights
_LOST = 1.0, 0.6  # errors of the root that end an episode in training: radians, and root heights


class Mimic(MujocoTask):
    kind = "mimic"
    motion = ""
    robot = ""  # a file, or a name in Menagerie. By default, DeepMimic's humanoid.
    end_effectors: Sequence[str] = ()  # bodies; by default, those with no child
    timestep = 1 / 120
    frame_skip = 4
    time_limit = 600

    def model(self) -> mujoco.MjModel:
        if not self.motion:
            raise UserError("mimic needs a clip to track. Give one with --motion FILE.")
        self.motion, self.robot = _as_text("motion", self.motion), _as_text("robot", self.robot)
        arguments.require_positive("a number of seconds", timestep=self.timestep)
        clip = read_clip(Path(self.motion).expanduser())
        self._clip_facts = {
            "clip_seconds": float(clip.times[-1]),
            "clip_loops": clip.loops,
            "clip_checksum": zlib.crc32(clip.qpos.tobytes()),
        }
        spec = read_robot(self.robot) if self.robot else humanoid()
        spec.option.timestep, spec.option.integrator = (
            self.timestep,
            mujoco.mjtIntegrator.mjINT_DISCRETE,
        )
        model = spec.compile()
        is_free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
        root = self._root = find_base(model) if is_free.any() else 0
        self._ends = self._find_end_effectors(model)
        reference = self._reference = Reference(clip, model, root, self._ends)
        ground = float(floor.height(reference.root[0])) if (floor := Floor.of(model)) else 0.0
        self._size = float(reference.root[:, 2].max() - ground if root else model.stat.extent)
        limbs = np.linalg.norm((reference.ends - reference.root[:, None])[..., :2], axis=2)
        # For the video. A quadruped is longer than it is high.
        self._span = max(self._size, 2 * float(limbs.mean()) * bool(root))
        if root:
            _require_ground(model, clip.path, self._size)
        self._feet = _feet(model, root, (reference.lowest - ground) / self._size, self._size)
        _add_ground_sensors(spec, root, self._feet)
        model = spec.compile()
        self._joints, self._pd = Joints(model), StablePD(model)
        return model

    def setup(self, sim: Simulation) -> None:
        model, pd = sim.model, self._pd
        joint, moves = model.body_jntadr[self._root], 3 * bool(self._root)
        self._position = model.jnt_qposadr[joint] + np.arange(moves)  # the root's, in qpos
        self._velocity = model.jnt_dofadr[joint] + np.arange(moves)
        self._rotating = np.setdiff1d(np.arange(model.nv), self._velocity)
        self.action_size, self._reach = len(pd.dofs), np.minimum(1.5 * pd.limits / pd.kp, 1.0)
        self._rows = np.zeros(sim.copies, np.int64)  # of the reference
        self._origins = np.zeros((sim.copies, 3))  # how far the reference has been moved
        self._returns, self._horizons = np.zeros((2, sim.copies))

    def reset(self, sim: Simulation, ids: Array, random: Generator) -> None:
        reference = self._reference
        is_anywhere = reference.loops or self.training
        rows = random.integers(reference.length if is_anywhere else 1, size=len(ids))
        sim.qpos[ids], sim.qvel[ids] = reference.qpos[rows], reference.qvel[rows]
        sim.qpos[ids[:, None], self._position[2:]] += reference.depth[rows, None]
        left = np.inf if reference.loops else np.ceil((reference.length - rows) / self.frame_skip)
        self._rows[ids], self._origins[ids], self._returns[ids] = rows, 0.0, 0.0
        self._horizons[ids] = np.minimum(self.time_limit, left)

    def act(self, sim: Simulation, actions: Array) -> None:
        self._offsets = self._reach * actions  # of each joint's target from the clip
        self._gap_before = self._center_gap(sim)

    def simulate(self, sim: Simulation) -> None:
        reference, pd, rows = self._reference, self._pd, self._rows
        for _ in range(self.frame_skip):
            errors = self._joints.difference(sim.qpos, reference.qpos[rows])[:, pd.dofs]
            speeds = reference.qvel[rows][:, pd.dofs], sim.qvel[:, pd.dofs]
            sim.qfrc_applied[:, pd.dofs] = pd.forces(errors + self._offsets, *speeds)
            sim.advance()
            np.minimum(rows + 1, reference.length, out=rows)
            if reference.loops and (again := rows == reference.length).any():
                rows[again] = 0  # each cycle begins where the learner is
                self._gap_before[again] += reference.center[0] - reference.center[-1]
                self._origins[again, :2] = (sim.xpos[again, self._root] - reference.root[0])[:, :2]

    def observe(self, sim: Simulation) -> Array:
        reference, rows, root = self._reference, self._rows, self._root
        axes = sim.xmat[:, root].reshape(-1, 3, 3)
        errors = self._joints.difference(sim.qpos, reference.qpos[rows])
        speed_errors = reference.qvel[rows] - sim.qvel
        pose = self._joints.difference(sim.model.qpos0[None], sim.qpos)
        in_world = [
            reference.ends[rows] + self._origins[:, None] - sim.xpos[:, self._ends],
            (reference.root[rows] + self._origins - sim.xpos[:, root])[:, None],
            sim.qvel[:, self._velocity].reshape(sim.copies, -1, 3),
            speed_errors[:, self._velocity].reshape(sim.copies, -1, 3),
        ]
        phases = (2 * np.pi / reference.length) * rows[:, None] * _HARMONICS
        columns = [
            (np.concatenate(in_world, 1) @ axes).reshape(sim.copies, -1),
            sim.xpos[:, root, 2:],
            axes[:, 2],
            pose[:, self._pd.dofs],
            errors[:, self._rotating],
            sim.qvel[:, self._rotating],
            speed_errors[:, self._rotating],
            self._contacts(sim)[:, 1:] > 0,
            np.sin(phases),
            np.cos(phases),
        ]
        return np.concatenate(columns, 1, dtype=np.float32)

    def reward(self, sim: Simulation, actions: Array) -> dict[str, Array]:
        """The imitation reward of section 5.3."""
        reference, rows, origins = self._reference, self._rows, self._origins
        angles = self._joints.difference(sim.qpos, reference.qpos[rows])[:, self._rotating]
        speeds = (reference.qvel[rows] - sim.qvel)[:, self._rotating]
        ends = reference.ends[rows] + origins[:, None] - sim.xpos[:, self._ends]
        terms = {
            "pose": 0.65 * np.exp(-2 * np.square(angles).sum(1)),
            "velocity": 0.1 * np.exp(-0.1 * np.square(speeds).sum(1)),
            "end_effectors": 0.15 * np.exp(-40 * np.square(ends).sum((1, 2))),
            "center_of_mass": 0.1 * np.exp(-10 * np.square(self._center_gap(sim) + origins).sum(1)),
        }
        self._returns += sum(terms.values())
        return terms

    def shaping(self, sim: Simulation, actions: Array) -> Array:
        """The paper's reward is mostly for the joints, and says little of how to push off."""
        gap = self._center_gap(sim)
        errors = self._joints.difference(sim.qpos, self._reference.qpos[self._rows])
        speed = np.square((gap - self._gap_before) / (0.5 * sim.dt)).sum(1)
        turn = np.square(errors[:, self._velocity + 3] / 0.25).sum(1)
        return np.asarray(
            0.5 / (1 + speed) + 0.25 / (1 + turn) + 0.25 / (1 + (gap[:, 2] / 0.08) ** 2)
        )

    def terminated(self, sim: Simulation) -> Array:
        """In training, straying counts as a fall, or it would learn some safer motion."""
        if not (self.training and self._root):
            return self._has_fallen(sim)
        errors = self._joints.difference(sim.qpos, self._reference.qpos[self._rows])
        turn = np.linalg.norm(errors[:, self._velocity + 3], axis=1)
        shift = np.linalg.norm(errors[:, self._velocity] + self._origins, axis=1) / self._size
        return np.asarray(self._has_fallen(sim) | (turn > _LOST[0]) | (shift > _LOST[1]))

    def truncated(self, sim: Simulation) -> Array:
        return np.asarray(self._rows == self._reference.length)

    def final_info(self, sim: Simulation) -> Mapping[str, Array]:
        return {"tracking": self._returns / self._horizons, "fell": self._has_fallen(sim)}

    def view(self, sim: Simulation) -> tuple[Array, View]:
        """The learner, and to its right the reference."""
        poses = np.array([sim.qpos[0], self._reference.qpos[self._rows[0]]])
        distance, azimuth = 4.6 * self._span, 120.0
        beside = 1.5 * self._span * View((0, 0, 0), distance, azimuth, 0).axes[0] * bool(self._root)
        poses[1, self._position] += (self._origins[0] + beside)[: len(self._position)]
        x, y, _ = sim.subtree_com[0, self._root] + beside / 2
        height = float(self._reference.center[:, 2].mean())
        return poses, View((x, y, height), distance, azimuth, elevation=-10.0)

    def metadata(self) -> Mapping[str, float]:
        return self._clip_facts

    def _center_gap(self, sim: Simulation) -> Array:
        """From the centre of mass to that of the clip, where it was recorded, [copies, 3]."""
        return np.asarray(self._reference.center[self._rows] - sim.subtree_com[:, self._root])

    def _contacts(self, sim: Simulation) -> Array:
        """Count those with the ground, [copies, 1 + feet]: the whole model's, then each foot's."""
        return np.asarray(sim.sensordata[:, -1 - len(self._feet) :])

    def _has_fallen(self, sim: Simulation) -> Array:
        contacts = self._contacts(sim)
        return np.asarray((contacts[:, 0] > contacts[:, 1:].sum(1)) & bool(self._root))

    def _find_end_effectors(self, model: mujoco.MjModel) -> list[int]:
        names = self.end_effectors or (() if self.robot else END_EFFECTORS)
        if not isinstance(names, list | tuple):
            arguments.refuse("end_effectors", "a list of bodies, such as [hand, foot]", names)
        bodies = {model.body(body).name: body for body in range(1, model.nbody)}
        return [lookup("end_effectors", name, bodies) for name in names] or leaves(model)


def _as_text(setting: str, file: object) -> str:
    if not isinstance(file, str | os.PathLike):
        arguments.refuse(setting, "the path of a file", file)
    return str(os.fspath(file))


def _require_ground(model: mujoco.MjModel, motion: Path, height: float) -> None:
    """Without these checks, no fall would be noticed."""
    if model.geom_bodyid[is_ground(model)].all():
        raise UserError("mimic senses only ground that is in no body. Move it up to <worldbody>.")
    if height <= 0:
        raise UserError(f"The motion {motion} never lifts the base above the ground. Make z up.")


def _feet(model: mujoco.MjModel, root: int, lowest: Array, size: float) -> list[int]:
    """List the bodies that may touch the ground. One geom may be a whole shin with its foot."""
    bodies = model.geom_bodyid
    reach = model.geom_rbound / size * np.isin(model.body_weldid[bodies], leaves(model))
    is_own = can_collide(model) & (model.body_rootid[bodies] == root) & bool(root)
    return [*np.unique(bodies[is_own & (lowest - reach < _NEAR_GROUND)]).tolist()]


def _add_ground_sensors(spec: mujoco.MjSpec, root: int, feet: Sequence[int]) -> None:
    bodies, objects = {body.id: body for body in spec.bodies}, mujoco.mjtObj
    for index, kind in [
        (root, objects.mjOBJ_XBODY),
        *((foot, objects.mjOBJ_BODY) for foot in feet),
    ]:
        bodies[index].name = name = bodies[index].name or f"troupe/body {index}"
        sensor = spec.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, objtype=kind, objname=name)
        sensor.reftype, sensor.refname, sensor.intprm = objects.mjOBJ_BODY, "world", (1, 0, 1)
