"""Finding bodies and joints in a model's kinematic tree."""

from collections.abc import Iterable, Mapping

import mujoco
import numpy as np

from ...errors import UserError
from ...typos import intended


def find_base(model: mujoco.MjModel, name: str | None = None) -> int:
    """Return the body with a free joint that is named, or else that which carries most joints."""
    free = model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)]
    if not free.size:
        raise UserError(
            "The model has no free base. Add <freejoint/> to its trunk, or for a robot that is "
            "fixed in place, write an envs.MujocoTask."
        )
    if name is not None:
        return lookup("base", name, {model.body(body).name: int(body) for body in free})
    return int(free[np.argmax([(model.body_rootid[model.jnt_bodyid] == b).sum() for b in free])])


def lookup(setting: str, name: object, choices: Mapping[str, int]) -> int:
    if isinstance(name, str) and name and name in choices:
        return choices[name]
    names = [*filter(None, choices)]
    meant = intended(str(name), names)
    advice = f"Did you mean '{meant}'?" if meant else f"Choose from: {', '.join(names) or 'none'}."
    raise UserError(f"{setting} names '{name}', which the model does not have there. {advice}")


def ancestors(model: mujoco.MjModel, body: int) -> list[int]:
    """List a body and those above it, up to but without the world."""
    return [int(body), *ancestors(model, model.body_parentid[body])] if body else []


def leaves(model: mujoco.MjModel) -> list[int]:
    """List the bodies that have a joint, and no other joint below them."""
    moving = np.flatnonzero(model.body_dofnum)
    return [*np.setdiff1d(moving, model.body_weldid[model.body_parentid[moving]]).tolist()]


def legs(model: mujoco.MjModel, feet: Iterable[int]) -> list[int]:
    """List the bodies that are above some of these feet, but not above all of them."""
    chains = [{*ancestors(model, foot)} for foot in feet]
    return sorted(set.union(*chains) - set.intersection(*chains))
