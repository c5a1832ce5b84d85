"""Making an environment from its name. Each backend's libraries load only when it is used."""

import contextlib
import difflib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from .batch import Env
from .errors import UserError, warn
from .mujoco.builtin import TASKS
from .preprocessing import TaskOptions

BUILT_IN = {"walker": "walker", "walker-curved": "walker", "unity": "editor"}  # name: kind
DEFAULT_COPIES = 16
_LOOPBACK = "127.0.0.1"

# `file.py:Class`, `module:function` or `module:Id`. A slash follows the colon of a drive letter.
_USER_CODE = re.compile(r".+\.py:\w[\w./-]*|[A-Za-z_][\w.]*:\w[\w./-]*")


@dataclass(frozen=True)
class Source:
    """The environment that a name refers to."""

    name: str  # canonical: it means the same from any folder
    kind: str  # the same values as `Env.kind`


def locate(name: str, approve: Callable[[str], None] = lambda program: None) -> Source:
    """Resolve a name without building anything. A UserError names the nearest valid choice.

    If it refers to a build or to Python code, `approve` is called with that before any of it runs.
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
        task = registry.without_version
        return Source(env_id, "mujoco" if task(env_id) in map(task, TASKS) else "gymnasium")
    raise UserError(_unknown_name_message(name))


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
    _require_at_least(1, copies=copies, max_steps=max_steps, frame_stack=frame_stack)
    _require_at_least(1, action_repeat=action_repeat, idle_steps=idle_steps)
    _require_at_least(0, seed=seed)
    if timeout is not None and not (isinstance(timeout, Real) and float(timeout) > 0):
        raise UserError(f"timeout must be a number of seconds above 0, not {timeout!r}.")
    source = locate(name)
    in_unity = source.kind in ("unity", "editor")
    kwargs, size = dict(env_kwargs or {}), _parse_resize(resize)
    options = TaskOptions(kwargs, frame_stack, size, grayscale, action_repeat, idle_steps)
    changed = {key: getattr(options, key) for key in options.in_use()}
    if changed and (in_unity or source.kind == "walker"):
        fix = "Set up sensors and decisions in the scene" if in_unity else "Leave it out"
        raise UserError(f"{next(iter(changed))} is for Gymnasium tasks, not {source.name}. {fix}.")
    unity_args = {"port": port, "host": None if host == _LOOPBACK else host, "scene": scene}
    if not in_unity and (unused := [key for key in unity_args if unity_args[key] is not None]):
        advice = "For Unity, give -u or a build's name."
        warn(f"{source.name} has no use for a Unity {' or '.join(unused)}. {advice}")
    if in_unity and show_from:
        raise UserError("Unity shows every episode or none. Give -g in place of --render-episode.")
    copies = copies or (1 if in_unity else DEFAULT_COPIES)
    if in_unity:
        from .unity import connect, find_build

        build = find_build(source.name) if source.kind == "unity" else None
        unity_args |= {"host": host, "timeout": timeout, "max_steps": max_steps}
        env = connect(build, copies=copies, seed=seed, show=show, **unity_args, **player)
    elif player:
        raise UserError(f"{source.name} takes no '{next(iter(player))}'. Leave it out.")
    elif source.kind == "walker":
        from .mujoco.walker.env import Walker

        env = Walker(source.name, copies, seed, max_steps)
    elif source.name in TASKS and not changed:
        from .mujoco.batched import BatchedTask

        env = BatchedTask(source.name, copies, seed, max_steps)
    else:
        from .gymnasium.factory import EnvFactory
        from .gymnasium.vector import VectorEnv

        if source.name in TASKS:
            slower = "%s runs on plain Gymnasium, which is slower, since the batched one has no %s."
            warn(slower, source.name, next(iter(changed)))
        env = VectorEnv(EnvFactory(source.name, max_steps, timeout, options), copies, seed)
        env.kind = source.kind  # so that it keeps its presets
    if show and not in_unity:
        from .window import Window

        env = Window(env, from_episode=show_from)
    env.options = {"copies": copies, "env_seed": seed, "max_steps": max_steps, "scene": scene}
    env.options |= {"timeout": timeout, **changed}
    env.options |= {name: value for name, value in player.items() if name != "parameters"}
    return env


def _parse_resize(resize: int | Sequence[int] | None) -> tuple[int, ...]:
    sides = [*resize] if isinstance(resize, Sequence) else [resize] if resize is not None else []
    if len(sides) > 2:
        raise UserError(f"resize takes one side, or a height and a width, not {resize!r}.")
    for side in sides:
        _require_at_least(1, resize=side)
    return (int(sides[0]), int(sides[-1])) if sides else ()


def _require_at_least(minimum: int, **numbers: object) -> None:
    for name, number in numbers.items():
        if number is not None and not (isinstance(number, Integral) and int(number) >= minimum):
            raise UserError(f"{name} must be a whole number, {minimum} or more, not {number!r}.")


def _unknown_name_message(name: str) -> str:
    from .gymnasium import registry
    from .unity import build_names

    if name.endswith((".py", ".py:")):
        name = name.removesuffix(":")
        return f"Name the class or function in {name} as well: {name}:MyEnv."
    names = [*BUILT_IN, *build_names(), *registry.latest_ids()]
    choices = {choice.lower(): choice for choice in names}
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        return f"Unknown environment '{name}'. Did you mean '{choices[nearest[0]]}'?"
    return (
        f"Unknown environment '{name}'. Give walker, walker-curved, a Unity build, file.py:Class "
        "or a Gymnasium id such as CartPole-v1 (as package:Id if a package registers it)."
    )
