"""DeepMimic's humanoid in MuJoCo: 45 kg, 13 links, 34 degrees of freedom. It faces +x.

The sizes, masses, gains and torque limits are those of humanoid3d in github.com/xbpeng/DeepMimic.
"""

from dataclasses import dataclass, replace

import mujoco
import numpy as np

from ..legged.scene import add_floor

Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Link:
    name: str
    parent: str
    at: Vector  # its joint, in the parent's frame
    mass: float
    center: Vector
    size: tuple[float, ...]  # MuJoCo's, of a sphere, a capsule or a box
    kp: float = 0  # without one it is welded. kd is a tenth of it.
    torque: float = 0
    hinge: tuple[float, float] | None = None  # the range of a joint that is not a ball


# fmt: off
_TRUNK = (
    Link("root", "world", (0, 0, 0.9), 6, (0, 0, 0.07), (0.09,)),
    Link("chest", "root", (0, 0, 0.236151), 14, (0, 0, 0.12), (0.11,), 1000, 200),
    Link("neck", "chest", (0, 0, 0.223894), 2, (0, 0, 0.175), (0.1025,), 100, 50),
)
_RIGHT = (
    Link("right_hip", "root", (0, -0.084887, 0), 4.5, (0, 0, -0.21), (0.055, 0.15), 500, 200),
    Link("right_knee", "right_hip", (0, 0, -0.421546), 3, (0, 0, -0.2), (0.05, 0.155), 500, 150,
         hinge=(-np.pi, 0)),
    Link("right_ankle", "right_knee", (0, 0, -0.40987), 1, (0.045, 0, -0.0225),
         (0.0885, 0.045, 0.0275), 400, 90),
    Link("right_shoulder", "chest", (-0.02405, -0.18311, 0.2435), 1.5, (0, 0, -0.14),
         (0.045, 0.09), 400, 100),
    Link("right_elbow", "right_shoulder", (0, 0, -0.274788), 1, (0, 0, -0.12), (0.04, 0.0675), 300,
         60, hinge=(0, np.pi)),
    Link("right_wrist", "right_elbow", (0, 0, -0.258947), 0.5, (0, 0, 0), (0.04,)),
)
# fmt: on


def _mirror(right: Link) -> Link:
    x, y, z = right.at
    name, parent = (own.replace("right", "left") for own in (right.name, right.parent))
    return replace(right, name=name, parent=parent, at=(x, -y, z))


LINKS = (*_TRUNK, *_RIGHT, *map(_mirror, _RIGHT))  # in the order of DeepMimic's clips
END_EFFECTORS = ("right_ankle", "right_wrist", "left_ankle", "left_wrist")


def depth_first(parent: str = "world") -> list[Link]:
    """List the links in the order of MuJoCo's bodies, and so of qpos."""
    children = [link for link in LINKS if link.parent == parent]
    return [link for child in children for link in (child, *depth_first(child.name))]


def humanoid() -> mujoco.MjSpec:
    spec, shapes = mujoco.MjSpec(), mujoco.mjtGeom
    spec.compiler.degree = False
    spec.option.disableflags, spec.option.tolerance = mujoco.mjtDisableBit.mjDSBL_ISLAND, 1e-4
    spec.default.geom.solref = 0.01, 1  # in softer contacts, feet sink and skate
    add_floor(spec)
    spec.add_material(name="costume", specular=0.1)
    for link in LINKS:
        body = spec.body(link.parent).add_body(name=link.name, pos=link.at)
        shape = (shapes.mjGEOM_SPHERE, shapes.mjGEOM_CAPSULE, shapes.mjGEOM_BOX)[len(link.size) - 1]
        # Links touch the ground and pass through each other.
        geom = body.add_geom(type=shape, pos=link.center, mass=link.mass, conaffinity=0)
        geom.size[: len(link.size)], geom.material = link.size, "costume"
        if link.parent == "world":
            body.add_freejoint(name=link.name)
        elif link.kp:
            _add_joint(spec, body, link)
    return spec


def _add_joint(spec: mujoco.MjSpec, body: mujoco.MjsBody, link: Link) -> None:
    joint = body.add_joint(name=link.name, armature=0.01)
    servo = spec.add_actuator(name=link.name, target=link.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    if link.hinge:
        joint.axis, joint.range = (0, -1, 0), link.hinge
        servo.set_to_position(kp=link.kp, kv=link.kp / 10)
        servo.forcerange = -link.torque, link.torque
    else:
        joint.type = mujoco.mjtJoint.mjJNT_BALL
        servo.set_to_orientation(kp=link.kp, kv=link.kp / 10)
        servo.forcerange = 0, link.torque
