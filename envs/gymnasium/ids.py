"""Ids in Gymnasium's registry, however they are spelt."""

import logging
import re

import gymnasium
from gymnasium.envs.registration import EnvSpec

# Registered only so that Gymnasium can say that they have moved to another package.
_PLACEHOLDERS = ("GymV21Environment-v0", "GymV26Environment-v0")


def registered() -> dict[str, EnvSpec]:
    return {name: spec for name, spec in gymnasium.registry.items() if name not in _PLACEHOLDERS}


def latest() -> list[str]:
    """The newest id of each task."""
    by_age = sorted(registered().values(), key=lambda spec: spec.version or 0)
    return list({_task(spec.id): spec.id for spec in by_age}.values())


def current(name: str) -> str | None:
    """The id that `name` stands for, in any letter case, with an old version or with none.

    Gymnasium's own old versions give way to the newest, with a notice. Another package's versions
    may be different tasks, so one that is registered stands.
    """
    specs = registered()
    spellings = [name] if name in specs else [id for id in specs if id.lower() == name.lower()]
    if len(spellings) == 1 and not _is_gymnasiums_own(specs[spellings[0]]):
        return spellings[0]

    matches = [id for id in latest() if _task(id).lower() == _task(name).lower()]
    matches = [id for id in matches if _task(id) == _task(name)] or matches
    if len(matches) != 1:
        return None
    newest = specs[matches[0]]
    if version := re.search(r"-[vV](\d+)$", name):
        if newest.version is None or int(version[1]) > newest.version:
            return None
        if int(version[1]) < newest.version:
            logging.getLogger("troupe").warning("%s is out of date: using %s.", name, newest.id)
    return newest.id


def _task(name: str) -> str:
    return re.sub(r"-[vV]\d+$", "", name)


def _is_gymnasiums_own(spec: EnvSpec) -> bool:
    entry = spec.entry_point
    module = entry if isinstance(entry, str) else getattr(entry, "__module__", "")
    return module.startswith("gymnasium.envs")
