"""Which `MujocoTask` a name or an object refers to. MuJoCo loads only once one is needed."""

from functools import partial
from typing import Any

from .robots import find_robot
from .task import MujocoTask


def is_task(source: object) -> bool:
    """Whether it is a subclass of `MujocoTask`, an instance of one, or a partial of one."""
    source = source.func if isinstance(source, partial) else source
    return issubclass(source if isinstance(source, type) else type(source), MujocoTask)


def kind_of(task: Any) -> str:
    own: Any = task.func if isinstance(task, partial) else task
    return str(own.kind)


def task_of(given: object, name: str, kind: str) -> tuple[Any, dict[str, Any]] | None:
    """Return the task that `make` was given, and the settings that its canonical name implies."""
    if is_task(given):
        return given, {}
    if kind == "mimic" and name == kind:
        from .mimic.task import Mimic

        return Mimic, {}
    if kind == "legged" and find_robot(name):
        from .legged.task import Legged

        return Legged, {"robot": name}
    if kind != "gymnasium" and ":" in name and isinstance(given, str):
        from ..gymnasium import registry

        if not name.startswith("envpool:") and is_task(found := registry.resolve(name)):
            return found, {}
    return None
