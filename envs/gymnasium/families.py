"""Packages whose tasks train by id, although an import has to register them first."""

import importlib
import importlib.util
import re
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .failures import explain

_FAMILIES = {  # ids: the module that registers them, and what pip calls it
    r"(minigrid|babyai)-.*": ("minigrid", "minigrid"),
    r".*bulletenv(-v\d+)?": ("pybullet_envs_gymnasium", "pybullet-envs-gymnasium"),
}
_MISSIONS = ("MissionSpace", "BabyAIMissionSpace")
_CODES = 11  # MiniGrid has as many kinds of object, and fewer colors and states


def register(name: str) -> None:
    """Import the package that `name` looks like a task of, if any."""
    for pattern, (module, package) in _FAMILIES.items():
        if re.fullmatch(pattern, name, re.IGNORECASE) and name not in gymnasium.registry:
            if not importlib.util.find_spec(module):
                raise UserError(
                    f"{name} needs a package that is missing. Run: pip install {package}"
                )
            try:
                importlib.import_module(module)
            except Exception as error:
                raise explain(package, "on import", error) from error


def adapted(env: Any) -> Any:
    """MiniGrid's view looks like a picture and holds categories. Its mission is dropped."""
    space = getattr(env, "observation_space", None)
    if not isinstance(space, spaces.Dict) or type(space.get("mission")).__name__ not in _MISSIONS:
        return env
    kept = {key: part for key, part in space.items() if key != "mission"}
    side = getattr(env.unwrapped, "agent_view_size", None)
    if "image" in kept and kept["image"].shape == (side, side, 3):
        kept["image"] = spaces.MultiDiscrete(np.full(kept["image"].shape, _CODES))
    return gymnasium.wrappers.TransformObservation(env, lambda seen: seen, spaces.Dict(kept))
