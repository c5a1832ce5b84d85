"""The images of a task: its own view, or else copy 0 with all of its moving parts in sight."""

from collections.abc import Mapping

import mujoco
import numpy as np

from ...batch import Array
from ..render.camera import Camera, SceneCamera
from ..render.framing import Framing
from ..render.portable import PortableScene
from ..render.scene import View
from ..simulation import Simulation
from ..task import MujocoTask
from . import checks

_SIZE = (640, 360)
_SPARE_GEOMS = 1000  # for tendons and the like


class Filming:
    def __init__(self, task: MujocoTask, sim: Simulation) -> None:
        self._task, self._sim, self._framing = task, sim, Framing()
        self._camera, self._scene_camera = Camera(sim.model, *_SIZE), SceneCamera()
        self._model: mujoco.MjModel | None = None  # of copy 0

    def render(self) -> Array:
        if (chosen := self._task.view(self._sim)) is None:
            return self._render_first_copy()
        try:
            poses, camera = np.array(chosen[0], float, ndmin=2), chosen[1]
            view = View(**camera) if isinstance(camera, Mapping) else camera
            is_valid = poses.shape[1:] == (self._sim.model.nq,) and isinstance(view, View)
        except (TypeError, ValueError, LookupError):
            is_valid = False
        if not is_valid:
            wanted = "a dictionary of lookat, distance, azimuth and elevation"
            problem = f"must give poses, [n, {self._sim.model.nq}], and {wanted}."
            raise checks.fault(self._task, "view", None, problem)
        return self._camera.render(poses, view)

    def close(self) -> None:
        self._camera.close()
        self._scene_camera.close()

    def _render_first_copy(self) -> Array:
        """It is drawn with its own model fields and mocap bodies, since those often mark a goal."""
        model = self._model = self._sim.get_model(0, self._model)
        data, camera = self._sim.get_data(0), mujoco.MjvCamera()
        mujoco.mj_fwdPosition(model, data)
        camera.lookat, camera.distance = data.xipos[1:].mean(0), 0.0
        camera.azimuth, camera.elevation = 110.0, -18.0
        self._framing.fit(model, data, camera)
        camera.distance = camera.distance or 1.5 * model.stat.extent
        scene = mujoco.MjvScene(model, model.ngeom + model.nsite + _SPARE_GEOMS)
        everything = mujoco.mjtCatBit.mjCAT_ALL
        mujoco.mjv_updateScene(model, data, mujoco.MjvOption(), None, camera, everything, scene)
        return self._scene_camera.render(model, PortableScene.of(scene, *_SIZE))
