"""Finding a robot's base, rest pose and feet in its model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from ... import arguments
from ...batch import Array
from ...errors import UserError
from .pose import bend_knees, find_rest_pose
from .scene import can_collide, is_ground
from .tree import ancestors, find_base, lookup

_SOLE = 0.1  # a foot reaches this near the lowest point, as a share of the base's height
_LEVEL, _FAR = "troupe/level", 1e3  # a plane far below, to measure heights from


@dataclass(frozen=True)
class Foot:
    name: str
    body: int
    geoms: tuple[int, ...]
    sole: Array  # [3], in the body's frame
    stance: Array  # [2]: how far it is ahead of the base and to its left, at rest


@dataclass(frozen=True)
class Anatomy:
    """A robot at rest, where it stands on the ground and faces +x."""

    base: int
    name: str  # of the base
    mass: float
    qpos: Array
    pose_source: str
    height: float  # of the base, above the soles
    feet: tuple[Foot, ...]

    @property
    def load(self) -> float:
        """A typical torque in its legs."""
        return 9.81 * self.mass * self.height


def find_anatomy(
    spec: mujoco.MjSpec,
    base: str | None,
    feet: Sequence[str],
    keyframe: str | None,
    rest_pose: Mapping[str, float],
) -> Anatomy:
    """Each argument that is empty is found from the model."""
    probe, plane = spec.copy(), mujoco.mjtGeom.mjGEOM_PLANE
    probe.worldbody.add_body().add_geom(
        name=_LEVEL, type=plane, size=(0, 0, 1), pos=(0, 0, -_FAR), contype=0, conaffinity=0
    )
    model = probe.compile()
    root, (qpos, source) = find_base(model, base), find_rest_pose(model, keyframe, rest_pose)
    anatomy = _standing(model, root, feet, qpos, source)
    if keyframe is None and not rest_pose:
        soles = {foot.body: foot.sole for foot in anatomy.feet}
        if (bent := bend_knees(model, anatomy.qpos, soles, anatomy.height)) is not None:
            return _standing(model, root, feet, bent, f"{source}, with the knees bent")
    return anatomy


def _standing(
    model: mujoco.MjModel, root: int, feet: Sequence[str], qpos: Array, source: str
) -> Anatomy:
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    geoms = np.flatnonzero(can_collide(model) & (model.body_rootid[model.geom_bodyid] == root))
    if not geoms.size:
        raise UserError("No geom of the robot can collide. Give its feet a contype.")
    lowest = {geom: _lowest_point(model, data, geom) for geom in geoms.tolist()}
    floor = min(point[2] for point in lowest.values())
    height = float(data.xpos[root, 2] - floor)
    groups = _named_feet(model, feet, lowest, height) or _lowest_feet(model, lowest, floor, height)
    if height <= 0 or len(groups) < 2 or model.body_weldid[root] in groups:
        raise UserError(
            f"In its rest pose ({source}), the robot does not stand on two feet or more. Set "
            "env_kwargs.keyframe or env_kwargs.rest_pose, or name the feet in env_kwargs.feet."
        )
    found = tuple(_foot(model, data, root, own, lowest, height) for own in groups.values())
    qpos = data.qpos.copy()
    ground = _ground_height(model, data, root, [*lowest.values()])
    qpos[model.jnt_qposadr[model.body_jntadr[root]] + 2] += ground - floor
    name, mass = model.body(root).name or f"body {root}", float(model.body_subtreemass[root])
    return Anatomy(root, name, mass, qpos, source, height, found)


def _lowest_point(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> Array:
    ends = np.zeros(6)
    mujoco.mj_geomDistance(model, data, model.geom(_LEVEL).id, geom, 2 * _FAR, ends)
    return ends[3:]


def _lowest_feet(
    model: mujoco.MjModel, lowest: Mapping[int, Array], floor: float, height: float
) -> dict[int, list[int]]:
    """Group the geoms near the ground by the topmost of their bodies, so that toes are no feet."""
    near = [geom for geom, point in lowest.items() if point[2] < floor + _SOLE * height]
    bodies = {*model.body_weldid[model.geom_bodyid[near]].tolist()}
    groups: dict[int, list[int]] = {}
    for geom in near:
        top = [body for body in ancestors(model, model.geom_bodyid[geom]) if body in bodies][-1]
        groups.setdefault(top, []).append(geom)
    return groups


def _named_feet(
    model: mujoco.MjModel, names: Sequence[str], lowest: Mapping[int, Array], height: float
) -> dict[int, list[int]]:
    """A name is that of a geom, or of a body, whose lowest geoms then make the foot."""
    if not isinstance(names, list | tuple):
        arguments.refuse("feet", "a list of bodies or geoms, such as [left, right]", names)
    choices: dict[str, list[int]] = {}
    for geom in lowest:
        for body in ancestors(model, model.geom_bodyid[geom])[:-1]:
            choices.setdefault(model.body(body).name, []).append(geom)
    choices |= {model.geom(geom).name: [geom] for geom in lowest}
    groups = {}
    for name in names:
        lookup("feet", name, dict.fromkeys(choices, 0))
        bottom = min(lowest[geom][2] for geom in choices[name])
        geoms = [geom for geom in choices[name] if lowest[geom][2] < bottom + _SOLE * height]
        groups[int(model.geom_bodyid[geoms[0]])] = geoms
    return groups


def _foot(
    model: mujoco.MjModel,
    data: mujoco.MjData,
    base: int,
    geoms: list[int],
    lowest: Mapping[int, Array],
    height: float,
) -> Foot:
    bottom = min(geoms, key=lambda geom: lowest[geom][2])
    body, floor = int(model.geom_bodyid[bottom]), lowest[bottom][2]
    own = [geom for geom in geoms if lowest[geom][2] < floor + _SOLE * height / 4]
    # A flat foot's lowest point is any of its corners, and a whole shin's centre is far above.
    centers = data.geom_xpos
    points = [centers[g] if centers[g, 2] < floor + _SOLE * height else lowest[g] for g in own]
    sole = np.append(np.mean(points, 0)[:2], floor)
    offset = (sole - data.xpos[body]) @ data.xmat[body].reshape(3, 3)
    name = model.body(body).name or model.geom(bottom).name or f"body {body}"
    return Foot(name, body, tuple(geoms), offset, (sole - data.xpos[base])[:2])


def _ground_height(
    model: mujoco.MjModel, data: mujoco.MjData, base: int, points: Sequence[Array]
) -> float:
    """Return the highest ground under these points. It changes how the model is drawn."""
    model.geom_group, model.geom_matid, model.geom_rgba = ~is_ground(model), -1, 1.0
    planes = model.geom_type == int(mujoco.mjtGeom.mjGEOM_PLANE)
    model.geom_size[planes, :2] = 0.0  # a ray would pass the edge that is drawn
    top, first_group = data.xpos[base, 2] + 1, np.eye(mujoco.mjNGROUP, dtype=np.uint8)[0]
    depths = [
        mujoco.mj_ray(model, data, [*point[:2], top], [0, 0, -1], first_group, True, -1, None)
        for point in points
    ]
    if max(depths) < 0:
        raise UserError("There is no ground under the robot. Move it, or add a plane to the scene.")
    return float(top - min(depth for depth in depths if depth >= 0))
