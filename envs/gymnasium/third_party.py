"""Support for particular packages' tasks: the import that registers them, and adaptations."""

import importlib
import importlib.util
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..errors import UserError
from .failures import explain

_ROADS = (
    "highway(-fast)?|exit|intersection(-multi-agent)?|lane-keeping|(merge|roundabout)(-generic)?"
    "|parking(-ActionRepeat|-parked)?|racetrack(-large|-oval)?|random-road|two-way|u-turn"
)
_ROBOTS = (
    "Fetch(Reach|Push|Slide|PickAndPlace)|Hand(Reach|Manipulate)|AdroitHand|(Ant|Point)Maze_"
    "|FrankaKitchen"
)
_PACKAGES = {  # by id pattern: the modules that register them, and the name for pip
    r"(minigrid|babyai)-.*": ("minigrid", "minigrid"),
    r".*bulletenv(-v\d+)?": ("pybullet_envs_gymnasium", "pybullet-envs-gymnasium"),
    r"dm_control/.*": ("dm_control", "shimmy", '"shimmy[dm-control]"'),
    rf"({_ROADS})(-v\d+)?": ("highway_env", "highway-env"),
    rf"({_ROBOTS})\w*(-v\d+)?": ("gymnasium_robotics", "gymnasium-robotics"),
    r"ale/.*|.*noframeskip(-v\d+)?": ("ale_py", "ale-py opencv-python-headless"),
}
_MISSION_SPACES = ("MissionSpace", "BabyAIMissionSpace")
_MINIGRID_CODES = 11  # the number of object types; there are fewer colors and states


def register(name: str) -> None:
    """Import the package that `name` appears to belong to, if there is one."""
    for module in require_package(name):
        try:
            importlib.import_module(module)
        except Exception as error:
            raise explain(module, "on import", error) from error


def require_package(name: str, source: str | None = None) -> list[str]:
    """Return the modules that would register the id `name`, and refuse if one is missing.

    `source` is the module that the user has named for it, which may be another.
    """
    for pattern, (*modules, package) in _PACKAGES.items():
        if ":" in name or not re.fullmatch(pattern, name, re.IGNORECASE) or _is_registered(name):
            continue
        if source in (None, *modules) and not all(map(importlib.util.find_spec, modules)):
            raise UserError(f"{name} needs a package that is missing. Run: pip install {package}")
        return modules
    return []


def _is_registered(name: str) -> bool:
    spellings = ((key, key.rpartition("-v")[0]) for key in map(str.lower, gymnasium.registry))
    return any(name.lower() in pair for pair in spellings)


def adapt(env: Any) -> Any:
    """Declare MiniGrid's view as categories, not as an image, and drop its mission."""
    space = getattr(env, "observation_space", None)
    mission = space.get("mission") if isinstance(space, spaces.Dict) else None
    if space is None or type(mission).__name__ not in _MISSION_SPACES:
        return env
    kept = {key: part for key, part in space.items() if key != "mission"}
    side = getattr(env.unwrapped, "agent_view_size", None)
    if "image" in kept and kept["image"].shape == (side, side, 3):
        kept["image"] = spaces.MultiDiscrete(np.full(kept["image"].shape, _MINIGRID_CODES))
    return gymnasium.wrappers.TransformObservation(env, lambda same: same, spaces.Dict(kept))


def defer_rendering(env: Any) -> Callable[[], Any] | None:
    """Stop CarRacing from rendering every step, and return a function that renders on demand.

    Rendering takes nearly all of its time, and with `action_repeat` most frames are never seen.
    """
    while type(env) in (gymnasium.wrappers.TimeLimit, gymnasium.wrappers.OrderEnforcing):
        env = env.env
    if type(env).__module__ != "gymnasium.envs.box2d.car_racing" or not hasattr(env, "_render"):
        return None
    render, displayed_score = partial(type(env)._render, env), 0.0  # it may be deferred already

    def skip_render(mode: str) -> Any:
        nonlocal displayed_score
        if mode != "state_pixels":
            return render(mode)
        displayed_score = env.reward  # the image shows the score before the step's cost
        return None

    def render_now() -> Any:
        score, env.reward = env.reward, displayed_score
        image, env.reward = render("state_pixels"), score
        return image

    env._render = skip_render
    return render_now


def needs_rebuilding(env: Any) -> bool:
    """Whether a seeded reset is known not to repeat a new one: a Box2D world remembers its past."""
    return type(getattr(env, "unwrapped", env)).__module__.startswith("gymnasium.envs.box2d.")
