"""A clip at every physics step of one model, with what the reward compares against."""

from collections.abc import Sequence

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError
from .clips import Clip
from .joints import Joints

_SMOOTHING = 1 / 15  # seconds that a velocity is the mean over. Captured poses are noisy.


class Reference:
    """Each array has a row for every physics step of one cycle."""

    def __init__(self, clip: Clip, model: mujoco.MjModel, root: int, ends: Sequence[int]) -> None:
        if clip.qpos.shape[1] != model.nq:
            raise UserError(
                f"The motion {clip.path} has {clip.qpos.shape[1]} positions in a frame, and the "
                f"model has {model.nq}. Name the clip's own model with env_kwargs.robot."
            )
        joints, frames = Joints(model), clip.qpos.copy()
        lengths = np.linalg.norm(frames[:, joints.quaternions], axis=2, keepdims=True)
        if (wrong := np.argwhere(np.abs(lengths - 1) > 0.5)).size:
            frame, column = wrong[0, 0], joints.quaternions[wrong[0, 1], 0]
            raise UserError(
                f"In frame {frame} of {clip.path}, the quaternion at qpos[{column}] is not of unit "
                "length. Keep the order of the model's qpos."
            )
        frames[:, joints.quaternions] /= lengths
        speeds = joints.difference(frames[:-1], frames[1:]) / np.diff(clip.times)[:, None]

        step, duration = model.opt.timestep, clip.times[-1]
        self.loops, self.length = clip.loops, max(round(duration / step), 1)
        times = np.linspace(0, duration, self.length + 1)
        segments = np.searchsorted(clip.times[1:-1], times, "right")
        self.qpos = frames[segments]
        for qpos, segment, time in zip(self.qpos, segments, times, strict=True):
            mujoco.mj_integratePos(model, qpos, speeds[segment], time - clip.times[segment])
        half = max(round(_SMOOTHING / step / 2), 1)
        window = np.arange(self.length + 1)[:, None] + np.arange(-half, half)
        window = window % self.length if clip.loops else window.clip(0, self.length - 1)
        self.qvel = np.zeros((len(window), model.nv))
        for column in window.T:
            self.qvel += speeds[segments[column]]
        self.qvel /= 2 * half

        data, rows = mujoco.MjData(model), self.length + 1
        self.root, self.center = np.zeros((2, rows, 3))
        self.ends = np.zeros((rows, len(ends), 3))
        self.depth = np.zeros(rows)  # of the deepest part in the ground
        self.lowest = np.full(model.ngeom, np.inf)  # that each geom's centre ever comes
        for row, qpos in enumerate(self.qpos):
            data.qpos = qpos
            mujoco.mj_fwdPosition(model, data)
            self.root[row], self.center[row] = data.xpos[root], data.subtree_com[root]
            self.ends[row], self.depth[row] = data.xpos[[*ends]], _depth(model, data)
            self.lowest = np.minimum(self.lowest, data.geom_xpos[:, 2])


def _depth(model: mujoco.MjModel, data: mujoco.MjData) -> float:
    on_ground = (model.body_weldid[model.geom_bodyid[data.contact.geom]] == 0).any(1)
    distances: Array = data.contact.dist[on_ground]
    return -float(distances.min(initial=0.0))
