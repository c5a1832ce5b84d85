"""What a run remembers of its evaluations, and which scores may be compared."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

# The settings that change what a score means.
_TASK = ["max_steps", "env_kwargs", "action_repeat", "scene", "player_args"]
_TASK += ["environment_parameters"]


@dataclass
class EvaluationRecord:
    """Checkpoints store these fields by name."""

    step: int | None = None  # of the latest evaluation
    scores: dict[str, Any] | None = None  # its `Scores`, as a dictionary
    work: int = 0  # that training had done by the latest scheduled one, in frames
    cost: int = 0  # the frames that it played
    is_pending: bool = False  # whether the run stopped with one due
    confirmed: float | None = None  # a score that has reached a target beyond doubt


def task_of(config: Mapping[str, Any]) -> str:
    """A text that is equal for two stored configs if their scores measure the same thing."""
    settings = {name: config.get(name) or None for name in _TASK}
    return json.dumps({"env": task_name(config["env"]), **settings}, default=repr)


def task_name(env: str) -> str:
    """Folders are ignored, since a file may have moved."""
    return PureWindowsPath(env).name.removeprefix("gymnasium:").lower()
