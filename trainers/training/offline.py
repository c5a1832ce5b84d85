"""The stage of a run that takes no step in its environment."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..config.schema import OTHERS, Config
from ..contract import Parameter, UserError
from ..demonstrations.episodes import Demonstrations
from ..demonstrations.unity import UnityDemonstrations
from ..signals import StopRequest
from .collector import EnvInfo
from .learners import Learners


class OfflineCollector:
    """Every behavior always has news. The world gives its specs, and is filmed in."""

    def __init__(self, env: EnvInfo) -> None:
        self.env = env
        self.spent = {"physics": 0.0, "acting": 0.0}

    def advance(self, learners: Learners, stop: StopRequest) -> Collection[str]:
        return learners.keys()

    def stop(self) -> StopRequest:
        return StopRequest()

    def state(self) -> None:
        return None

    def rewind(self, state: Any) -> None:
        return None


class RecordedScene:
    """A Unity scene that is not running, as far as its recordings tell of it."""

    kind, fps = "editor", 10.0

    def __init__(self, config: Config, files: Sequence[Demonstrations]) -> None:
        """A lone behavior takes the name that the config gives, since a recording's may be old."""
        self.name, named = config.run.env, [it for it in config.behaviors if it != OTHERS]
        lone = named[0] if len(named) == 1 and len({it.behavior for it in files}) == 1 else None
        version = config.player.package_version if config.player else None
        # A layout has all that a spec has.
        self.specs: Mapping[str, Any] = {
            lone or it.behavior or "agent": scene
            for it in files[::-1]
            if isinstance(it, UnityDemonstrations) and (scene := it.scene(version))
        }

    def render(self) -> np.ndarray:
        raise UserError("Unity is not running.")

    def twin_recipe(self, seed: int) -> None:
        return None

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool) -> None:
        return None

    def statistics(self) -> Mapping[str, float]:
        return {}

    def save_logs(self, folder: Path) -> None:
        return None
