"""Rendering one Gymnasium copy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import numpy as np

from ..batch import Array
from ..errors import UserError
from .factory import render_modes
from .failures import explain

if TYPE_CHECKING:
    from ..mujoco.render.camera import Camera


class Renderer:
    """Renders one environment. It does nothing until the first frame."""

    def __init__(self, name: str, env: Any) -> None:
        self._name, self._env = name, env
        self._camera: Camera | None = None
        self._distance = 0.0
        self.fps = float((getattr(env, "metadata", None) or {}).get("render_fps") or 30)

    def render(self) -> Array:
        unwrapped = getattr(self._env, "unwrapped", self._env)
        if hasattr(unwrapped, "mujoco_renderer"):
            return self._render_mujoco(unwrapped)
        try:
            with _image_mode(unwrapped):
                frame = self._env.render() if hasattr(unwrapped, "render") else None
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
        if self._camera:
            self._camera.close()

    def _render_mujoco(self, unwrapped: Any) -> Array:
        """Gymnasium's MuJoCo renderer can abort the process where OpenGL is missing. Ours can't."""
        from ..mujoco.render.camera import Camera
        from ..mujoco.render.scene import View

        moving = unwrapped.model.geom_bodyid > 0
        positions = unwrapped.data.geom_xpos[moving]
        center = positions.mean(0)
        if not self._camera:
            self._camera = Camera(unwrapped.model)
            reach = np.linalg.norm(positions - center, axis=1) + unwrapped.model.geom_rbound[moving]
            self._distance = 4.0 * float(reach.max())
        view = View(tuple(center.tolist()), self._distance, azimuth=90.0, elevation=-30.0)
        return self._camera.render(unwrapped.data.qpos[None].copy(), view)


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
