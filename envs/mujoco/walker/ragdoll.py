"""The Walker's body: 16 parts, 26 motors, 62 kg. It faces +x, with +y to its left."""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

Vector = tuple[float, float, float]
ROLL, PITCH, YAW = (1, 0, 0), (0, 1, 0), (0, 0, 1)
SWING = (0, -1, 0)  # moves a hanging limb forward
HIP_HEIGHT = 0.94


@dataclass(frozen=True)
class Hinge:
    """An action from -1 to 1 sets a target of `rest` -+ `scale` degrees, within `limits`."""

    axis: Vector
    rest: float
    scale: float
    limits: tuple[float, float]


@dataclass(frozen=True)
class Part:
    name: str
    parent: str
    at: Vector  # the joint, in the parent's frame
    mass: float
    size: tuple[float, ...]  # radius of a capsule or sphere, or half-sizes of a box
    ends: tuple[Vector, ...]  # both ends of a capsule, else the centre
    motor: Vector = (0, 0, 0)  # gain, damping, maximum torque
    hinges: tuple[Hinge, ...] = ()


def _across(half: float, z: float) -> tuple[Vector, Vector]:
    return (0, -half, z), (0, half, z)


def _down(length: float) -> tuple[Vector, Vector]:
    return (0, 0, -0.03), (0, 0, -length)


def _mirror(left: Part) -> Part:
    """Mirror a left part to the right, so that equal actions give a symmetric pose."""
    x, y, z = left.at
    return replace(
        left,
        name=left.name.replace("left", "right"),
        parent=left.parent.replace("left", "right"),
        at=(x, -y, z),
        hinges=tuple(replace(h, axis=(-h.axis[0], h.axis[1], -h.axis[2])) for h in left.hinges),
    )


_BACK = tuple(Hinge(axis, 0, 7.5, (-20, 20)) for axis in (ROLL, PITCH, YAW))
_NECK = tuple(Hinge(axis, 0, 10, (-30, 30)) for axis in (PITCH, YAW))
_HIP = (Hinge(SWING, 10, 50, (-45, 90)), Hinge(ROLL, 0, 20, (-25, 40)))
_KNEE = (Hinge(PITCH, 20, 55, (0, 130)),)
_ANKLE = (Hinge(SWING, 10, 30, (-45, 45)), *(Hinge(a, 0, 15, (-25, 25)) for a in (ROLL, YAW)))
_SHOULDER = (Hinge(SWING, 0, 22, (-60, 60)), Hinge(ROLL, 10, 12, (-5, 60)))
_ELBOW = (Hinge(SWING, 30, 15, (0, 120)),)

# fmt: off
_TRUNK = (
    Part("hips", "world", (0, 0, HIP_HEIGHT), 9, (0.095,), _across(0.06, 0)),
    Part("spine", "hips", (0, 0, 0.08), 7, (0.09,), _across(0.045, 0.07), (400, 30, 200), _BACK),
    Part("chest", "spine", (0, 0, 0.15), 14, (0.125,), _across(0.055, 0.14), (400, 30, 200), _BACK),
    Part("head", "chest", (0, 0, 0.29), 4.4, (0.105,), ((0.01, 0, 0.1),), (40, 3, 30), _NECK),
)
_LEFT = (
    Part("left thigh", "hips", (0, 0.09, -0.05), 6.5, (0.068,), _down(0.38), (300, 22, 200), _HIP),
    Part("left shin", "left thigh", (0, 0, -0.41), 3, (0.05,), _down(0.35), (300, 15, 200), _KNEE),
    Part("left foot", "left shin", (0, 0, -0.4), 1, (0.15, 0.07, 0.03), ((0.05, 0, -0.05),),
         (200, 9, 120), _ANKLE),
    Part("left arm", "chest", (0, 0.21, 0.22), 1.8, (0.044,), _down(0.26), (50, 4.5, 50),
         _SHOULDER),
    Part("left forearm", "left arm", (0, 0, -0.28), 1.1, (0.036,), _down(0.22), (30, 2.2, 30),
         _ELBOW),
    Part("left hand", "left forearm", (0, 0, -0.25), 0.4, (0.045,), ((0, 0, -0.03),)),
)
# fmt: on
PARTS = (*_TRUNK, *_LEFT, *map(_mirror, _LEFT))
JOINTED = tuple(part for part in PARTS if part.hinges)


def add_ragdoll(world: mujoco.MjSpec) -> None:
    """Add the body and its motors. Its sensors give ten numbers a part, in the order of PARTS."""
    for part in PARTS:
        body = world.body(part.parent).add_body(name=part.name, pos=part.at)
        _add_shape(body, part)
        if part.parent == "world":
            body.add_freejoint()
        for index, hinge in enumerate(part.hinges):
            name = f"{part.name} {index}"
            gain, damping, torque = part.motor
            # Damping in the motor would be lost at the torque limit, and the steps would diverge.
            body.add_joint(
                name=name, axis=hinge.axis, range=hinge.limits, armature=0.02, damping=damping
            )
            motor = world.add_actuator(
                target=name, trntype=mujoco.mjtTrn.mjTRN_JOINT, forcerange=(-torque, torque)
            )
            motor.set_to_position(kp=gain)
        target = {"objtype": mujoco.mjtObj.mjOBJ_BODY, "objname": part.name}
        touching = 1 << mujoco.mjtConDataField.mjCONDATA_FOUND.value
        world.add_sensor(type=mujoco.mjtSensor.mjSENS_CONTACT, intprm=(touching, 0, 1), **target)
        world.add_sensor(type=mujoco.mjtSensor.mjSENS_FRAMELINVEL, **target)
        world.add_sensor(type=mujoco.mjtSensor.mjSENS_FRAMEANGVEL, **target)
        world.add_sensor(type=mujoco.mjtSensor.mjSENS_FRAMEPOS, **target)


def _add_shape(body: mujoco.MjsBody, part: Part) -> None:
    bare = part.name.endswith(("head", "forearm", "hand"))
    material = "shoe" if part.name.endswith("foot") else "skin" if bare else "costume"
    # Parts touch the ground and pass through each other.
    geom = body.add_geom(mass=part.mass, material=material, contype=1, conaffinity=0)
    geom.size[: len(part.size)] = part.size
    if len(part.ends) == 2:
        geom.type, geom.fromto = mujoco.mjtGeom.mjGEOM_CAPSULE, np.ravel(part.ends)
    else:
        box = len(part.size) == 3
        geom.type = mujoco.mjtGeom.mjGEOM_BOX if box else mujoco.mjtGeom.mjGEOM_SPHERE
        geom.pos = part.ends[0]
