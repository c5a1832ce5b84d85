"""Making a task with the user's settings, and checking how it is written."""

import copy
import inspect
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any

import mujoco
import numpy as np

from ... import arguments
from ...errors import UserError, warn
from ...typos import intended
from ..task import MujocoTask
from .checks import fault, place

LIMITS = {"push": 1000, "observation_noise": 1000, "action_delay": 64}  # every task's parameters
_NOT_SETTINGS = ("behavior", "kind", "training", "parameters")
_MEMBERS = [name for name in vars(MujocoTask) if name[0] != "_"]
_METHODS = [name for name in _MEMBERS if inspect.isfunction(vars(MujocoTask)[name])]


def make_task(
    source: Callable[..., MujocoTask] | MujocoTask, settings: Mapping[str, Any]
) -> MujocoTask:
    """Each setting goes to the constructor, or else replaces an attribute or a parameter."""
    settings = copy.deepcopy(dict(settings))
    task = _copied(source) if isinstance(source, MujocoTask) else _constructed(source, settings)
    known = [name for name in dir(task) if _is_setting(task, name)]
    for name, value in settings.items():
        if name in task.parameters:
            _require_like(0.0, name, value)
            task.parameters = {**task.parameters, name: value}
        elif name in known:
            _require_like(getattr(task, name), name, value)
            setattr(task, name, value)
        else:
            advice = suggestion(name, sorted([*known, *task.parameters]))
            raise UserError(f"{type(task).__name__} has no setting '{name}'. {advice}")
    # Training and evaluation each have a task, and must not share what their class holds.
    for name in {*dir(task)} - {*dir(MujocoTask), *vars(task)}:
        value = inspect.getattr_static(task, name)
        if name[:2] != "__" and type(value) in (bool, int, float, list, dict, deque, np.ndarray):
            vars(task)[name] = copy.copy(value)
    _require_methods(task)
    _require_settings(task)
    _warn_of_typos(task)
    return task


def suggestion(name: str, choices: list[str]) -> str:
    meant = intended(str(name), choices)
    return f"Did you mean '{meant}'?" if meant else f"It has {', '.join(choices) or 'none'}."


def refuse(task: MujocoTask, name: str, expected: str, key: str | None = None) -> UserError:
    """Name the line of a wrong attribute, or of one of its entries, if its class has the value."""
    value = getattr(task, name) if key is None else getattr(task, name)[key]
    problem = f"must be {expected}, not {value!r:.80}."
    if name in vars(task):
        return UserError(f"{name if key is None else f'{key} in {name}'} {problem}")
    return fault(task, name, key, problem)


def _copied(task: MujocoTask) -> MujocoTask:
    specs = [value for value in vars(task).values() if isinstance(value, mujoco.MjSpec)]
    return copy.deepcopy(task, {id(spec): spec.copy() for spec in specs})


def _constructed(source: Callable[..., MujocoTask], settings: dict[str, Any]) -> MujocoTask:
    """Take from `settings` those that the class, or a partial of it, accepts."""
    cls: Any = getattr(source, "func", source)
    signature = inspect.signature(source)
    takes = signature.parameters
    takes_all = any(each.kind is each.VAR_KEYWORD for each in takes.values())
    declared = {*dir(cls), *cls.parameters}
    own = [key for key in settings if key in takes or (takes_all and key not in declared)]
    given = {key: settings.pop(key) for key in own}
    try:
        signature.bind(**given)
    except TypeError as error:
        raise UserError(f"{cls.__name__} is {error}. Give it in env_kwargs.") from None
    return source(**given)


def _is_setting(task: MujocoTask, name: str) -> bool:
    value = inspect.getattr_static(task, name)
    return name[0] != "_" and name not in _NOT_SETTINGS and not hasattr(value, "__get__")


def _require_like(default: object, name: str, value: object) -> None:
    if isinstance(default, bool):
        arguments.require_bool(**{name: value})
    elif arguments.is_number(default) and not arguments.is_number(value):
        arguments.refuse(name, "a number", value)
    elif isinstance(default, Mapping) and not isinstance(value, Mapping):
        arguments.refuse(name, "a dictionary", value)


def _require_methods(task: MujocoTask) -> None:
    for name in _METHODS:
        base = vars(MujocoTask)[name]
        wanted = [*inspect.signature(base).parameters]
        if name in ("observe", "reward") and inspect.getattr_static(task, name) is base:
            raise fault(task, name, None, f"is missing. Define {name}({', '.join(wanted)}).")
        try:
            inspect.signature(getattr(task, name)).bind(*wanted[1:])
        except TypeError:
            problem = f"must be a method that takes ({', '.join(wanted)})."
            raise fault(task, name, None, problem) from None


def _require_settings(task: MujocoTask) -> None:
    for name in ("frame_skip", "time_limit", "action_size"):
        value = getattr(task, name)
        if value is None and name == "action_size":
            continue
        if not (arguments.is_number(value) and 1 <= value < 2**62 and value == int(value)):
            raise refuse(task, name, "a whole number, 1 or more")
        if not isinstance(value, int):
            setattr(task, name, int(value))
    if not (arguments.is_number(task.push_interval) and task.push_interval > 0):
        raise refuse(task, "push_interval", "a number of seconds above 0")
    for name, limit in LIMITS.items():
        if not (arguments.is_number(value := getattr(task, name)) and 0 <= value <= limit):
            raise refuse(task, name, f"a number from 0 to {limit:g}")
    for name in ("parameters", "randomize", "noise_scales"):
        if not isinstance(getattr(task, name), Mapping):
            raise refuse(task, name, "a dictionary")


def _warn_of_typos(task: MujocoTask) -> None:
    """A misspelled optional method or attribute would silently have no effect."""
    unset = [
        name
        for name in _MEMBERS
        if inspect.getattr_static(type(task), name) is vars(MujocoTask)[name]
    ]
    for name in {*dir(type(task))} - {*dir(MujocoTask)}:
        if name[0] != "_" and (meant := intended(name, unset)) and not _is_used(task, name):
            where = f"{type(task).__name__}.{name}{place(task, name)}"
            warn(f"{where} is never used. Did you mean '{meant}'?")


def _is_used(task: MujocoTask, name: str) -> bool:
    members = [member for cls in type(task).__mro__ for member in vars(cls).values()]
    codes = [member.__code__ for member in members if inspect.isfunction(member)]
    return any(name in code.co_names for code in codes)
