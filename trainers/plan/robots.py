"""The files that robots and their clips are read from."""

import filecmp
import os
from dataclasses import replace

from ..config.schema import Config
from ..config.values import absolute, expanded
from ..contract import Source


def is_another(env: Source, previous: str) -> bool:
    """Most robots' files are called scene.xml, so the name alone does not identify one."""
    try:
        return env.kind == "legged" and not filecmp.cmp(env.name, previous, shallow=False)
    except OSError:
        return False


def with_absolute_files(config: Config) -> Config:
    """A run of mimic must find its clip and its model from any working directory."""
    settings = config.run.env_kwargs or {}
    files = {
        key: absolute(name)
        for key in ("motion", "robot")
        if isinstance(name := settings.get(key), str) and os.path.isfile(expanded(name))  # noqa: PTH113
    }
    if not files:
        return config
    return replace(config, run=replace(config.run, env_kwargs={**settings, **files}))
