"""Changes to a Gymnasium task that need no code."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Tweaks:
    """docs/reference/environments.md explains each."""

    env_kwargs: Mapping[str, Any] = field(default_factory=dict)
    frame_stack: int = 1
    resize: tuple[int, ...] = ()  # height and width
    grayscale: bool = False
    action_repeat: int = 1
    idle_steps: int | None = None

    def in_use(self) -> list[str]:
        return [
            name for name, it in dataclasses.asdict(Tweaks()).items() if getattr(self, name) != it
        ]
