"""What both renderers agree on: the point of view, the light and the costumes."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ..batch import Array

SKY = (0.80, 0.87, 0.95)
SUN = np.array([-0.28, -0.36, 0.89])  # a unit vector toward it
FOG = (1.4, 4.0)  # where the world starts and ends its fade into the sky, in `View.distance`s

_COSTUMES = np.array(
    [
        (0.93, 0.33, 0.27),
        (0.18, 0.52, 0.90),
        (0.98, 0.74, 0.18),
        (0.55, 0.38, 0.85),
        (0.10, 0.70, 0.66),
        (0.94, 0.44, 0.66),
        (0.45, 0.74, 0.25),
        (0.98, 0.53, 0.16),
        (0.36, 0.76, 0.96),
        (0.72, 0.17, 0.33),
        (0.78, 0.82, 0.26),
        (0.25, 0.30, 0.70),
        (0.99, 0.64, 0.52),
        (0.13, 0.52, 0.35),
        (0.78, 0.34, 0.80),
        (0.68, 0.44, 0.24),
    ]
)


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
        """The picture's right, up and forward, as the rows of [3, 3]."""
        yaw, pitch = np.radians([self.azimuth, self.elevation])
        forward = np.cos(pitch) * np.cos(yaw), np.cos(pitch) * np.sin(yaw), np.sin(pitch)
        right = np.sin(yaw), -np.cos(yaw), 0.0
        return np.array([right, np.cross(right, forward), forward])

    @property
    def eye(self) -> Array:
        return np.asarray(self.lookat - self.distance * self.axes[2])


def dress(model: mujoco.MjModel, copy: int) -> None:
    """Give the material named "costume", if the model has one, this copy's colour."""
    material = mujoco.mj_name2id(model, mujoco.mjtObj.mjOBJ_MATERIAL, "costume")
    if material >= 0:
        model.mat_rgba[material, :3] = _COSTUMES[copy % len(_COSTUMES)]


def floors(model: mujoco.MjModel) -> Array:
    """The ids of the planes and height fields."""
    kinds = [int(mujoco.mjtGeom.mjGEOM_PLANE), int(mujoco.mjtGeom.mjGEOM_HFIELD)]
    return np.flatnonzero(np.isin(model.geom_type, kinds))


def floor_texture(model: mujoco.MjModel, floor: int) -> Array:
    """A view of the floor's texels, uint8 [count, channels]; empty if it has no texture."""
    material, role = model.geom_matid[floor], mujoco.mjtTextureRole.mjTEXROLE_RGB
    texture = model.mat_texid[material, role] if material >= 0 else -1
    if texture < 0:
        return np.empty((0, 3), np.uint8)
    return np.asarray(model.tex(texture).data).reshape(-1, model.tex_nchannel[texture])
