"""Rendering many copies of one model, with OpenGL if any backend works and in software if not."""

import functools
import os

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError, warn
from ...runtime.system import has_display
from ...runtime.watchdog import Watchdog
from ...runtime.worker import Worker
from .opengl import OpenGLRenderer
from .scene import View
from .software import SoftwareRenderer

TIMEOUT = 60.0  # seconds for a frame, before the next backend is tried
# The worker loads the driver only after it has silenced its own output.
_NO_DRIVER = {"MUJOCO_GL": "disable", "PYOPENGL_PLATFORM": ""}


class Camera:
    """Renders a model. Nothing starts until the first frame."""

    def __init__(self, model: mujoco.MjModel, width: int = 640, height: int = 360) -> None:
        self._model, self._size = model, (width, height)
        self._backends = backends()
        self._worker: Worker | None = None
        self._watchdog: Watchdog | None = None
        self._software: SoftwareRenderer | None = None

    def render(self, qpos: Array, view: View) -> Array:
        """Draw the world with the moving bodies at each qpos [N, nq], as uint8 [H, W, 3]."""
        if np.ndim(qpos) != 2 or np.shape(qpos)[1] != self._model.nq:
            raise ValueError(f"qpos has shape {np.shape(qpos)}, not [N, {self._model.nq}].")
        while self._backends:
            try:
                return self._render_opengl(self._backends[0], qpos, view)
            except UserError:
                del self._backends[0]
                if not self._backends:
                    _suggest_opengl()
        self._software = self._software or SoftwareRenderer(self._model, *self._size)
        return self._software.draw(qpos, view)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
        if self._watchdog:
            self._watchdog.close()
        self._worker = self._watchdog = None

    def _render_opengl(self, backend: str, qpos: Array, view: View) -> Array:
        """Render in a worker process, since a failing driver can abort its process."""
        self._watchdog = self._watchdog or Watchdog("OpenGL", TIMEOUT)
        try:
            with self._watchdog:
                if not self._worker:
                    arguments = backend, self._model, *self._size
                    self._worker = Worker(OpenGLRenderer, *arguments, environ=_NO_DRIVER)
                    self._worker.receive()
                self._worker.send("draw", qpos, view)
                image: Array = self._worker.receive()
        except BaseException:  # Ctrl-C too, or the unread reply would pass for the next frame
            self.close()
            raise
        return image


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
