"""A robot's actuators as position servos, with actions as targets around a rest pose."""

from dataclasses import dataclass

import mujoco
import numpy as np

from ...batch import Array
from ...errors import UserError

FULL_TORQUE_AT = 0.6  # radians of error, in a motor that is made a servo
DAMPING_TIME = 0.03  # its kd over its kp, in seconds


@dataclass(frozen=True)
class Servos:
    """Each array has an entry for every actuator."""

    is_servo: Array  # as it was written, or as it has been made. Any other takes its own control.
    rest: Array  # the action that holds the rest pose
    unit: Array  # the change of action that moves the joint by a radian, or half its range
    lag: Array  # the seconds by which its damping delays a joint
    bodies: Array  # that it moves, or 0 if it drives no single joint
    # For a motor, the control is kp (action - actuator_length) - kd actuator_velocity. Else 0.
    kp: Array
    kd: Array

    def __str__(self) -> str:
        counts = {
            "position servos": (self.is_servo & (self.kp == 0)).sum(),
            "motors under PD control": (self.kp != 0).sum(),
            "other actuators": (~self.is_servo).sum(),
        }
        return ", ".join(f"{count} {kind}" for kind, count in counts.items() if count)


def make_servos(
    model: mujoco.MjModel, qpos: Array, load: float, kp: float | None, kd: float | None
) -> Servos:
    """Turn the model's motors into servos. `load` is a torque for those that have no limit.

    `kp` and `kd` are in the joints' units. By default they are as high as the motors' strength
    suggests, and low enough to be stable when a program applies them at the model's timestep.
    """
    if not model.nu or not model.nu == model.nactuator == model.nout:
        raise UserError(
            "The robot needs actuators that have one control each, such as <motor> or <position>. "
            "For others, write an envs.MujocoTask."
        )
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_fwdPosition(model, data)
    gain, bias, gear = (
        model.actuator_gainprm[:, 0],
        model.actuator_biasprm,
        model.actuator_gear[:, 0],
    )
    joints = np.where(model.actuator_trntype == 0, model.actuator_trnid[:, 0], 0)
    on_joint = (model.actuator_trntype == 0) & (model.jnt_type[joints] >= 2)  # a slide or a hinge
    is_plain = (model.actuator_gaintype == 0) & (gain != 0) & (model.actuator_dyntype != 1)
    is_motor = is_plain & on_joint & (model.actuator_biastype == 0)
    is_servo = is_plain & (model.actuator_biastype == 1) & (bias[:, 1] < 0)
    if (idle := np.flatnonzero(on_joint & (gear == 0))).size:
        name = model.actuator(idle[0]).name or idle[0]
        raise UserError(f"The actuator '{name}' has a gear of 0. Give it one, or remove it.")
    limited = model.actuator_ctrllimited.astype(bool)
    low, high = np.where(limited, model.actuator_ctrlrange.T, [[-1.0], [1.0]])
    rest, unit, gains = (low + high) / 2, (high - low) / 2, np.zeros((2, model.nu))
    for index in np.flatnonzero(is_motor):
        forces = np.sort(gain[index] * model.actuator_ctrlrange[index]) if limited[index] else None
        if model.actuator_forcelimited[index]:
            own = model.actuator_forcerange[index]
            forces = own if forces is None else forces.clip(*own)
        if forces is not None:
            model.actuator_forcerange[index], model.actuator_forcelimited[index] = forces, True
        torque = load if forces is None else np.abs(forces * gear[index]).max()
        step, dof = model.opt.timestep, model.jnt_dofadr[joints[index]]
        inertia = 1 / model.dof_invweight0[dof]
        stiffness = kp or min(torque / FULL_TORQUE_AT, 0.5 * inertia / step**2)
        damping = min(DAMPING_TIME * stiffness, 0.7 * inertia / step) if kd is None else kd
        stiffness, damping = np.array([stiffness, damping]) / gear[index] ** 2
        gains[:, index] = stiffness / gain[index], damping / gain[index]
        gain[index], bias[index, :3] = stiffness, (0, -stiffness, -damping)
        model.actuator_biastype[index], model.actuator_ctrllimited[index] = 1, False
    is_servo |= is_motor
    slope = -bias[is_servo, 1] / gain[is_servo]
    rest[is_servo] = slope * data.actuator_length[is_servo] - bias[is_servo, 0] / gain[is_servo]
    unit[is_servo] = np.where(on_joint[is_servo], np.abs(slope * gear[is_servo]), unit[is_servo])
    damping = (
        on_joint * model.dof_damping[model.jnt_dofadr[joints]] / np.where(on_joint, gear, 1) ** 2
    )
    lag = np.where(is_servo, (damping - bias[:, 2]) / np.where(is_servo, -bias[:, 1], 1), np.inf)
    bodies = np.where(on_joint, model.jnt_bodyid[joints], 0)
    return Servos(is_servo, rest, unit, lag, bodies, *gains)
