"""What both renderers share: the viewpoint, the light, the copies' colors and the floor."""

from dataclasses import dataclass
from typing import Self

import mujoco
import numpy as np

from ...batch import Array

SKY = (0.80, 0.87, 0.95)
SUN = np.array([-0.28, -0.36, 0.89])  # a unit vector toward the sun
FOG = (1.4, 4.0)  # where the fade into the sky starts and ends, in units of `View.distance`

# fmt: off
_PALETTE = np.array([
    (0.93, 0.33, 0.27), (0.18, 0.52, 0.90), (0.98, 0.74, 0.18), (0.55, 0.38, 0.85),
    (0.10, 0.70, 0.66), (0.94, 0.44, 0.66), (0.45, 0.74, 0.25), (0.98, 0.53, 0.16),
    (0.36, 0.76, 0.96), (0.72, 0.17, 0.33), (0.78, 0.82, 0.26), (0.25, 0.30, 0.70),
    (0.99, 0.64, 0.52), (0.13, 0.52, 0.35), (0.78, 0.34, 0.80), (0.68, 0.44, 0.24),
])
# fmt: on


@dataclass(frozen=True)
class View:
    """MuJoCo's free camera, in metres and degrees.

    Azimuth 0 looks along +x and 90 along +y. A negative elevation looks down.
    """

    lookat: tuple[float, float, float]
    distance: float
    azimuth: float
    elevation: float

    @property
    def axes(self) -> Array:
        """The image's right, up and forward directions, as the rows of [3, 3]."""
        yaw, pitch = np.radians([self.azimuth, self.elevation])
        forward = np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)
        right = np.sin(yaw), -np.cos(yaw), 0.0
        return np.array([right, np.cross(right, forward), forward])

    @property
    def eye(self) -> Array:
        return np.asarray(self.lookat - self.distance * self.axes[2])


def color_copy(model: mujoco.MjModel, copy: int) -> None:
    """Give the material named "costume", if the model has one, this copy's color."""
    material = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_MATERIAL, "costume")
    if material >= 0:
        model.mat_rgba[material, :3] = _PALETTE[copy % len(_PALETTE)]


def colors(model: mujoco.MjModel) -> Array:
    """Return each geom's rgba [ngeom, 4], which is its material's unless it has its own color."""
    rgba: Array = model.geom_rgba.copy()
    inherits = (model.geom_matid >= 0) & (rgba == (0.5, 0.5, 0.5, 1)).all(axis=1)
    rgba[inherits] = model.mat_rgba[model.geom_matid[inherits]]
    return rgba


class Floor:
    """The plane or height field that receives shadows. It is a level geom of the world body."""

    def __init__(self, model: mujoco.MjModel, geom: int) -> None:
        self.geom = geom
        self._origin = model.geom_pos[geom]
        is_hfield = model.geom_type[geom] == mujoco.mjtGeom.mjGEOM_HFIELD
        self._field = model.hfield(model.geom_dataid[geom]) if is_hfield else None
        material, role = model.geom_matid[geom], mujoco.mjtTextureRole.mjTEXROLE_RGB
        texture = model.mat_texid[material, role] if material >= 0 else -1
        self.texels: Array = np.full((1, 3), 255, np.uint8)  # [count, channels]
        if texture >= 0:
            self.texels = model.tex(texture).data.reshape(-1, model.tex_nchannel[texture])
        self.color: Array = colors(model)[geom, :3] * self.texels.max(axis=0)[:3] / 255

    @classmethod
    def of(cls, model: mujoco.MjModel) -> Self | None:
        kinds = [int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)]
        found = np.flatnonzero(np.isin(model.geom_type, kinds))
        return cls(model, int(found[0])) if found.size else None

    def height(self, points: Array) -> Array:
        """Return the floor's height under points [..., 3]."""
        if self._field is None:
            return np.full(points.shape[:-1], self._origin[2])
        grid, size = self._field.data, self._field.size
        across = np.nan_to_num((points - self._origin)[..., :2] / size[:2] + 1) / 2
        cell = across.clip(0, 1) * (np.array(grid.shape[::-1]) - 1.001)
        (i, j), (x, y) = np.moveaxis(cell.astype(int), -1, 0), np.moveaxis(cell % 1, -1, 0)
        south, north = ((1 - x) * grid[row, i] + x * grid[row, i + 1] for row in (j, j + 1))
        return np.asarray(self._origin[2] + size[2] * ((1 - y) * south + y * north))

    def shadow(self, points: Array) -> Array:
        """Return where the shadows of points [..., 3] fall."""
        altitude = (points[..., 2] - self.height(points)).clip(min=0)
        shadows: Array = points - altitude[..., None] * SUN / SUN[2]
        shadows[..., 2] = self.height(shadows)
        return shadows
