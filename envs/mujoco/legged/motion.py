"""Measuring how a robot moves, along its own heading."""

from typing import NamedTuple

import numpy as np

from ...batch import Array
from ..simulation import Simulation
from .anatomy import Anatomy
from .feet import Contacts, Feet


class Motion(NamedTuple):
    """A horizontal vector is a complex number: its part ahead, plus 1j times that to the left."""

    contacts: Contacts
    velocity: Array  # [copies]
    rise: Array  # [copies], the vertical velocity
    spin: Array  # [copies, 3], in the base's frame
    turning: Array  # [copies], about the vertical
    upright: Array  # [copies], the cosine of the base's tilt
    height: Array  # [copies], of the base above the ground
    offsets: Array  # [copies, feet], from the base
    lifts: Array  # [copies, feet], above the ground

    @property
    def slip(self) -> Array:
        """The mean of the planted feet, [copies]."""
        planted = np.maximum(self.contacts.planted.sum(1), 1)
        return np.asarray(self.contacts.slip.sum(1) / planted)


class MotionSensor:
    """Make it while the robot is at rest. The ground is where each foot last touched it."""

    def __init__(self, sim: Simulation, anatomy: Anatomy) -> None:
        self._base, self._feet = anatomy.base, Feet(sim.model, anatomy)
        self._dof = int(sim.model.body_dofadr[anatomy.base])
        self._rest_axes = sim.xmat[0, anatomy.base].reshape(3, 3).copy()
        self._rest_ground = self._feet.sense(sim).soles[0, :, 2]
        self.ground = np.tile(self._rest_ground, (sim.copies, 1))

    def reset(self, ids: Array) -> None:
        self.ground[ids] = self._rest_ground

    def measure(self, sim: Simulation) -> Motion:
        contacts = self._feet.sense(sim)
        np.copyto(self.ground, contacts.soles[..., 2], where=contacts.planted)
        own_axes = sim.xmat[:, self._base].reshape(-1, 3, 3)
        axes = own_axes @ self._rest_axes.T
        unturn = np.exp(-1j * np.arctan2(axes[:, 1, 0], axes[:, 0, 0]))
        position, qvel = sim.xpos[:, self._base], sim.qvel[:, self._dof : self._dof + 6].copy()
        offsets = contacts.soles - position[:, None]
        return Motion(
            contacts,
            velocity=(qvel[:, 0] + 1j * qvel[:, 1]) * unturn,
            rise=qvel[:, 2],
            spin=qvel[:, 3:],
            turning=(own_axes[:, 2] * qvel[:, 3:]).sum(1),
            upright=axes[:, 2, 2],
            height=position[:, 2] - self.ground.mean(1),
            offsets=(offsets[..., 0] + 1j * offsets[..., 1]) * unturn[:, None],
            lifts=contacts.soles[..., 2] - self.ground,
        )
