"""Pictures of one Gymnasium copy."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..batch import Array
from ..errors import UserError
from .failures import explain

if TYPE_CHECKING:
    from ..mujoco.camera import Camera


class Painter:
    """Does nothing until it is asked to paint."""

    def __init__(self, name: str, env: Any) -> None:
        self._name = name
        self._env = env
        self._camera: Camera | None = None
        self.fps = float(getattr(env, "metadata", {}).get("render_fps") or 30)

    def paint(self) -> Array:
        core = getattr(self._env, "unwrapped", self._env)
        if hasattr(core, "mujoco_renderer"):
            return self._photograph(core)
        try:
            frame = self._env.render() if hasattr(core, "render") else None
        except NotImplementedError:
            frame = None
        except Exception as error:
            raise explain(self._name, "in render()", error) from error
        picture = np.asarray(frame)
        if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] not in (3, 4):
            raise UserError(
                f"{self._name} draws no pictures. For that, its render() must return a uint8 "
                '[height, width, 3] array, as with render_mode="rgb_array".'
            )
        return picture[..., :3].copy()

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None

    def _photograph(self, core: Any) -> Array:
        """Gymnasium's MuJoCo renderer can abort the process where OpenGL is missing. Ours can't."""
        from ..mujoco.camera import Camera, View

        self._camera = self._camera or Camera(core.model)
        # Follow the moving bodies, from far enough to see the whole model.
        x, y, z = core.data.xpos[1:].mean(0).tolist()
        distance = 1.5 * float(core.model.stat.extent)
        view = View(lookat=(x, y, z), distance=distance, azimuth=90.0, elevation=-30.0)
        return self._camera.shoot(core.data.qpos[None].copy(), view)
