"""MuJoCo's own renderer, for troupe's scenes and for those that a task composes."""

import copy
import importlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError
from .portable import PortableScene
from .scene import FOG, SKY, SUN, Floor, View, color_copy, colors

_MAX_GEOMS = 10_000
_STATIC, _MOVING = mujoco.mjtCatBit.mjCAT_STATIC, mujoco.mjtCatBit.mjCAT_DYNAMIC


class OpenGLRenderer:
    """Tuned so that a software driver draws many copies quickly.

    It must run in a worker: it silences the whole process, and modifies the model it is given.
    """

    def __init__(self, backend: str, model: mujoco.MjModel, width: int, height: int) -> None:
        self._driver = _load_driver(backend)
        _restyle(model, width, height)
        self._model = model
        self._data = mujoco.MjData(model)
        self._floor = Floor.of(model)
        self._silhouette = copy.copy(model)
        if self._floor:
            texels = self._floor.texels  # black squares would hide the shadows
            texels[:] = np.maximum(texels, 0.8 * texels.max(axis=0))
            self._silhouette.geom_matid = -1
            self._silhouette.geom_rgba = colors(model)
            self._silhouette.geom_rgba[:, :3] = 0.58 * self._floor.color
        self._options = mujoco.MjvOption()
        self._options.sitegroup = 0
        self._viewport = mujoco.MjrRect(0, 0, width, height)
        self._scene = mujoco.MjvScene(model, _MAX_GEOMS)
        flags, flag = self._scene.flags, mujoco.mjtRndFlag
        flags[flag.mjRND_REFLECTION] = flags[flag.mjRND_SKYBOX] = flags[flag.mjRND_HAZE] = False
        flags[flag.mjRND_SHADOW], flags[flag.mjRND_FOG] = False, True
        self._context = _upload(model)

    def draw(self, qpos: Array, view: View) -> Array:
        """Draw the world with the moving bodies at each qpos [N, nq], as uint8 [H, W, 3]."""
        model, data, scene = self._model, self._data, self._scene
        # The fog's distance is in units of the extent, and is fixed when the model is uploaded.
        if not 0.8 < view.distance / model.stat.extent < 1.25:
            model.stat.extent = view.distance
            self._context.free()
            self._context = _upload(model)
        camera = mujoco.MjvCamera()
        camera.lookat, camera.distance = view.lookat, view.distance
        camera.azimuth, camera.elevation = view.azimuth, view.elevation
        mujoco.mj_kinematics(model, data)
        mujoco.mjv_updateScene(model, data, self._options, None, camera, _STATIC, scene)
        self._slide_planes(view)
        self._add_sky(view)
        self._set_lights()
        for index, pose in enumerate(qpos):
            data.qpos = pose
            mujoco.mj_kinematics(model, data)
            color_copy(model, index)
            self._add_bodies(model)
            if self._floor:
                self._add_shadows(self._floor, view)
        return _render(self._viewport, scene, self._context)

    def _add_bodies(self, model: mujoco.MjModel) -> None:
        perturb = mujoco.MjvPerturb()
        mujoco.mjv_addGeoms(model, self._data, self._options, perturb, _MOVING, self._scene)

    def _add_shadows(self, floor: Floor, view: View) -> None:
        """Add each geom again, squashed along the sun's rays onto the slope beneath it.

        A shadow map is grainier, and takes a software driver longer than all the rest.
        """
        centers = self._data.geom_xpos
        spots = floor.shadow(centers)
        normals = np.ones_like(spots)
        normals[:, :2] = (spots[:, 2:] - floor.height(spots[:, None] + np.eye(2, 3) / 10)) * 10
        normals /= (normals @ SUN)[:, None]
        squash = np.eye(3) - 0.999 * SUN[:, None] * normals[:, None]  # a singular one is not lit
        self._data.geom_xmat = (squash @ self._data.geom_xmat.reshape(-1, 3, 3)).reshape(-1, 9)
        # Lift shadows off the floor, but keep them under a geom that lies flat on it.
        spots[:, 2] += np.minimum(0.001 * view.distance, (centers - spots)[:, 2] / 3)
        self._data.geom_xpos = spots
        self._add_bodies(self._silhouette)

    def _slide_planes(self, view: View) -> None:
        """Keep each plane, which is infinite to the physics, under the view. It moves by tiles."""
        for geom in self._scene.geoms[: self._scene.ngeom]:
            if geom.type == mujoco.mjtGeom.mjGEOM_PLANE and geom.texid >= 0 and all(geom.size[:2]):
                tile = 2 / geom.texrepeat * (1 if geom.texuniform else geom.size[:2])
                axes = geom.mat[:, :2]
                geom.pos += axes @ (tile * np.round((view.lookat - geom.pos) @ axes / tile))

    def _add_sky(self, view: View) -> None:
        """Add a backdrop deep enough in the fog to take its color. It hides the floor's edge."""
        depth = FOG[1] * self._model.stat.extent
        backdrop = self._scene.geoms[self._scene.ngeom]
        size, middle = np.array([9 * depth, 9 * depth, 1e-3]), view.eye + depth * view.axes[2]
        rotation = (view.axes.T * (1, 1, -1)).ravel()
        mujoco.mjv_initGeom(backdrop, mujoco.mjtGeom.mjGEOM_BOX, size, middle, rotation, np.ones(4))
        self._scene.ngeom += 1

    def _set_lights(self) -> None:
        self._scene.nlight = 2
        headlight, sun = self._scene.lights[:2]
        sun.type, sun.dir = mujoco.mjtLightType.mjLIGHT_DIRECTIONAL, -SUN
        sun.ambient, sun.diffuse, sun.specular = [0] * 3, [0.4] * 3, [0] * 3
        headlight.ambient, headlight.diffuse, headlight.specular = [0.5] * 3, [0.25] * 3, [0] * 3


class SceneRenderer:
    """Draws a task's own scenes. It must run in a worker too."""

    def __init__(self, backend: str, model: mujoco.MjModel) -> None:
        self._driver = _load_driver(backend)
        self._model = model
        self._context: mujoco.MjrContext | None = None

    def draw(self, scene: PortableScene, new_model: mujoco.MjModel | None) -> Array:
        """Return uint8 [H, W, 3]."""
        model = self._model = new_model or self._model
        buffer = model.vis.global_
        is_larger = scene.width > buffer.offwidth or scene.height > buffer.offheight
        if new_model or is_larger or not self._context:
            if self._context:
                self._context.free()
            buffer.offwidth = max(buffer.offwidth, scene.width)
            buffer.offheight = max(buffer.offheight, scene.height)
            self._context = _upload(model)
        filled = mujoco.MjvScene(model, len(scene.geoms) + 1)
        scene.fill(filled)
        return _render(mujoco.MjrRect(0, 0, scene.width, scene.height), filled, self._context)


def _load_driver(backend: str) -> object:
    """Return the OpenGL context, which lasts as long as it is held."""
    with Path(os.devnull).open("w") as devnull:  # drivers complain from C, even as they exit
        os.dup2(devnull.fileno(), 1)
        os.dup2(devnull.fileno(), 2)
    mujoco.set_mju_user_warning(print)  # or MuJoCo leaves a log file in the user's folder
    with _blaming_driver():
        os.environ["MUJOCO_GL"] = backend  # the module reads it as it loads
        loader = importlib.import_module("mujoco.rendering.classic.gl_context")
        driver = importlib.reload(loader).GLContext(64, 64)  # images go to MuJoCo's own buffer
        driver.make_current()
    return driver


def _upload(model: mujoco.MjModel) -> mujoco.MjrContext:
    with _blaming_driver():
        context = mujoco.MjrContext(model, mujoco.mjtFontScale.mjFONTSCALE_50)
        mujoco.mjr_setBuffer(mujoco.mjtFramebuffer.mjFB_OFFSCREEN, context)
    return context


@contextmanager
def _blaming_driver() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each backend fails with a type of its own
        raise UserError(f"MUJOCO_GL={os.environ['MUJOCO_GL']} does not work: {error}") from None


def _render(viewport: mujoco.MjrRect, scene: mujoco.MjvScene, context: mujoco.MjrContext) -> Array:
    image = np.empty((viewport.height, viewport.width, 3), np.uint8)
    mujoco.mjr_render(viewport, scene, context)
    mujoco.mjr_readPixels(image, None, viewport, context)
    return image[::-1].copy()


def _restyle(model: mujoco.MjModel, width: int, height: int) -> None:
    """Give every model the same daylight, and no more triangles than a small image shows."""
    visual = model.vis
    visual.global_.offwidth, visual.global_.offheight = width, height
    visual.quality.offsamples, visual.quality.shadowsize = 4, 0
    visual.quality.numslices, visual.quality.numstacks, visual.quality.numquads = 10, 4, 1
    visual.map.znear, visual.map.zfar = 0.05, FOG[1] + 0.1
    visual.map.fogstart, visual.map.fogend = FOG
    visual.rgba.fog = (*SKY, 1)
    visual.headlight.active = True
    planes = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    model.geom_size[planes, 2] = 10  # metres between the vertices of a plane's mesh
