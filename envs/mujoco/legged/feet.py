"""Sensing what a robot's feet, and its other parts, touch."""

from typing import NamedTuple

import mujoco
import numpy as np

from ...batch import Array
from ..simulation import Simulation
from .anatomy import Anatomy

_FOUND, _POSITION = 1 << 0, 1 << 4  # of mjtConDataField
_NEAREST = 1  # the contact that a sensor reports, of several


class Contacts(NamedTuple):
    soles: Array  # [copies, feet, 3]
    planted: Array  # bool [copies, feet]
    slip: Array  # [copies, feet]: the speed at which a planted foot slides at its point of contact
    collides: Array  # bool [copies]: whether any other part touches anything
    base_touches: Array  # bool [copies]: whether the base touches the ground


def add_sensors(spec: mujoco.MjSpec, anatomy: Anatomy) -> None:
    """Add the sensors that `Feet` reads, after the model's own."""
    spec.compile()  # which numbers the elements
    geoms, bodies = ({each.id: each for each in own} for own in (spec.geoms, spec.bodies))
    kind, objects = mujoco.mjtSensor.mjSENS_CONTACT, mujoco.mjtObj
    for index in (geom for foot in anatomy.feet for geom in foot.geoms):
        geoms[index].name = name = geoms[index].name or f"troupe/geom {index}"
        data = _FOUND | _POSITION, _NEAREST, 1
        spec.add_sensor(type=kind, intprm=data, objtype=objects.mjOBJ_GEOM, objname=name)
    bodies[anatomy.base].name = base = bodies[anatomy.base].name or "troupe/base"
    counting = {"type": kind, "intprm": (_FOUND, 0, 1), "objname": base}
    spec.add_sensor(objtype=objects.mjOBJ_XBODY, **counting)  # its whole subtree
    world = {"reftype": objects.mjOBJ_BODY, "refname": "world"}
    spec.add_sensor(objtype=objects.mjOBJ_BODY, **world, **counting)


class Feet:
    def __init__(self, model: mujoco.MjModel, anatomy: Anatomy) -> None:
        feet, self._base = anatomy.feet, anatomy.base
        self._bodies = np.array([foot.body for foot in feet])
        self._soles = np.array([foot.sole for foot in feet])
        self._geom_bodies = model.geom_bodyid[[geom for foot in feet for geom in foot.geoms]]
        # Which foot each geom is part of, [geoms, feet].
        self._parts = np.eye(len(feet)).repeat([len(foot.geoms) for foot in feet], 0)

    def sense(self, sim: Simulation) -> Contacts:
        geoms = len(self._parts)
        sensed = sim.sensordata[:, -4 * geoms - 2 : -2].reshape(-1, geoms, 4)
        found, points = sensed[..., 0], sensed[..., 1:]
        # MuJoCo gives each body's motion about the centre of mass of its whole tree.
        motion, arms = sim.cvel[:, self._geom_bodies], points - sim.subtree_com[:, self._base, None]
        forward = motion[..., 3] + motion[..., 1] * arms[..., 2] - motion[..., 2] * arms[..., 1]
        sideways = motion[..., 4] + motion[..., 2] * arms[..., 0] - motion[..., 0] * arms[..., 2]
        counts = found @ self._parts
        slip = (np.hypot(forward, sideways) * found) @ self._parts / np.maximum(counts, 1)
        axes = sim.xmat[:, self._bodies].reshape(sim.copies, -1, 3, 3)
        soles = sim.xpos[:, self._bodies] + np.einsum("cfij,fj->cfi", axes, self._soles)
        robot, base = sim.sensordata[:, -2:].T
        return Contacts(soles, counts > 0, slip, robot > counts.sum(1), base > 0)
