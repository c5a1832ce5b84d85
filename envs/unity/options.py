"""How Unity players are reached, started and set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..batch import Parameter


@dataclass(frozen=True)
class UnityOptions:
    """docs/reference/unity.md explains each."""

    copies: int = 1
    seed: int = 0
    host: str = "127.0.0.1"
    port: int | None = None
    max_steps: int | None = None
    timeout: float | None = None
    package_version: str | None = None  # to export for, and of a player that does not say
    learned_on: str | None = None  # of a stored brain that does not say
    one_tag_grids: str | None = None  # sensors, as "obs_0 obs_2" or "none"
    # Only these first environment parameters reach a game before its Awake and Start.
    parameters: Mapping[str, Parameter] = field(default_factory=dict)

    # For builds.
    scene: str | None = None
    show: bool = False
    graphics: bool | None = None  # None leaves them off until a camera sensor turns up
    player_args: Sequence[str] = ()
    restarts: int = 10

    # For the engine.
    time_scale: float = 20.0
    target_frame_rate: int = -1
    capture_frame_rate: int = 60
    quality: int | None = None
    width: int | None = None
    height: int | None = None
    areas: int = 1
