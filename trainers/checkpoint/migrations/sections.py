"""Changing the settings of a checkpoint's config, and of each of its behaviors."""

from collections.abc import Callable

from .early import Data


def in_every_section(config: Data, change: Callable[[Data], Data]) -> Data:
    config = change(config)
    if sections := config.get("behaviors"):
        return config | {"behaviors": {name: change(own) for name, own in sections.items()}}
    return config
