"""Moving a task's free camera, where the task would otherwise leave the image."""

import mujoco
import numpy as np

from ...batch import Array

_MARGIN = 1.3
_HIDDEN_GROUP = 3  # MuJoCo draws no group from this one on


class Framing:
    """Adjusts a copy of the task's camera in each frame. It never changes the camera's angles."""

    def __init__(self) -> None:
        self._start: Array | None = None  # where the followed body was in the first frame
        self._lookat: Array | None = None
        self._distance = 0.0

    def follow(self, model: mujoco.MjModel, data: mujoco.MjData, camera: mujoco.MjvCamera) -> None:
        """Move along the ground with `trackbodyid`, or else with a tracking camera's body."""
        tracked = camera.trackbodyid, *model.cam_bodyid[tracking_cameras(model)]
        if bodies := [body for body in tracked if 0 < body < model.nbody]:
            position = data.subtree_com[bodies[0], :2]
            self._start = position.copy() if self._start is None else self._start
            camera.lookat[:2] += position - self._start

    def fit(self, model: mujoco.MjModel, data: mujoco.MjData, camera: mujoco.MjvCamera) -> None:
        """Keep all bodies and sites in the image. The camera moves only when it has to."""
        geoms = (model.geom_bodyid > 0) & (model.geom_group < _HIDDEN_GROUP)
        sites = model.site_group < _HIDDEN_GROUP
        centers = np.concatenate([data.geom_xpos[geoms], data.site_xpos[sites]])
        radii = np.concatenate([model.geom_rbound[geoms], model.site_size[sites].max(1)])
        if not (radii.size and np.isfinite(centers).all()):
            return
        middle = (centers.min(0) + centers.max(0)) / 2
        reach = (np.linalg.norm(centers - middle, axis=1) + radii).max()
        sine = np.sin(np.radians(model.vis.global_.fovy) / 2)
        self._distance = max(self._distance, camera.distance, _MARGIN * reach / sine)
        offset = (camera.lookat if self._lookat is None else self._lookat) - middle
        room = self._distance * sine - reach
        self._lookat = middle + offset * room / max(np.linalg.norm(offset), room)
        camera.lookat, camera.distance = self._lookat, self._distance


def tracking_cameras(model: mujoco.MjModel) -> list[int]:
    """List the cameras that track a center of mass. One that tracks a hand shows too little."""
    is_tracking = model.cam_mode == int(mujoco.mjtCamLight.mjCAMLIGHT_TRACKCOM)
    return [*map(int, np.flatnonzero(is_tracking))]
