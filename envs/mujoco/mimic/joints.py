"""A model's joints as one vector of degrees of freedom, and PD control of them."""

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError
from ..legged.servos import DAMPING_TIME, FULL_TORQUE_AT
from . import rotations

_FREE, _BALL = int(mujoco.mjtJoint.mjJNT_FREE), int(mujoco.mjtJoint.mjJNT_BALL)


class Joints:
    def __init__(self, model: mujoco.MjModel) -> None:
        kinds, addresses = model.jnt_type, np.array([model.jnt_qposadr, model.jnt_dofadr])
        starts = (addresses + 3 * (kinds == _FREE))[:, (kinds == _FREE) | (kinds == _BALL), None]
        self.quaternions, self._spins = starts[0] + np.arange(4), starts[1] + np.arange(3)
        self._numbers = np.setdiff1d(np.arange(model.nq), self.quaternions)
        self._speeds = np.setdiff1d(np.arange(model.nv), self._spins)
        self._size = model.nv

    def difference(self, start: Array, end: Array) -> Array:
        """MuJoCo's mj_differentiatePos over rows of qpos, for a time of 1. Returns [rows, nv]."""
        result = np.empty((len(end), self._size))
        result[:, self._speeds] = (end - start)[:, self._numbers]
        turns = start[:, self.quaternions], end[:, self.quaternions]
        result[:, self._spins] = rotations.difference(*turns)
        return result


class StablePD:
    """PD control within torque limits, with the gains and limits of the model's actuators.

    It replaces those, since a MuJoCo actuator loses its damping at its limit, and then diverges at
    a long timestep. Here the joints hold the damping, which MuJoCo integrates implicitly, as in
    stable PD control (Tan, Liu and Turk 2011).
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        kp, kd, limits = np.zeros((3, model.nv))
        for index in range(model.nactuator):
            dofs, gear = _transmission(model, index)
            gain, (_, spring, damper) = (
                model.actuator_gainprm[index, 0],
                model.actuator_biasprm[index, :3],
            )
            control, force = model.actuator_ctrladr[index], np.inf
            if model.actuator_forcelimited[index]:
                force = np.abs(model.actuator_forcerange[index]).max()
            if model.actuator_biastype[index] and spring < 0:
                stiffness, damping = -spring * gear**2, -damper * gear**2
            else:
                reach = np.abs(model.actuator_ctrlrange[control]).max() or 1.0
                force = min(force, abs(gain) * reach)
                stiffness = force * gear / FULL_TORQUE_AT
                damping = DAMPING_TIME * stiffness
            kp[dofs] += stiffness
            kd[dofs] += damping
            limits[dofs] += np.where(gear > 0, force, 0) * gear
        if not (dofs := np.flatnonzero(kp)).size:
            raise UserError("The model has no actuator. Give its joints a <motor> or a <position>.")
        joints = model.dof_jntid[dofs]
        ranges = np.abs(model.jnt_actfrcrange[joints]).max(1)
        self.dofs, self.kp = dofs, kp[dofs]
        self.limits = np.minimum(
            limits[dofs], np.where(model.jnt_actfrclimited[joints], ranges, np.inf)
        )
        self.kd = np.maximum(kd[dofs], model.opt.timestep * self.kp)  # or the spring would diverge
        self._same_joint = (joints == joints[:, None]) / self.limits[:, None] ** 2
        model.dof_damping[dofs] += self.kd
        model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)

    def forces(self, errors: Array, wanted_speeds: Array, speeds: Array) -> Array:
        """Return what to apply to `dofs`, besides their damping. All are [copies, dofs]."""
        torques = self.kp * errors + self.kd * (wanted_speeds - speeds)
        excess = np.sqrt(np.maximum(np.square(torques) @ self._same_joint, 1))
        return np.asarray(torques / excess + self.kd * speeds)


def _transmission(model: mujoco.MjModel, index: int) -> tuple[Array, Array]:
    """Return the degrees of freedom that an actuator drives, and its gear on each."""
    joint, actuator = model.actuator_trnid[index, 0], model.actuator(index).name or index
    is_orientation = model.actuator_outnum[index] == 3 and model.actuator_trnid[index, 1] < 0
    if not (model.actuator_trntype[index] == 0 or is_orientation) or model.jnt_type[joint] == _FREE:
        raise UserError(
            f"mimic drives joints, and the actuator '{actuator}' drives none. Remove it."
        )
    count = 3 if model.jnt_type[joint] == _BALL else 1
    gear = (
        np.ones(3) if is_orientation else model.actuator_gear[model.actuator_outadr[index], :count]
    )
    return model.jnt_dofadr[joint] + np.arange(count), np.abs(gear)
