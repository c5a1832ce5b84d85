"""Rendering MuJoCo scenes, with OpenGL if any backend works and in software if not."""

import functools
import os
import zlib
from collections.abc import Callable

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError, warn
from ...runtime.system import has_display
from ...runtime.watchdog import Watchdog
from ...runtime.worker import Worker
from .opengl import OpenGLRenderer, SceneRenderer
from .portable import PortableScene
from .raycast import RayCaster
from .scene import View
from .software import SoftwareRenderer

TIMEOUT = 60.0  # seconds for a frame, before the next backend is tried
# The worker loads the driver only after it has silenced its own output.
_NO_DRIVER = {"MUJOCO_GL": "disable", "PYOPENGL_PLATFORM": ""}


class _OpenGLCamera:
    """Renders in a worker process, since a failing driver can abort its process."""

    def __init__(self, renderer: Callable[..., object], *arguments: object) -> None:
        self._renderer, self._arguments = renderer, arguments
        self._backends = backends()
        self._worker: Worker | None = None
        self._watchdog: Watchdog | None = None

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        if self._watchdog:
            self._watchdog.close()
        self._worker = self._watchdog = None

    def _render_opengl(self, *arguments: object) -> Array | None:
        """Return the image of the first backend that works, or None if none does."""
        while self._backends:
            try:
                return self._render_with(self._backends[0], arguments)
            except UserError:
                del self._backends[0]
                if not self._backends:
                    _suggest_opengl()
        return None

    def _render_with(self, backend: str, arguments: tuple[object, ...]) -> Array:
        self._watchdog = self._watchdog or Watchdog("OpenGL", TIMEOUT)
        try:
            with self._watchdog:
                if not self._worker:
                    setup = backend, *self._arguments
                    self._worker = Worker(self._renderer, *setup, environ=_NO_DRIVER)
                    self._worker.receive()
                self._worker.send("draw", *arguments)
                image: Array = self._worker.receive()
        except BaseException:  # Ctrl-C too, or the unread reply would pass for the next frame
            self.close()
            raise
        return image


class Camera(_OpenGLCamera):
    """Renders many copies of a model, in troupe's style. Nothing starts until the first frame."""

    def __init__(self, model: mujoco.MjModel, width: int = 640, height: int = 360) -> None:
        super().__init__(OpenGLRenderer, model, width, height)
        self._model, self._size = model, (width, height)
        self._software: SoftwareRenderer | None = None

    def render(self, qpos: Array, view: View) -> Array:
        """Draw the world with the moving bodies at each qpos [N, nq], as uint8 [H, W, 3]."""
        if np.ndim(qpos) != 2 or np.shape(qpos)[1] != self._model.nq:
            raise ValueError(f"qpos has shape {np.shape(qpos)}, not [N, {self._model.nq}].")
        if (image := self._render_opengl(qpos, view)) is not None:
            return image
        self._software = self._software or SoftwareRenderer(self._model, *self._size)
        return self._software.draw(qpos, view)


class SceneCamera(_OpenGLCamera):
    """Renders the scenes that a task composes, and changes nothing in them."""

    def __init__(self) -> None:
        super().__init__(SceneRenderer)
        self._assets: tuple[object, ...] = ()
        self._software: RayCaster | None = None

    def render(self, model: mujoco.MjModel, scene: PortableScene) -> Array:
        """Return uint8 [H, W, 3]."""
        # A reset may compile a new model, or give this one new terrain or textures.
        planes = model.geom_size[model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)]
        arrays = model.hfield_data, model.tex_data, model.mesh_vert, planes
        assets = model, *map(zlib.crc32, arrays)
        changed, self._assets = assets != self._assets, assets
        if changed:
            self._arguments, self._software = (model,), None
        new_model = model if changed and self._worker else None
        if (image := self._render_opengl(scene, new_model)) is not None:
            return image
        self._software = self._software or RayCaster(model)
        return self._software.draw(scene)


def backends() -> list[str]:
    """List the values of MUJOCO_GL to try, best first. "enable" is the system's default."""
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    if chosen in ("disable", "disabled", "off", "false", "0"):
        return []
    order = [chosen, "enable" if has_display() else "", "egl", "osmesa"]
    return [backend for backend in dict.fromkeys(order) if backend]


@functools.cache  # once, however many videos a run makes
def _suggest_opengl() -> None:
    warn(
        "No OpenGL works here, so MuJoCo scenes are drawn in software. "
        "For better rendering, run: apt install libosmesa6"
    )
