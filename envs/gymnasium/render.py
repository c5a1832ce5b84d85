"""Pictures of one Gymnasium copy."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..batch import Array
from ..errors import UserError
from .failures import explain

if TYPE_CHECKING:
    from ..mujoco.render.camera import Camera


class Renderer:
    """Draws one environment. It does nothing until the first picture."""

    def __init__(self, name: str, env: Any) -> None:
        self._name = name
        self._env = env
        self._camera: Camera | None = None
        self._distance = 0.0
        self.fps = float((getattr(env, "metadata", None) or {}).get("render_fps") or 30)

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
                f'{self._name} draws no pictures. To draw, it must take render_mode="rgb_array" '
                "and return a uint8 [height, width, 3] array from render()."
            )
        return picture[..., :3].copy()

    def close(self) -> None:
        if self._camera:
            self._camera.close()
            self._camera = None

    def _photograph(self, core: Any) -> Array:
        """Gymnasium's MuJoCo renderer can abort the process where OpenGL is missing. Ours can't."""
        from ..mujoco.render.camera import Camera, View

        moving = core.model.geom_bodyid > 0
        places = core.data.geom_xpos[moving]
        centre = places.mean(0)
        if not self._camera:
            self._camera = Camera(core.model)
            reach = np.linalg.norm(places - centre, axis=1) + core.model.geom_rbound[moving]
            self._distance = 4.0 * float(reach.max())
        view = View(tuple(centre.tolist()), self._distance, azimuth=90.0, elevation=-30.0)
        return self._camera.shoot(core.data.qpos[None].copy(), view)
