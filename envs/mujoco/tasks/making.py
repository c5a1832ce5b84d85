"""Making a task with the user's settings, and compiling its model."""

import copy
import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import mujoco

from ... import arguments
from ...errors import UserError
from ...typos import intended
from ..task import MujocoTask
from .checks import place

_NOT_SETTINGS = ("behavior", "kind", "training", "parameters")


def make_task(source: type[MujocoTask] | MujocoTask, settings: Mapping[str, Any]) -> MujocoTask:
    """Each setting goes to the constructor, or else replaces an attribute or a parameter."""
    settings = dict(settings)
    if isinstance(source, MujocoTask):
        task = copy.deepcopy(source)
    else:
        takes = inspect.signature(source).parameters
        takes_all = any(each.kind is each.VAR_KEYWORD for each in takes.values())
        own = [key for key in settings if key in takes or (takes_all and not hasattr(source, key))]
        task = source(**{key: settings.pop(key) for key in own})
    known = [name for name in dir(task) if _is_setting(task, name)]
    for name, value in settings.items():
        if name in task.parameters:
            _require_like(0.0, name, value)
            task.parameters = {**task.parameters, name: value}
        elif name in known:
            _require_like(getattr(task, name), name, value)
            setattr(task, name, value)
        else:
            choices = sorted([*known, *task.parameters])
            meant = intended(name, choices)
            advice = f"Did you mean '{meant}'?" if meant else f"It has {', '.join(choices)}."
            raise UserError(f"{type(task).__name__} has no setting '{name}'. {advice}")
    arguments.require_whole(1, frame_skip=task.frame_skip, time_limit=task.time_limit)
    arguments.require_positive("a number of seconds", push_interval=task.push_interval)
    return task


def compile_model(task: MujocoTask) -> mujoco.MjModel:
    """Return a model that is the task's alone."""
    model = task.model() if callable(task.model) else task.model
    try:
        if isinstance(model, str) and model.lstrip().startswith("<"):
            model = mujoco.MjSpec.from_string(model)
        elif isinstance(model, str | os.PathLike):
            model = read_spec(_folder(task) / Path(model).expanduser())
        if isinstance(model, mujoco.MjSpec):
            return model.copy().compile()
    except (ValueError, UserError) as error:
        cause = error if isinstance(error, UserError) else _cause(error)
        raise UserError(f"The model{place(task, 'model')} does not load. {cause}") from error
    if not isinstance(model, mujoco.MjModel):
        raise UserError(
            f"The model{place(task, 'model')} is {model!r:.60}. "
            "Give the path of an MJCF file, an MjModel or an MjSpec."
        )
    return copy.copy(model)


def read_spec(path: Path) -> mujoco.MjSpec:
    """Read an MJCF file, and check that it compiles."""
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check the path.")
    try:
        spec = mujoco.MjSpec.from_file(str(path))
        spec.compile()
    except ValueError as error:
        raise UserError(f"MuJoCo cannot read {path}. {_cause(error)}") from error
    return spec


def _cause(error: Exception) -> str:
    return ". ".join(line.strip(" .") for line in str(error).strip().splitlines()) + "."


def _folder(task: MujocoTask) -> Path:
    """That of the class that names the model. A setting, or a notebook, uses the current one."""
    owner = next(cls for cls in type(task).__mro__ if "model" in vars(cls))
    file = getattr(inspect.getmodule(owner), "__file__", None)
    return Path(file).parent if file and task.model is not vars(task).get("model") else Path()


def _is_setting(task: MujocoTask, name: str) -> bool:
    value = inspect.getattr_static(task, name)
    return name[0] != "_" and name not in _NOT_SETTINGS and not hasattr(value, "__get__")


def _require_like(default: object, name: str, value: object) -> None:
    if isinstance(default, bool):
        arguments.require_bool(**{name: value})
    elif arguments.is_number(default) and not arguments.is_number(value):
        arguments.refuse(name, "a number", value)
    elif isinstance(default, Mapping):
        arguments.require_by_name(**{name: value})
