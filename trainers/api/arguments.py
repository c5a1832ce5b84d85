"""Checking the library's arguments, which may be any Python objects."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from .. import algorithms, plugins
from ..config.run_settings import PREPROCESSING, UnitySettings
from ..config.values import convert, expanded, spelling
from ..contract import UserError
from ..fit import Result
from ..plan.request import Request, is_ready
from ..policies.policy import Policy
from ..setting_fields import fields
from ..tuning.folder import winning_run

StrPath = str | os.PathLike[str]
Policies = Policy | Mapping[str, Policy] | Result
# The arguments of `envs.make` that are not settings, and the field of a request for each.
_CONNECTION = {"show": "graphic", "show_from": "render_episode", "port": "port", "host": "host"}
ENV_OPTIONS = {"copies", "env_seed", "max_steps", "scene", "timeout", *PREPROCESSING, *_CONNECTION}
ENV_OPTIONS |= fields(UnitySettings).keys() - {"recorded_on"}


def wrong(name: str, wanted: str, value: object) -> UserError:
    return UserError(f"{name} must be {wanted}, not {' '.join(repr(value).split()):.80}.")


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong(name, "True or False", value)
    return bool(value)


def text(name: str, value: object, wanted: str = "a name or a path") -> str:
    given = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not (isinstance(given, str) and given.strip() and _can_be_path(given)):
        raise wrong(name, wanted, value)
    return str(expanded(given))


def _can_be_path(text: str) -> bool:
    try:
        parts = os.fsencode(text).replace(b"\\", b"/").split(b"/")
    except UnicodeError:
        return False
    return "\0" not in text and len(text) < 4000 and max(map(len, parts)) < 256


def optional_text(name: str, value: object) -> str | None:
    return None if value is None else text(name, value)


def run(name: str, value: object, store_dir: object) -> str:
    """A stored policy's name. That of a search stands for its winner."""
    given = text(name, value)
    return winning_run(Path(text("store_dir", store_dir)), given) or given


def policies(name: str, value: object) -> dict[str, Policy]:
    """By behavior. A lone policy serves any."""
    if isinstance(value, Policy):
        return {getattr(value.provenance, "behavior", ""): value}
    found = value.policies if isinstance(value, Result) else value
    pairs = found.items() if isinstance(found, Mapping) else ()
    if not pairs or not all(isinstance(key, str) and isinstance(it, Policy) for key, it in pairs):
        raise wrong(name, "a policy, a dictionary of them, a Result or a run's name", value)
    return dict(pairs)


def request_fields(
    env: object, options: Mapping[str, Any], start: Mapping[str, Policy] | None = None
) -> dict[str, Any]:
    """The fields of a `Request` for an environment, its options and any other settings.

    By default the environment is the maker that the policies in `start` trained on. Its name is
    not enough, since importing it again would lose what a script has set.
    """
    trained_on = getattr(next(iter(start.values())).provenance, "env", None) if start else None
    if env is None and callable(trained_on):
        env = trained_on
    if not is_ready(env) and hasattr(env, "specs") and not isinstance(env, type):
        raise UserError(
            f"The environment must inherit from envs.Env, and {type(env).__name__} does not. "
            "Subclass envs.Env, or give a Gymnasium environment."
        )
    if is_ready(env) and (fixed := ENV_OPTIONS.intersection(map(spelling, options))):
        raise UserError(f"The environment is made already. Give {min(fixed)} to `envs.make`.")
    options, channel_objects = _without_channel_objects(options)
    values = settings({key: value for key, value in options.items() if key not in _CONNECTION})
    if isinstance(env, str | os.PathLike):
        values["env"], env = text("env", env), None
    connection = {
        name: convert(fields(Request)[name], options[key], key)
        for key, name in _CONNECTION.items()
        if key in options
    }
    is_same = env is not None and env is trained_on
    objects = {"env_object": env, "is_same_object": is_same, "channel_objects": channel_objects}
    return {"settings": values, **objects, **connection}


def _without_channel_objects(options: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[Any, ...]]:
    """A config holds the names of side channels' classes, and no instance."""
    if isinstance(given := options.get("side_channels"), str | None):
        return dict(options), ()
    items = given if isinstance(given, list | tuple) else [given]
    items = [plugins.name_of(item) if isinstance(item, type) else item for item in items]
    names = [item for item in items if isinstance(item, str)]
    objects = tuple(item for item in items if not isinstance(item, str))
    return {**options, "side_channels": names}, objects


def settings(values: Mapping[Any, Any]) -> dict[str, Any]:
    """As a config file would give them: with names for classes, and without numpy or paths."""
    found: dict[str, Any] = {}
    for key, value in values.items():
        if not isinstance(key, str):
            raise wrong("The name of a setting or a behavior", "text", key)
        name = spelling(key)
        if isinstance(value, type) and name in ("algorithm", *plugins.CLASSES):
            found[key] = (algorithms if name == "algorithm" else plugins).name_of(value)
        elif isinstance(value, Mapping) and name != "env_kwargs":
            found[key] = settings(value)
        else:
            found[key] = _plain(value)
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [*map(_plain, value)]
    if isinstance(value, np.ndarray | np.generic | Tensor):
        return value.tolist()
    return os.fspath(value) if isinstance(value, os.PathLike) else value
