"""The reward for following commands with a regular gait. Its lengths scale with the robot's."""

from dataclasses import dataclass

import numpy as np

from ...batch import Array
from .anatomy import Anatomy
from .motion import Motion

WEIGHTS = {
    **{"velocity": 1.5, "turning": 0.7},
    **{"timing": 1.0, "clearance": 1.0, "placement": 0.5, "slip": -1.5},
    **{"upright": 0.3, "height": 0.2, "wobble": -0.02, "collision": -0.5},
    **{"pose": 0.2, "torque": 0.2, "action_rate": -1.0},
}
_STANCE = 0.55  # the share of a stride that a foot spends on the ground


@dataclass(frozen=True)
class Gait:
    """Each foot goes back along the ground, and then forward through the air."""

    stride: float  # seconds
    lift: float  # metres
    stances: Array  # [feet], as `Motion.offsets` at rest
    phases: Array  # [feet], at which each lands

    @classmethod
    def of(cls, anatomy: Anatomy, stride: float | None, lift: float | None) -> "Gait":
        """Legs swing like pendulums, and feet in a ring alternate: a walk, a trot, or a tripod."""
        stances = np.array([complex(*foot.stance) for foot in anatomy.feet])
        is_left = stances.imag > stances.imag.mean()
        rank = ((stances.real > stances.real[:, None]) & (is_left == is_left[:, None])).sum(1)
        root = float(np.sqrt(anatomy.height))
        stride, lift = stride or round(0.83 * root, 2), lift or round(0.13 * root, 3)
        return cls(stride, lift, stances, (rank + is_left) % 2 / 2)

    def terms(self, now: Motion, commands: Array, phase: Array, size: float) -> dict[str, Array]:
        """`commands` is [copies, 3], and `phase` [copies] counts strides."""
        phases = (phase[:, None] + self.phases) % 1
        swing = commands.any(1, keepdims=True) * np.maximum(phases - _STANCE, 0) / (1 - _STANCE)
        ahead = np.where(phases < _STANCE, 0.5 - phases / _STANCE, -0.5 * np.cos(np.pi * swing))
        speeds = planar(commands)[:, None] + 1j * commands[:, 2:] * self.stances
        places = self.stances + speeds * ahead * _STANCE * self.stride
        lifts = self.lift * np.sin(np.pi * swing)
        return {
            "timing": (now.contacts.planted == (swing == 0)).mean(1),
            "clearance": _near(now.lifts - lifts, 0.35 * self.lift).mean(1),
            "placement": _near(np.abs(now.offsets - places), 0.2 * size).mean(1),
            "slip": now.contacts.slip.mean(1),
        }


def planar(commands: Array) -> Array:
    return np.asarray(commands[:, 0] + 1j * commands[:, 1])


def base_terms(now: Motion, commands: Array, size: float) -> dict[str, Array]:
    return {
        "velocity": _near(np.abs(now.velocity - planar(commands)), 0.25),
        "turning": _near(now.turning - commands[:, 2], 0.35),
        "upright": 1 / (1 + (1 - now.upright) / 0.01),
        "height": _near(now.height - size, 0.1 * size),
        "wobble": np.square(now.spin).sum(1) - np.square(now.turning),
        "collision": now.contacts.collides,
    }


def joint_terms(bends: Array, torques: Array, changes: Array) -> dict[str, Array]:
    """Each is [copies, actuators]: radians from rest, shares of a typical load, and radians."""
    return {
        "pose": 1 / (1 + np.square(bends).mean(1) / 0.06),
        "torque": 1 / (1 + np.square(torques).mean(1) / 0.2),
        "action_rate": np.square(changes).mean(1),
    }


def _near(error: Array, tolerance: float) -> Array:
    """1 at no error and 1/2 at the tolerance, with a tail that still slopes far away."""
    return np.asarray(1 / (1 + np.square(error / tolerance)))
