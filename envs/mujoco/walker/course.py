"""The ground that the Walker crosses: a plane, or hills."""

from pathlib import Path

import mujoco
import numpy as np

from ...batch import Array
from ..contacts import compile_with_pairs
from .ragdoll import add_ragdoll

FINISH = 100.0  # the goal is the line x = FINISH
_X = np.arange(-30.0, 131.0)
_Y = np.arange(-40.0, 41.0)
_WAVES = ((20, 0.3), (16, -1.0), (13, 1.9), (10, -0.2))  # length in metres, heading in radians


class Course:
    """A compiled model with one ragdoll, and the height of its ground."""

    def __init__(self, hills: bool, with_pairs: bool = True) -> None:
        world = mujoco.MjSpec.from_string(Path(__file__).with_suffix(".xml").read_text("utf-8"))
        add_ragdoll(world)
        self._heights = _hills() if hills else None
        if self._heights is not None:
            lowest = self._heights.min()
            world.add_hfield(
                name="hills",
                size=(80, 40, 1, 0.5),
                nrow=len(_Y),
                ncol=len(_X),
                userdata=(self._heights - lowest).ravel(),
            )
            ground = world.geom("ground")
            ground.type, ground.hfieldname = mujoco.mjtGeom.mjGEOM_HFIELD, "hills"
            ground.pos[2] = lowest
        self.model = compile_with_pairs(world) if with_pairs else world.compile()

    def height(self, points: Array) -> Array:
        """Interpolate the ground's height under each of `points` [..., 3]."""
        if self._heights is None:
            return np.zeros(points.shape[:-1])
        x = np.clip(points[..., 0] - _X[0], 0, len(_X) - 1.001)
        y = np.clip(points[..., 1] - _Y[0], 0, len(_Y) - 1.001)
        column, row, z = x.astype(int), y.astype(int), self._heights
        near = z[row, column] + (x - column) * (z[row, column + 1] - z[row, column])
        far = z[row + 1, column] + (x - column) * (z[row + 1, column + 1] - z[row + 1, column])
        return np.asarray(near + (y - row) * (far - near))


def _hills() -> Array:
    """Return heights [y, x] that span one metre, and are zero around the start."""
    x, y = np.meshgrid(_X, _Y)
    waves = sum(
        length * np.sin(2 * np.pi * (x * np.cos(heading) + y * np.sin(heading)) / length)
        for length, heading in _WAVES
    )
    heights = waves * np.clip((x - 3) / 10, 0, 1)
    return np.asarray(heights / np.ptp(heights))
