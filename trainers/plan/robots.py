"""The files that robots and their clips are read from."""

import os
from dataclasses import replace

from ..config.schema import Config
from ..config.values import absolute, expanded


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
