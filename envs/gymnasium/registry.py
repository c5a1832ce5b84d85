"""Resolving names: Gymnasium ids, `file.py:Class`, `module:function` and `module:Id`."""

import importlib
import pkgutil
import re
import sys
import textwrap
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec

from ..errors import UserError, warn
from ..runtime import isolation, user_code
from ..typos import intended
from . import third_party
from .failures import explain, location

# These are registered only so that Gymnasium can say that they have moved to another package.
_PLACEHOLDERS = ("GymV21Environment-v0", "GymV26Environment-v0")
_BROKEN_ENTRY_POINTS = (
    "gymnasium.envs._raise_mujoco_py_error",
    "gymnasium.envs.mujoco.pusher_v4:PusherEnv",  # it needs MuJoCo 2
)
_INITIAL_IDS = frozenset(gymnasium.registry)  # before users' modules register theirs
_VERSION = re.compile(r"-[vV](\d+)$")
_MODULE_VERSION = re.compile(r"_v\d+$")


def registered() -> dict[str, EnvSpec]:
    """Return Gymnasium's registry, without the entries that only raise an error."""
    return {
        env_id: spec
        for env_id, spec in gymnasium.registry.items()
        if env_id not in _PLACEHOLDERS and _entry_point(spec) not in _BROKEN_ENTRY_POINTS
    }


def latest_ids() -> list[str]:
    """List the newest id of each task."""
    by_version = sorted(registered().values(), key=lambda spec: spec.version or 0)
    return list({without_version(spec.id): spec.id for spec in by_version}.values())


def find_id(name: str) -> str | None:
    """Find the id that `name` spells, in any letter case. With no version, take the newest.

    An old version of a built-in task that cannot run also gives the newest, with a warning.
    """
    specs = registered()
    if exact := _match({env_id: env_id for env_id in specs}, name):
        return exact
    by_task = {without_version(env_id): env_id for env_id in latest_ids()}
    newest = _match(by_task, without_version(name))
    if not (newest and (version := _VERSION.search(name))):
        return newest
    if int(version[1]) >= (specs[newest].version or 0) or not _is_built_in(newest):
        return None
    warn("%s no longer runs in Gymnasium: using %s.", name, newest)
    return newest


def intended_id(name: str, ids: Iterable[str]) -> str | None:
    """Find the id that `name` stands for, if it has a typo, a wrong version or no namespace."""
    tasks = {without_version(env_id): env_id for env_id in ids}
    for choices in (tasks, {task.rpartition("/")[2]: env_id for task, env_id in tasks.items()}):
        if task := intended(without_version(name), choices):
            return choices[task]
    return None


def without_version(name: str) -> str:
    return _VERSION.sub("", name)


def canonical(name: str) -> str:
    """Give `source:attribute` an absolute path and exact spelling. This imports the source."""
    source, _, wanted = name.rpartition(":")
    if source.endswith(".py"):
        source = str(Path(source).expanduser().resolve())
    third_party.require_package(wanted, source)
    module = _import(source)
    if callable(getattr(module, wanted, None)):
        return f"{source}:{wanted}"
    members = {key: value for key, value in vars(module).items() if key[0] != "_"}
    callables = [key for key, value in members.items() if callable(value)]
    if spelling := _match({key: key for key in callables}, wanted):
        return f"{source}:{spelling}"
    # `robots.py:Ant` is a typo for a class in that file, and must not become Gymnasium's Ant.
    allow_built_in = source.partition(".")[0] == "gymnasium" or wanted != without_version(wanted)
    ids = [env_id for env_id in latest_ids() if allow_built_in or not _is_built_in(env_id)]
    if (env_id := find_id(wanted)) and (allow_built_in or env_id in ids):
        return f"{source}:{env_id}"
    local = [key for key in callables if getattr(members[key], "__module__", "") == module.__name__]
    if meant := intended(wanted, callables) or intended_id(wanted, ids):
        advice = f"Did you mean '{meant}'?"
    elif local:
        advice = f"It defines {textwrap.shorten(', '.join(local), 100, placeholder=' and more')}."
    else:
        advice = "Define it there, or check the name."
    raise UserError(f"{source} has no class, function or Gymnasium id '{wanted}'. {advice}")


def resolve(name: str) -> Callable[..., Any] | str:
    """Return the class or function that a canonical name points to, or else its Gymnasium id."""
    source, _, wanted = name.rpartition(":")
    creator = getattr(_import(source), wanted, None) if source else None
    return creator if callable(creator) else wanted


def is_gymnasiums_own(name: str) -> bool:
    """Return whether a canonical name is an id whose entry point is in `gymnasium.envs`."""
    env_id = resolve(name)
    spec = gymnasium.registry.get(env_id) if isinstance(env_id, str) else None
    return spec is not None and _entry_point(spec).startswith("gymnasium.envs.")


def _import(source: str) -> ModuleType:
    user_code.add_to_path(Path.cwd())
    try:
        with isolation.importing(source):
            return _import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    except Exception as error:
        raise _name_clash(source, error) or explain(source, "on import", error) from error
    except SystemExit as error:
        where = location(traceback.extract_tb(error.__traceback__))
        raise UserError(
            f"{source} exits when it is imported{where}. "
            'Put its script under if __name__ == "__main__".'
        ) from error


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        meant = intended(path.stem, [file.stem for file in path.parent.glob("*.py")])
        advice = f"Did you mean {meant}.py?" if meant else "Check the path."
        raise UserError(f"There is no file {path}. {advice}")
    return user_code.load_file(path)


def _import_module(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not (error.name and f"{name}.".startswith(f"{error.name}.")) or _name_clash(name, error):
            raise
    # PettingZoo's tasks have their version in the module's name, and old versions get removed.
    package, _, last = name.rpartition(".")
    folders = getattr(sys.modules.get(package), "__path__", [])
    siblings = [module.name for module in pkgutil.iter_modules(folders)]
    advice = "Install its package with pip, or give a file as path/to/file.py:Class."
    tasks = {_MODULE_VERSION.sub("", sibling): sibling for sibling in sorted(siblings, key=len)}
    if task := intended(_MODULE_VERSION.sub("", last), tasks):
        advice = f"Did you mean '{package}.{tasks[task]}'?"
    raise UserError(f"There is no module '{name}'. {advice}")


def _name_clash(source: str, error: Exception) -> UserError | None:
    """In a checkout, troupe's top-level packages shadow a user's packages of the same names."""
    top = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else ""
    if top not in ("envs", "trainers") or not user_code.IN_CHECKOUT:
        return None
    return UserError(
        f"{source} needs its own package '{top}', but under run.py that name is troupe's. "
        "Run `pip install .` in troupe's folder, and then use the `troupe` command."
    )


def _is_built_in(env_id: str) -> bool:
    entry_point = _entry_point(gymnasium.registry[env_id])
    return env_id in _INITIAL_IDS and entry_point.startswith("gymnasium.envs.")


def _match(choices: dict[str, str], name: str) -> str | None:
    """Look `name` up exactly, or else in any letter case if that is unambiguous."""
    matches = [value for key, value in choices.items() if key.lower() == name.lower()]
    return choices.get(name) or (matches[0] if len(matches) == 1 else None)


def _entry_point(spec: EnvSpec) -> str:
    entry = spec.entry_point
    if isinstance(entry, str):
        return entry
    return f"{getattr(entry, '__module__', '')}.{getattr(entry, '__name__', '')}"
