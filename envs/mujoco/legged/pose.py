"""The pose that a robot stands in."""

from collections.abc import Mapping
from functools import partial

import mujoco
import numpy as np
from mujoco import minimize

from ... import arguments
from ...batch import Array
from .tree import legs, lookup

_REST_KEYFRAMES = ("home", "stand", "standing", "rest", "default")
_STRAIGHT = 0.06  # if no joint lifts a foot by this much for a radian, in heights of the base
_CROUCH = 0.04  # in heights of the base


def find_rest_pose(
    model: mujoco.MjModel, keyframe: str | None, angles: Mapping[str, float]
) -> tuple[Array, str]:
    """Return its qpos, and where it is from. A joint outside its range goes to the middle."""
    keys = {model.key(key).name: key for key in range(model.nkey) if model.key(key).name}
    usual = [name for wanted in _REST_KEYFRAMES for name in keys if name.lower() == wanted]
    qpos, source = model.qpos0.copy(), "the model's own"
    if keyframe is not None or keys:
        name = [*usual, *keys][0] if keyframe is None else keyframe
        key = lookup("keyframe", name, keys)
        qpos, source = model.key_qpos[key].copy(), f"keyframe '{name}'"
    scalar = np.flatnonzero(model.jnt_type >= int(mujoco.mjtJoint.mjJNT_SLIDE))
    for joint in scalar[model.jnt_limited[scalar].astype(bool)]:
        low, high = model.jnt_range[joint]
        if not low - 0.1 <= qpos[address := model.jnt_qposadr[joint]] <= high + 0.1:
            qpos[address] = (low + high) / 2
    addresses = {model.joint(joint).name: int(model.jnt_qposadr[joint]) for joint in scalar}
    for name, angle in angles.items():
        if not (arguments.is_number(angle) and abs(angle) < 100):
            arguments.refuse(f"{name} in rest_pose", "an angle in radians", angle)
        qpos[lookup("rest_pose", name, addresses)] = angle
    return qpos, source + (", with rest_pose" if angles else "")


def bend_knees(
    model: mujoco.MjModel, qpos: Array, soles: Mapping[int, Array], height: float
) -> Array | None:
    """Return a pose whose feet are a little nearer the base, or None if there is no need or way.

    A straight leg is a singular pose: no small change of an angle lifts its foot. `soles` has each
    foot's body, with a point in its frame.
    """
    data, feet, jacobian = mujoco.MjData(model), [*soles], np.zeros((3, model.nv))
    is_hinge = model.jnt_type == int(mujoco.mjtJoint.mjJNT_HINGE)
    joints = np.flatnonzero(is_hinge & np.isin(model.jnt_bodyid, legs(model, feet)))
    addresses, data.qpos = model.jnt_qposadr[joints], qpos

    def place(angles: Array) -> tuple[Array, Array]:
        data.qpos[addresses] = angles
        mujoco.mj_kinematics(model, data)
        axes = data.xmat[feet].reshape(-1, 3, 3)
        return data.xpos[feet] + np.einsum("fij,fj->fi", axes, [*soles.values()]), axes

    straight = qpos[addresses]
    points, axes = place(straight)
    mujoco.mj_comPos(model, data)
    mujoco.mj_jac(model, data, jacobian, None, points[0], feet[0])
    if not joints.size or np.abs(jacobian[2, model.jnt_dofadr[joints]]).max() > _STRAIGHT * height:
        return None

    def errors(angles: Array, flatness: float) -> Array:
        new_points, new_axes = place(angles)
        shifts, turns = (new_points - points) / height - (0, 0, _CROUCH), new_axes - axes
        return np.hstack([shifts.ravel(), flatness * turns.ravel(), 3e-3 * (angles - straight)])

    limited = model.jnt_limited[joints].astype(bool)
    low, high = np.where(limited, model.jnt_range[joints].T, straight + np.array([[-1], [1]]))
    start = (0.8 * straight + 0.1 * (low + high)).clip(low, high)  # the way that knees bend
    for flatness in (0.1, 0.0):  # a leg with no ankle cannot keep its foot level
        residuals = partial(np.apply_along_axis, partial(errors, flatness=flatness), 0)
        angles, _ = minimize.least_squares(start, residuals, (low, high), verbose=0)
        if np.abs(errors(angles, flatness)[: 3 * len(feet)]).max() < _CROUCH / 4:
            return np.array(data.qpos)
    return None
