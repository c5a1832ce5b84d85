"""The algorithms, one file each, and what the loop asks of them."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from ..errors import unknown

if TYPE_CHECKING:
    import torch

    from ..experience.rollout import Rollouts
    from ..layout import Layout
    from ..networks.policy import Policy

CLASSES = {"ppo": "PPO", "trpo": "TRPO", "npg": "NPG", "vpg": "VPG"}  # by module
_ALIASES = {"tnpg": "npg", "pg": "vpg"}


class Algorithm(Protocol):
    """Its attributes are its whole state. Those without a leading underscore are saved."""

    Settings: ClassVar[type[Any]]  # a frozen dataclass
    feeds_on: ClassVar[type[Rollouts]]
    actions: ClassVar[tuple[str, ...]]  # which of "continuous" and "discrete" it can learn
    policy: Policy

    def __init__(self, layout: Layout, settings: Any, generator: torch.Generator) -> None: ...

    def update(self, batch: Any, progress: float) -> dict[str, float]:
        """Learn from one batch, with `progress` of the budget spent. Returns what to log."""


def is_known(name: str) -> bool:
    return name.lower() in (*CLASSES, *_ALIASES)


def canonical(name: str) -> str:
    """The algorithm's own name, from any spelling of it."""
    spelt = _ALIASES.get(name.lower(), name.lower())
    if spelt not in CLASSES:
        raise unknown("algorithm", name, [*CLASSES, *_ALIASES], f"Choose {', '.join(CLASSES)}.")
    return spelt


def find(name: str) -> type[Algorithm]:
    name = canonical(name)
    found: type[Algorithm] = getattr(importlib.import_module(f".{name}", __name__), CLASSES[name])
    return found
