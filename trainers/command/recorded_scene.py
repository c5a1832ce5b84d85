"""A Unity scene that is not running, so that an offline algorithm can learn from its recordings."""

from collections.abc import Sequence

import numpy as np

from ..config.schema import OTHERS, Config
from ..contract import UserError
from ..demonstrations.episodes import Demonstrations
from ..demonstrations.unity import UnityDemonstrations
from ..training.collector import EnvInfo


class RecordedScene(EnvInfo):
    kind, fps = "editor", 10.0

    def __init__(self, config: Config, files: Sequence[Demonstrations]) -> None:
        """A lone behavior takes the name that the config gives, since a recording's may be old."""
        named = [name for name in config.behaviors if name != OTHERS]
        lone = named[0] if len(named) == len({file.behavior for file in files}) == 1 else None
        version = config.player.package_version if config.player else None
        self.specs = {
            lone or file.behavior or "agent": spec
            for file in reversed(files)
            if isinstance(file, UnityDemonstrations) and (spec := file.scene(version))
        }

    def render(self) -> np.ndarray:
        raise UserError("Unity is not running.")
