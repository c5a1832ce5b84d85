"""A robot's scene: reading it, giving it a floor, and a longer timestep for training."""

from pathlib import Path

import mujoco
import numpy as np

from ...errors import UserError
from ..robots import MENAGERIE, find_robot, menagerie_names
from ..tasks.models import read_spec


def read_robot(name: str) -> mujoco.MjSpec:
    """Read an MJCF file or a robot of Menagerie. A free robot with no ground is given a floor."""
    if not Path(name).suffix and name.lower() in menagerie_names():
        name = MENAGERIE + name
    if name.lower().startswith(MENAGERIE):
        spec = read_spec(_download(str(find_robot(name))))
    else:
        spec = read_spec(Path(name).expanduser())
    model = spec.compile()
    # Those have done their work, and would remove what is added to measure the robot.
    spec.compiler.fusestatic = spec.compiler.discardvisual = False
    if model.opt.disableflags & int(mujoco.mjtDisableBit.mjDSBL_SENSOR):
        raise UserError(f'Contacts are found by sensors. Remove sensor="disable" from {name}.')
    is_free = (model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)).any()
    if is_free and not is_ground(model).any():
        add_floor(spec)
    return spec


def can_collide(model: mujoco.MjModel) -> np.ndarray:
    """Return bool [ngeom]."""
    is_paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return np.asarray(is_paired | ((model.geom_contype | model.geom_conaffinity) != 0))


def is_ground(model: mujoco.MjModel) -> np.ndarray:
    """Return bool [ngeom]."""
    return np.asarray(can_collide(model) & (model.body_weldid[model.geom_bodyid] == 0))


def add_floor(spec: mujoco.MjSpec) -> None:
    """Add a plane of half-metre tiles, which every geom that can collide does collide with."""
    name, colors = "troupe/floor", {"rgb1": (0.62, 0.72, 0.56), "rgb2": (0.55, 0.66, 0.5)}
    kind, pattern = mujoco.mjtTexture.mjTEXTURE_2D, mujoco.mjtBuiltin.mjBUILTIN_CHECKER
    spec.add_texture(name=name, type=kind, builtin=pattern, width=64, height=64, **colors)
    material = spec.add_material(name=name, texuniform=True, texrepeat=(2, 2), specular=0)
    material.textures[mujoco.mjtTextureRole.mjTEXROLE_RGB] = name
    everything = 2**31 - 1
    spec.worldbody.add_geom(
        name=name,
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=(0, 0, 1),
        material=name,
        rgba=(1, 1, 1, 1),
        group=0,
        condim=3,
        contype=everything,
        conaffinity=everything,
    )


def coarsen(options: mujoco.MjOption, timestep: float) -> None:
    """Take longer steps, with the one integrator that keeps stiff servos and contacts stable."""
    if timestep > options.timestep:
        options.timestep, options.integrator = timestep, mujoco.mjtIntegrator.mjINT_DISCRETE
        options.solver, options.tolerance = mujoco.mjtSolver.mjSOL_NEWTON, 1e-3
        options.noslip_iterations = 0


def _download(name: str) -> Path:
    import mujoco_menagerie

    try:
        return Path(mujoco_menagerie.get(name.removeprefix(MENAGERIE)).xml())
    except mujoco_menagerie.MenagerieError as error:
        advice = "With no network, set MENAGERIE_ROOT to a clone of mujoco_menagerie."
        raise UserError(f"Cannot get {name}: {str(error).rstrip('.')}. {advice}") from error
