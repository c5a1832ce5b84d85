"""Measure the gait of an exported policy, as the program of docs/robots.md drives it."""

import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np
import onnxruntime

PAGE = Path(__file__).parents[1] / "docs/robots.md"
SECONDS, SETTLING = 10.0, 2.0
_SHORTEST_FLIGHT = 0.05  # seconds; a foot that lands sooner has only bounced


def program() -> str:
    """The page's walk.py."""
    [text] = re.findall(r"```python\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    return str(text)


def measure(scene: Path, policy: Path, command: Sequence[float]) -> dict[str, float]:
    """Slip is the speed of the feet's contact points, weighted by the force on them."""
    names: dict[str, Any] = {"__name__": "walk"}
    exec(program(), names)
    walk: Callable[..., Iterator[mujoco.MjData]] = names["walk"]
    model = mujoco.MjModel.from_xml_path(str(scene))
    force, jacobian = np.zeros(6), np.zeros((3, model.nv))
    velocities, touching, heights, slid, load = [], [], [], 0.0, 0.0
    for data in walk(model, onnxruntime.InferenceSession(policy), command, SECONDS + SETTLING):
        if data.time < SETTLING:
            continue
        touching.append(np.zeros(model.ngeom, bool))
        for index, contact in enumerate(data.contact):
            ground, geom = sorted(contact.geom, key=lambda geom: model.geom_bodyid[geom])
            mujoco.mj_contactForce(model, data, index, force)
            if model.geom_bodyid[ground] == 0 and force[0] > 0:
                mujoco.mj_jac(model, data, jacobian, None, contact.pos, model.geom_bodyid[geom])
                slid += force[0] * float(np.hypot(*jacobian[:2] @ data.qvel))
                load += force[0]
                touching[-1][geom] = True
        axes = data.xmat[model.jnt_bodyid[0]]
        heading = np.arctan2(axes[3], axes[0])
        velocities.append(complex(*data.qvel[:2]) * np.exp(-1j * heading))
        heights.append(data.geom_xpos[:, 2].copy())
    flights, lifts = _flights(model, np.array(touching), np.array(heights))
    return {
        "error": float(np.abs(np.array(velocities) - complex(*command[:2])).mean()),
        "slip": float(slid / load),
        "steps": flights / SECONDS,
        "lift": lifts,
        "height": float(data.qpos[2]),
    }


def _flights(
    model: mujoco.MjModel, touching: np.ndarray, heights: np.ndarray
) -> tuple[float, float]:
    """Return the number of steps for each body that touched the ground, and their mean height."""
    bodies, lifts = np.unique(model.geom_bodyid[touching.any(0)]), []
    for body in bodies:
        own = touching & (model.geom_bodyid == body)
        landed, height = np.flatnonzero(own.any(1)), heights[:, own.sum(0).argmax()]
        for start, end in itertools.pairwise(landed):
            if (end - start) * model.opt.timestep > _SHORTEST_FLIGHT:
                lifts.append(height[start:end].max() - np.median(height[landed]))
    return len(lifts) / len(bodies), float(np.mean(lifts or [0.0]))
