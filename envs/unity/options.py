"""The settings for connecting to Unity players, launching them and configuring their engine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..batch import Parameter


@dataclass(frozen=True)
class UnityOptions:
    """docs/reference/unity.md explains each setting."""

    copies: int = 1
    seed: int = 0
    host: str = "127.0.0.1"
    port: int | None = None
    max_steps: int | None = None
    timeout: float | None = None
    package_version: str | None = None  # to export for, and to assume if a player reports none
    learned_on: str | None = None  # the package version of a stored policy that records none
    one_tag_grids: str | None = None  # sensors, as "obs_0 obs_2" or "none"
    # Only these initial environment parameters reach a game before its Awake and Start.
    parameters: Mapping[str, Parameter] = field(default_factory=dict)
    side_channels: Sequence[Any] = ()  # the user's: classes, instances, or file.py:Class

    # For builds.
    scene: str | None = None
    show: bool = False
    graphics: bool | None = None  # None leaves them off until a camera sensor turns up
    player_args: Sequence[str] = ()
    restarts: int = 10
    restarts_per_copy: bool = False
    restart_rate: int | None = None  # of one copy, in `restart_period` seconds
    restart_period: float = 60.0
    monitor: bool = False  # a window for the first copy only

    # For the engine.
    time_scale: float = 20.0
    target_frame_rate: int = -1
    capture_frame_rate: int = 60
    quality: int | None = None
    width: int | None = None
    height: int | None = None
    areas: int = 1
