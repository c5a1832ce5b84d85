"""From a name to an environment. Each kind's libraries load only when it is asked for."""

import contextlib
import difflib
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from .batch import Env
from .errors import UserError
from .mujoco.builtin import TASKS
from .preprocessing import TaskOptions

BUILT_IN = {"walker": "walker", "walker-curved": "walker", "unity": "editor"}  # name: kind
DEFAULT_COPIES = 16
_LOOPBACK = "127.0.0.1"

# `file.py:Class`, `module:function` or `module:Id`. A slash follows the colon of a drive letter.
_USER_CODE = re.compile(r".+\.py:\w[\w./-]*|[A-Za-z_][\w.]*:\w[\w./-]*")


@dataclass(frozen=True)
class Source:
    """What a name stands for."""

    name: str  # canonical: it means the same from any folder
    kind: str  # as `Env.kind`


def locate(name: str, approve: Callable[[str], None] = lambda program: None) -> Source:
    """Resolve a name without building anything. A UserError names the nearest valid choice.

    If it stands for a build or for Python code, `approve` hears which before any of that runs.
    """
    if name in BUILT_IN:
        return Source(name, BUILT_IN[name])
    if name in TASKS:
        return Source(name, "mujoco")

    from .gymnasium import registry, third_party

    if _USER_CODE.fullmatch(name):
        approve(name)
        return Source(registry.canonical(name), "gymnasium")
    with contextlib.suppress(UserError):  # so that an id means the same in every process
        third_party.register(name)
    # A Unity build may be called Walker or Hopper, so builds come before loose spellings.
    if name not in registry.registered():
        from .unity import find_build

        if build := find_build(name):
            approve(str(build))
            return Source(str(build.absolute()), "unity")
        if name.lower() in BUILT_IN:
            return Source(name.lower(), BUILT_IN[name.lower()])
        third_party.register(name)
    if env_id := registry.find_id(name):  # every version of a batched task takes its presets
        return Source(
            env_id,
            "mujoco"
            if registry.without_version(env_id) in map(registry.without_version, TASKS)
            else "gymnasium",
        )
    raise UserError(_why_unknown(name))


def make(
    name: str = "walker",
    copies: int | None = None,
    seed: int = 0,
    *,
    max_steps: int | None = None,
    show: bool = False,
    show_from: int = 0,
    port: int | None = None,
    host: str = _LOOPBACK,
    scene: str | None = None,
    timeout: float | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    frame_stack: int = 1,
    resize: int | Sequence[int] = (),
    grayscale: bool = False,
    action_repeat: int = 1,
    idle_steps: int | None = None,
    **player: Any,
) -> Env:
    """Build `copies` of the environment called `name`: by default 16, or one Unity player.

    `max_steps` replaces its time limit. `show` opens a window, from episode `show_from` on.
    `timeout` is how many seconds a Gymnasium environment or a Unity player may stay silent.
    The arguments from `env_kwargs` to `idle_steps` are for Gymnasium tasks.
    `port`, `host`, `scene` and the `player` settings, such as `time_scale`, are for Unity.
    """
    _require_at_least(1, copies=copies, max_steps=max_steps)
    _require_at_least(
        1, frame_stack=frame_stack, action_repeat=action_repeat, idle_steps=idle_steps
    )
    _require_at_least(0, seed=seed)
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise UserError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    source = locate(name)
    in_unity = source.kind in ("unity", "editor")
    tweaks = TaskOptions(
        dict(env_kwargs or {}), frame_stack, _size(resize), grayscale, action_repeat, idle_steps
    )
    if tweaks.in_use() and (in_unity or source.kind == "walker"):
        fix = "Set up sensors and decisions in the scene" if in_unity else "Leave it out"
        raise UserError(f"{tweaks.in_use()[0]} is for Gymnasium tasks, not {source.name}. {fix}.")
    address = {"port": port, "host": None if host == _LOOPBACK else host, "scene": scene}
    if not in_unity and (unused := [key for key, value in address.items() if value is not None]):
        notice = "%s has no use for a Unity %s. For Unity, give -u or a build's name."
        logging.getLogger("troupe").warning(notice, source.name, " or ".join(unused))
    if in_unity and show_from:
        raise UserError("Unity shows every episode or none. Give -g in place of --render-episode.")
    copies = copies or (1 if in_unity else DEFAULT_COPIES)
    if in_unity:
        from .unity import connect, find_build

        build = find_build(source.name) if source.kind == "unity" else None
        place = {"port": port, "host": host, "scene": scene, "timeout": timeout}
        env = connect(
            build, copies=copies, seed=seed, show=show, max_steps=max_steps, **place, **player
        )
    elif player:
        raise UserError(f"{source.name} takes no '{next(iter(player))}'. Leave it out.")
    else:
        env = _simulate(source, copies, seed, max_steps, timeout, tweaks)
        env = _show(env, show_from) if show else env
    env.options = {"copies": copies, "env_seed": seed, "max_steps": max_steps, "scene": scene}
    env.options |= {"timeout": timeout, **{it: getattr(tweaks, it) for it in tweaks.in_use()}}
    env.options |= {name: value for name, value in player.items() if name != "parameters"}
    return env


def _show(env: Env, from_episode: int) -> Env:
    from .window import Window

    try:
        return Window(env, from_episode=from_episode)
    except BaseException:
        env.close()
        raise


def _simulate(
    source: Source,
    copies: int,
    seed: int,
    max_steps: int | None,
    timeout: float | None,
    tweaks: TaskOptions,
) -> Env:
    if source.kind == "walker":
        from .mujoco.walker.env import Walker

        return Walker(source.name, copies, seed, max_steps)
    if source.name in TASKS and not tweaks.in_use():
        from .mujoco.batched import BatchedTask

        return BatchedTask(source.name, copies, seed, max_steps)
    from .gymnasium.vector import VectorEnv

    if source.name in TASKS:
        notice = "%s runs on plain Gymnasium, which is slower, since the batched one has no %s."
        logging.getLogger("troupe").warning(notice, source.name, tweaks.in_use()[0])
    pool = VectorEnv(source.name, copies, seed, max_steps, timeout=timeout, tweaks=tweaks)
    pool.kind = source.kind  # which keeps its presets
    return pool


def _size(resize: int | Sequence[int] | None) -> tuple[int, ...]:
    sides = [*resize] if isinstance(resize, Sequence) else [resize] if resize is not None else []
    if len(sides) > 2:
        raise UserError(f"resize takes one side, or a height and a width, not {resize!r}.")
    for side in sides:
        _require_at_least(1, resize=side)
    return (int(sides[0]), int(sides[-1])) if sides else ()


def _require_at_least(least: int, **numbers: object) -> None:
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, Integral) and int(number) >= least):
            raise UserError(f"{name} must be a whole number, {least} or more, not {number!r}.")


def _why_unknown(name: str) -> str:
    from .gymnasium import registry
    from .unity import build_names

    if name.endswith((".py", ".py:")):
        name = name.removesuffix(":")
        return f"Name the class or function in {name} as well: {name}:MyEnv."
    choices = {
        choice.lower(): choice for choice in [*BUILT_IN, *build_names(), *registry.latest_ids()]
    }
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return f"Unknown environment '{name}'. Did you mean '{choices[nearest[0]]}'?"
    return (
        f"Unknown environment '{name}'. Give walker, walker-curved, a Unity build, file.py:Class "
        "or a Gymnasium id such as CartPole-v1 (as package:Id if a package registers it)."
    )
