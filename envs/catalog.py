"""Making an environment from a name or an object. A backend's libraries load only when used."""

import contextlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from . import arguments
from .arguments import given
from .batch import Env, Parameter
from .errors import UserError, warn
from .mujoco import names, robots
from .mujoco.builtin.tasks import TASKS
from .mujoco.task import MujocoTask
from .preprocessing import TaskOptions
from .runtime.module_values import ModuleValues
from .typos import intended

# Each name, with its kind.
BUILT_IN = {"walker": "walker", "walker-curved": "walker", "mimic": "mimic", "unity": "editor"}
DEFAULT_COPIES = 16
_LOOPBACK = "127.0.0.1"
_OBJECT = "<python>:"  # begins the name of an object that no other process can make

# `file.py:Class`, `module:function` or `module:Id`. A slash follows the colon of a drive letter.
_USER_CODE = re.compile(r".+\.py:\w[\w./-]*|[A-Za-z_][\w.]*:\w[\w./-]*")


@dataclass(frozen=True)
class Source:
    """The environment that a name or an object refers to."""

    name: str  # canonical: it means the same from any folder
    kind: str  # the same values as `Env.kind`
    can_remake: bool = True  # whether `make` takes `name`
    task_id: str | None = None  # as `Env.task_id`
    copies: int | None = None  # of an environment that is made already


def is_unnamed(name: object) -> bool:
    """Whether a stored name is only an object's label, which does not identify its task."""
    return str(name).startswith(_OBJECT)


def locate(name: object, approve: Callable[[str], None] = lambda program: None) -> Source:
    """Resolve what `make` takes, and build nothing. A UserError says what may be meant.

    If it refers to a build or to Python code, `approve` is called with that before any of it runs.
    """
    if isinstance(name, os.PathLike):
        name = str(Path(os.fsdecode(name)).expanduser().absolute())
    if not isinstance(name, str):
        return _locate_object(name)
    if is_unnamed(name):
        raise UserError(
            f"That run's environment, {name.removeprefix(_OBJECT)}, was made in Python, and cannot "
            "be made from its name. Pass it to trainers.train or trainers.evaluate, "
            "or name one with -e."
        )
    if name in BUILT_IN:
        return Source(name, BUILT_IN[name])
    if name in TASKS:
        return Source(name, "mujoco")
    if robot := robots.find_robot(name):
        return Source(robot, "legged")

    from .gymnasium import registry, third_party
    from .gymnasium.objects import pools

    if name.startswith(pools.PREFIX):
        approve(name)
        name, task_id = pools.find(name)
        return Source(name, _kind_of_id(task_id), task_id=task_id)
    if _USER_CODE.fullmatch(name):
        approve(name)
        name = registry.canonical(name)
        return Source(name, _kind_of_maker(registry.resolve(name)))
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
    if env_id := registry.find_id(name):
        return Source(env_id, _kind_of_id(env_id))
    if name.lower() in robots.menagerie_names():
        return Source(robots.MENAGERIE + name.lower(), "legged")
    raise UserError(_unknown_name_message(name))


def make(
    name: Any = "walker",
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
    atari_preprocessing: bool = False,
    training: bool = False,
    **player: Any,
) -> Env:
    """Build `copies` of the environment called `name`: by default 16, or one Unity player.

    In place of a name it takes a function or class that makes a Gymnasium or PettingZoo
    environment. It also takes one such environment or a `gymnasium.vector.VectorEnv`, which it
    uses as it is, and never closes. And it takes a `MujocoTask`, or what makes one.

    `max_steps` replaces its time limit. `show` opens a window, from episode `show_from` on.
    `timeout` is how many seconds a Gymnasium environment or a Unity player may stay silent.
    The arguments from `env_kwargs` to `atari_preprocessing` are for Gymnasium tasks.
    A `MujocoTask` takes `env_kwargs`, `frame_stack`, `parameters` and `training`.
    `port`, `host`, `scene` and the `player` settings, such as `time_scale`, are for Unity.
    """
    arguments.require_whole(1, **given(copies=copies, max_steps=max_steps, idle_steps=idle_steps))
    arguments.require_whole(1, frame_stack=frame_stack, action_repeat=action_repeat)
    arguments.require_whole(0, seed=seed, show_from=show_from, **given(port=port))
    arguments.require_positive("a number of seconds", **given(timeout=timeout))
    arguments.require_bool(show=show, grayscale=grayscale, atari_preprocessing=atari_preprocessing)
    arguments.require_text(host=host, **given(scene=scene))
    arguments.require_by_name(**given(env_kwargs=env_kwargs, parameters=player.get("parameters")))
    source = locate(name)
    in_unity = source.kind in ("unity", "editor")
    kwargs, size = dict(env_kwargs or {}), arguments.parse_resize(resize)
    if source.copies:
        _require_as_made(source, copies, kwargs)
    options = TaskOptions(
        kwargs, frame_stack, size, grayscale, action_repeat, idle_steps, atari_preprocessing
    )
    changed = {key: getattr(options, key) for key in options.in_use()}
    task = None
    if not in_unity:
        task = _own_task(source, changed) or names.task_of(name, source.name, source.kind)
    elif changed:
        fix = "Set up sensors and decisions in the scene"
        raise UserError(f"{next(iter(changed))} is for Gymnasium tasks, not {source.name}. {fix}.")
    unity_args = {"port": port, "host": None if host == _LOOPBACK else host, "scene": scene}
    if not in_unity and (unused := [key for key in unity_args if unity_args[key] is not None]):
        advice = "For Unity, give -u or a build's name."
        warn(f"{source.name} has no use for a Unity {' or '.join(unused)}. {advice}")
    if in_unity and show_from:
        raise UserError("Unity shows every episode or none. Give -g in place of --render-episode.")
    asked, copies = copies, copies or source.copies or (1 if in_unity else DEFAULT_COPIES)
    parameters = player.get("parameters") or {}
    open_task = partial(_open_task, source, options, copies, seed, max_steps, training, parameters)
    if in_unity:
        from .unity import connect, find_build

        build = find_build(source.name) if source.kind == "unity" else None
        limits = {"timeout": timeout, "max_steps": max_steps}
        settings = {**unity_args, "host": host, **limits, **player}
        env = connect(build, copies=copies, seed=seed, show=show, **settings)
    elif extra := [key for key in player if key != "parameters"]:
        raise UserError(f"{source.name} takes no '{extra[0]}'. Leave it out.")
    elif task:
        env = open_task(task[0], task[1] | kwargs)
    else:
        from .gymnasium.factory import EnvFactory
        from .gymnasium.objects import pools
        from .gymnasium.objects.opening import open_env
        from .gymnasium.objects.vector_adapter import VectorAdapter

        if source.name in TASKS:
            setting = _unbatched(source.name, changed)
            if parameters:
                raise UserError(f"{source.name} has no parameters with {setting}. Leave one out.")
            slower = "%s runs on plain Gymnasium, which is slower, since the batched one has no %s."
            warn(slower, source.name, setting)
        factory = EnvFactory(source.name, max_steps, timeout, options)
        if source.copies:
            factory = replace(factory, instance=name)
        elif not isinstance(name, str | os.PathLike):
            factory = replace(factory, maker=name, module_values=ModuleValues())
        elif source.name.startswith(pools.PREFIX):
            factory = replace(factory, maker=partial(pools.make, source.name, copies, max_steps))
        if isinstance(made := open_env(factory, copies, seed), MujocoTask):
            env, task = open_task(made, {}), (made, {})
        else:
            env, made.kind = made, source.kind  # so that it keeps its presets
            if (copies := made.copies) != (asked or copies) and isinstance(env, VectorAdapter):
                warn(f"{source.name} makes its own {copies} copies, so there are not {asked}.")
    if parameters and not (in_unity or task):
        env.close()
        users = "Unity scenes and MujocoTasks"
        raise UserError(f"Environment parameters are for {users}, and {source.name} is neither.")
    if show and not in_unity:
        from .window import Window

        env = Window(env, from_episode=show_from)
    env.can_remake, env.task_id = source.can_remake, source.task_id
    player.pop("parameters", None)
    if given_channels := player.get("side_channels"):  # a config holds no objects
        player["side_channels"] = [item for item in given_channels if isinstance(item, str)]
    shared = {"copies": copies, "env_seed": seed, "max_steps": max_steps, "scene": scene}
    env.options = {**shared, "timeout": timeout, **changed, **player}
    return env


def _own_task(source: Source, changed: Mapping[str, Any]) -> tuple[Any, dict[str, Any]] | None:
    """Return the Walker or one of Gymnasium's tasks, and the settings that its name implies."""
    if source.name in TASKS and not _unbatched(source.name, changed):
        return TASKS[source.name], {}
    if BUILT_IN.get(source.name) == "walker":
        from .mujoco.walker.task import Walker

        return Walker, {"hills": source.name == "walker-curved"}
    return None


def _unbatched(name: str, changed: Mapping[str, Any]) -> str | None:
    """Return the first setting that this task has only in plain Gymnasium."""
    options = [key for key in changed if key != "env_kwargs"]
    kwargs = [key for key in changed.get("env_kwargs", ()) if not TASKS[name].takes(key)]
    return next(iter(options + kwargs), None)


def _open_task(
    source: Source,
    options: TaskOptions,
    copies: int,
    seed: int,
    max_steps: int | None,
    training: bool,
    parameters: Mapping[str, Parameter],
    task: Any,
    settings: Mapping[str, Any],
) -> Env:
    from .mujoco.tasks.env import Recipe, TaskEnv
    from .mujoco.tasks.stacking import StackedTaskEnv

    for key in [key for key in options.in_use() if key not in ("env_kwargs", "frame_stack")]:
        fix = "Raise env_kwargs.frame_skip instead" if key == "action_repeat" else "Leave it out"
        raise UserError(f"{key} is for Gymnasium tasks, not {source.name}. {fix}.")
    is_walker = BUILT_IN.get(source.name) == "walker"
    if is_walker and max_steps and "time_limit" not in settings:
        max_steps = min(max_steps, task.time_limit)  # which sets the pace that reaches the goal
    is_trusted = (is_walker or source.name in TASKS) and not options.env_kwargs
    recipe = Recipe(source.name, task, settings, max_steps, names.kind_of(task), training)
    recipe = replace(
        recipe, frame_stack=options.frame_stack, parameters=parameters, is_trusted=is_trusted
    )
    env = (StackedTaskEnv if options.frame_stack > 1 else TaskEnv)(recipe, copies, seed)
    if summary := env.task.summary():
        warn("%s", summary)
    return env


def _locate_object(source: Any) -> Source:
    from .gymnasium.objects import kinds, naming

    if not names.is_task(source):
        kinds.require_source(source)
    elif not isinstance(source, type):
        return Source(_OBJECT + naming.maker_label(source), names.kind_of(source), can_remake=False)
    if kinds.is_instance(source):
        task_id = naming.plain_id(source)
        name, kind = _OBJECT + naming.instance_label(source), _kind_of_id(task_id or "")
        copies = int(source.num_envs) if kinds.is_vector(source) else 1
        return Source(name, kind, can_remake=False, task_id=task_id, copies=copies)
    if importable := naming.import_name(source):
        return Source(importable, _kind_of_maker(source))
    return Source(_OBJECT + naming.maker_label(source), _kind_of_maker(source), can_remake=False)


def _kind_of_maker(maker: Any) -> str:
    return names.kind_of(maker) if names.is_task(maker) else "gymnasium"


def _kind_of_id(env_id: str) -> str:
    """Every version of a batched task takes its presets."""
    from .gymnasium.registry import without_version

    return "mujoco" if without_version(env_id) in map(without_version, TASKS) else "gymnasium"


def _require_as_made(source: Source, copies: int | None, env_kwargs: Mapping[str, Any]) -> None:
    if env_kwargs or copies not in (None, source.copies):
        setting = "take env_kwargs" if env_kwargs else f"have {copies} copies, only {source.copies}"
        raise UserError(
            f"{source.name} is made already, so it cannot {setting}. Leave that out, or give a "
            "function that makes the environment, such as lambda: gymnasium.make(...)."
        )


def _unknown_name_message(name: str) -> str:
    from .gymnasium import registry
    from .unity import build_names

    if name.endswith((".py", ".py:")):
        name = name.removesuffix(":")
        return f"Name the class or function in {name} as well: {name}:MyEnv."
    meant = intended(name, BUILT_IN) or intended(name, build_names())
    meant = meant or registry.intended_id(name, registry.latest_ids())
    if meant := meant or robots.intended_robot(name):
        return f"Unknown environment '{name}'. Did you mean '{meant}'?"
    if name != registry.without_version(name):
        return (
            f"Unknown environment '{name}'. If a package registers it, install that package and "
            f"name its module first, as in my_package:{name}."
        )
    return (
        f"Unknown environment '{name}'. Give walker, walker-curved, mimic, a Unity build, a robot "
        "as scene.xml or menagerie:NAME, file.py:Class, or a Gymnasium id such as CartPole-v1 "
        "(as package:Id if a package registers it)."
    )
