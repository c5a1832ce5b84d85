"""What particular packages' tasks need: an import that registers them, or an adaptation."""

import importlib
import importlib.util
import re
from collections.abc import Callable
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


def defer_drawing(env: Any) -> Callable[[], Any] | None:
    """Stop CarRacing from drawing on every step, and return what draws its observation.

    Drawing is nearly all of its time, and under `action_repeat` most pictures are never seen.
    """
    while type(env) in (gymnasium.wrappers.TimeLimit, gymnasium.wrappers.OrderEnforcing):
        env = env.env
    if type(env).__module__ != "gymnasium.envs.box2d.car_racing" or not hasattr(env, "_render"):
        return None
    draw, shown = env._render, 0.0

    def put_off(mode: str) -> Any:
        nonlocal shown
        if mode != "state_pixels":
            return draw(mode)
        shown = env.reward  # the picture has the score in it, from before the step's cost
        return None

    def catch_up() -> Any:
        score, env.reward = env.reward, shown
        picture, env.reward = draw("state_pixels"), score
        return picture

    env._render = put_off
    return catch_up
