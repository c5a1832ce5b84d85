"""Rendering one Gymnasium copy."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..batch import Array
from ..errors import UserError
from .factory import render_modes
from .failures import explain

if TYPE_CHECKING:
    from ..mujoco.render.redirect import Redirection

_MUJOCO_RENDERERS = {"gymnasium.envs.mujoco.mujoco_rendering", "dm_control.mujoco.engine"}
_DM_CONTROL = "DmControlCompatibilityV0"


class Renderer:
    """Renders one environment. It does nothing until the first frame."""

    def __init__(self, name: str, env: Any) -> None:
        self._name, self._env = name, env
        self._redirection: Redirection | None = None
        self.fps = _fps(env)

    def render(self) -> Array:
        unwrapped = getattr(self._env, "unwrapped", self._env)
        try:
            with _image_mode(unwrapped):
                frame = self._draw() if hasattr(unwrapped, "render") else None
        except NotImplementedError:
            frame = None
        except Exception as error:
            raise explain(self._name, "in render()", error) from error
        image = np.asarray(frame)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] not in (3, 4):
            raise UserError(
                f'{self._name} renders no images. To render, it must take render_mode="rgb_array" '
                "and return a uint8 [height, width, 3] array from render()."
            )
        return image[..., :3].copy()

    def close(self) -> None:
        if self._redirection:
            self._redirection.close()

    def _draw(self) -> Any:
        """Run the environment's `render()`. If it draws with MuJoCo, troupe's camera does that."""
        if not self._redirection and sys.modules.keys() & _MUJOCO_RENDERERS:
            from ..mujoco.render.redirect import Redirection

            self._redirection = Redirection()
        if not self._redirection:
            return self._env.render()
        with self._redirection.active():
            frame = self._env.render()
        # In another render mode, it may return nothing or a list.
        image = self._redirection.image
        return frame if image is None or isinstance(frame, np.ndarray) else image


def _fps(env: Any) -> float:
    """Return the steps per second, from the metadata or else from MuJoCo's time step."""
    unwrapped = getattr(env, "unwrapped", env)
    declared = (getattr(env, "metadata", None) or {}).get("render_fps")
    # shimmy's `render_fps` holds the milliseconds of a step.
    is_dm_control = any(kind.__name__ == _DM_CONTROL for kind in type(unwrapped).__mro__)
    if is_dm_control or (not declared and hasattr(unwrapped, "mujoco_renderer")):
        return 1 / float(getattr(unwrapped, "dt", 1 / 30))
    return float(declared or 30)


@contextmanager
def _image_mode(env: Any) -> Iterator[None]:
    """Let an environment that was made with no `render_mode` draw one image, if it declares any."""
    has_no_mode = getattr(env, "__dict__", {}).get("render_mode", "") is None
    if not (has_no_mode and "rgb_array" in render_modes(env)):
        yield
        return
    env.render_mode = "rgb_array"
    try:
        yield
    finally:
        env.render_mode = None
