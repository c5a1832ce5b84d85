"""Pictures of many copies of one model: by OpenGL where any works, and sketched otherwise."""

import functools
import logging
import os

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError
from ...runtime.system import has_display
from ...runtime.watchdog import Watchdog
from ...runtime.worker import Worker
from .opengl import OpenGLRenderer
from .scene import View
from .software import SoftwareRenderer

__all__ = ["Camera", "View"]

TIMEOUT = 60.0  # seconds for a picture, before the next way to draw is tried
# The worker loads the driver only once it is ready to keep its complaints quiet.
_LAZY = {"MUJOCO_GL": "disable", "PYOPENGL_PLATFORM": ""}


class Camera:
    """Films a model. Nothing starts until the first picture."""

    def __init__(self, model: mujoco.MjModel, width: int = 640, height: int = 360) -> None:
        self._model = model
        self._size = (width, height)
        self._backends = backends()
        self._worker: Worker | None = None
        self._watchdog: Watchdog | None = None
        self._sketch: SoftwareRenderer | None = None

    def shoot(self, qpos: Array, view: View) -> Array:
        """The world, with a copy of the moving bodies at each qpos [N, nq], as uint8 [H, W, 3]."""
        if np.ndim(qpos) != 2 or np.shape(qpos)[1] != self._model.nq:
            raise ValueError(f"qpos has shape {np.shape(qpos)}, not [N, {self._model.nq}].")
        while self._backends:
            try:
                return self._draw(self._backends[0], qpos, view)
            except UserError:
                del self._backends[0]
                if not self._backends:
                    _suggest_opengl()
        self._sketch = self._sketch or SoftwareRenderer(self._model, *self._size)
        return self._sketch.draw(qpos, view)

    def close(self) -> None:
        if self._worker:
            self._worker.close()
            self._worker = None
        if self._watchdog:
            self._watchdog.close()
            self._watchdog = None

    def _draw(self, backend: str, qpos: Array, view: View) -> Array:
        """A failing driver can abort its process, so OpenGL gets one of its own."""
        self._watchdog = self._watchdog or Watchdog("OpenGL", TIMEOUT)
        try:
            with self._watchdog:
                if not self._worker:
                    self._worker = Worker(
                        OpenGLRenderer, backend, self._model, *self._size, environ=_LAZY
                    )
                    self._worker.receive()
                self._worker.send("draw", qpos, view)
                picture: Array = self._worker.receive()
        except BaseException:  # Ctrl-C too: the unread answer would pass for the next picture
            self.close()
            raise
        return picture


def backends() -> list[str]:
    """The values of MUJOCO_GL to try, best first. "enable" is the system's own default."""
    chosen = os.environ.get("MUJOCO_GL", "").strip().lower()
    if chosen in ("disable", "disabled", "off", "false", "0"):
        return []
    order = [chosen, "enable" if has_display() else "", "egl", "osmesa"]
    return [backend for backend in dict.fromkeys(order) if backend]


@functools.cache  # once, however many videos a run makes
def _suggest_opengl() -> None:
    logging.getLogger("troupe").warning(
        "No OpenGL works here, so MuJoCo scenes are sketched. "
        "For better pictures, run: apt install libosmesa6"
    )
