"""The default view of a task: copy 0, from an angle, with all of its moving parts in the image."""

import mujoco
import numpy as np

from ...batch import Array
from ..render.framing import Framing
from ..render.scene import View


class Follower:
    def __init__(self, model: mujoco.MjModel) -> None:
        self._model, self._data, self._framing = model, mujoco.MjData(model), Framing()

    def view(self, qpos: Array) -> tuple[Array, View]:
        model, data, camera = self._model, self._data, mujoco.MjvCamera()
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        camera.lookat, camera.distance = data.xipos[1:].mean(0), 0.0
        self._framing.fit(model, data, camera)
        x, y, z = camera.lookat
        distance = camera.distance or 1.5 * model.stat.extent
        return np.array([qpos]), View((x, y, z), distance, azimuth=110.0, elevation=-18.0)
