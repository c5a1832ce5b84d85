"""EnvPool's vector environments: making them by name, and where they differ from Gymnasium's."""

import importlib.util
import warnings
from typing import Any

from ...errors import UserError
from ...runtime import system
from ...typos import intended
from ..failures import explain
from ..wrappers.layers import attributes, layers

PREFIX = "envpool:"
_ATARI = "EnvPool/Atari"  # the preset of all its Atari games, which it preprocesses itself


def find(name: str) -> tuple[str, str]:
    """Return the exact spelling of `envpool:Id`, and the name of its presets."""
    if not importlib.util.find_spec("envpool"):
        raise UserError(f"{name} needs a package that is missing. Run: pip install envpool")
    try:
        from envpool.registration import registry
    except Exception as error:
        raise explain("envpool", "on import", error) from error
    wanted, ids = name.removeprefix(PREFIX), {task.lower(): task for task in registry.specs}
    if not (task := wanted if wanted in registry.specs else ids.get(wanted.lower())):
        meant = intended(wanted, registry.specs)
        advice = f"Did you mean '{PREFIX}{meant}'?" if meant else ""
        raise UserError(
            f"EnvPool has no task '{wanted}'. {advice or 'envpool.list_all_envs() lists them.'}"
        )
    return PREFIX + task, _ATARI if registry.specs[task][0] == "envpool.atari" else task


def make(
    name: str, copies: int, max_steps: int | None, /, render_mode: str | None = None, **options: Any
) -> Any:
    import envpool

    # By default it starts a thread for each core of the host, even in a container that has fewer.
    defaults = {"num_envs": copies, "num_threads": min(copies, system.cores())}
    if max_steps:
        defaults["max_episode_steps"] = max_steps
    task = name.removeprefix(PREFIX)
    return _with_spaces(envpool.make_gymnasium(task, render_mode=render_mode, **defaults | options))


def is_pool(env: object) -> bool:
    return any(base.__module__.startswith("envpool.") for base in type(env).__mro__)


def require_single_player(name: str, pool: Any) -> None:
    if (players := pool.config["max_num_players"]) > 1:
        raise UserError(
            f"{name} is an EnvPool for {players} players, and troupe steps only those for one. "
            "Give a PettingZoo version of the game."
        )


def require_safe_rendering(name: str, pool: Any) -> None:
    """EnvPool's MuJoCo renderer ends the whole process where it finds no OpenGL."""
    from envpool.registration import registry

    classes = (entry["gymnasium"] for entry in registry.envpools.values())
    if any(cls == type(pool).__name__ and "mujoco" in module for module, cls in classes):
        raise UserError(
            f"{name} is one of EnvPool's MuJoCo tasks, which troupe cannot draw. "
            "To see a policy, test it on Gymnasium's version of the task, with -i and -e."
        )


def with_seed(env: Any, seed: int) -> Any:
    """Replace the pool beneath any wrappers, since a pool takes its seed only when it is made."""
    *wrappers, old = layers(env)
    config = old.spec.config._replace(seed=seed % (2**31 - old.num_envs), env_seed=[])
    new = _with_spaces(type(old)(type(old.spec)(config)))
    for name, value in attributes(old).items():
        if name.startswith("_render_"):
            setattr(new, name, value)
    old.close()
    if wrappers:
        wrappers[-1].env = new
    return env if wrappers else new


def _with_spaces(pool: Any) -> Any:
    """It builds them on first use, from bounds whose type makes Gymnasium warn."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*precision lowered")
        _ = pool.observation_space, pool.action_space
    return pool
