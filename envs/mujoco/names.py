"""Which `MujocoTask` a name or an object refers to. MuJoCo loads only once one is needed."""

import importlib.util
from functools import partial
from pathlib import Path
from typing import Any

from ..errors import UserError
from ..typos import intended
from .task import MujocoTask

MENAGERIE = "menagerie:"
_MODEL_SUFFIXES = (".xml", ".mjcf")


def is_task(source: object) -> bool:
    """Whether it is a subclass of `MujocoTask`, an instance of one, or a partial of one."""
    source = source.func if isinstance(source, partial) else source
    return issubclass(source if isinstance(source, type) else type(source), MujocoTask)


def kind_of(task: Any) -> str:
    return str((task.func if isinstance(task, partial) else task).kind)


def find_robot(name: str) -> str | None:
    """Return the canonical name of the model file, or of the `menagerie:` robot, that is meant."""
    if name.lower().endswith(_MODEL_SUFFIXES):
        if not (path := Path(name).expanduser().resolve()).is_file():
            raise UserError(f"There is no file {path}. Check the path.")
        return str(path)
    if not name.lower().startswith(MENAGERIE):
        return None
    if not (names := menagerie_names()):
        raise UserError(
            f"{name} needs a package that is missing. Run: pip install mujoco-menagerie"
        )
    if (robot := name[len(MENAGERIE) :].lower()) in names:
        return MENAGERIE + robot
    meant = intended_robot(robot)
    advice = f"Did you mean '{meant}'?" if meant else "To list them, run: mujoco-menagerie names"
    raise UserError(f"Menagerie has no robot '{robot}'. {advice}")


def menagerie_names() -> list[str]:
    """List Menagerie's robots, or none if its package is not installed."""
    if not importlib.util.find_spec("mujoco_menagerie"):
        return []
    import mujoco_menagerie

    return [*mujoco_menagerie.names()]


def intended_robot(name: str) -> str | None:
    """Find the robot that `name` stands for, if it has a typo or lacks the maker."""
    names = menagerie_names()
    by_model = [full for full in names if full.endswith(f"_{name.lower()}")]
    return by_model[0] if len(by_model) == 1 else intended(name, names)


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
