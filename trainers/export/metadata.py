"""What a plain model says about itself. docs/reference/onnx.md describes each key."""

import json
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..contract import ActionPart, Sensor, Spec
from ..policies import wrappers
from ..reports.about import troupe_version

VERSION = 1
# The settings that change what a policy sees or how often it acts, with their neutral values.
_PREPROCESSING = {
    "atari_preprocessing": False,
    "grayscale": False,
    "resize": (),
    "frame_stack": 1,
    "action_repeat": 1,
}


def describe(
    spec: Spec,
    sensors: Mapping[str, Sensor],
    actions: Mapping[str, ActionPart],
    state_size: int,
    settings: Mapping[str, Any],
) -> dict[str, str]:
    """`sensors` and `actions` have the names of the model's inputs and outputs."""
    values = {
        "format_version": VERSION,
        "observation_space": {name: _observation(sensor) for name, sensor in sensors.items()},
        "action_space": {name: _action(spec, part) for name, part in actions.items()},
        "state_size": state_size,
        "preprocessing": preprocessing(settings) if settings else None,
    }
    if statistics := wrappers.left_out(spec):
        values["wrapper_statistics"] = statistics
    if spec.metadata:
        values["task"] = json.loads(spec.metadata)
    encoded = {key: json.dumps(value, allow_nan=False) for key, value in values.items()}
    return encoded | {"troupe_version": troupe_version()}


def preprocessing(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The steps that the run applied outside its policy, in their order."""
    values = {name: settings.get(name) for name in _PREPROCESSING}
    return {
        name: value for name, value in values.items() if value and value != _PREPROCESSING[name]
    }


def action_dtype(part: ActionPart) -> str:
    return "int64" if part.whole else "float32"


def _observation(sensor: Sensor) -> dict[str, Any]:
    array = {"shape": sensor.shape, "dtype": sensor.dtype}
    if not sensor.categories:
        return {"type": "Box", **array}
    first, stop = sensor.categories
    kind = "MultiDiscrete" if sensor.shape else "Discrete"
    return {"type": kind, **array, "n": stop - first, "start": first}


def _action(spec: Spec, part: ActionPart) -> dict[str, Any]:
    def shaped(values: Any) -> Any:
        return np.array(values[: len(part.firsts)], object).reshape(part.shape).tolist()

    def bounds(values: tuple[float, ...]) -> Any:
        kind = int if part.whole else float
        return shaped([kind(x) if math.isfinite(x) else None for x in values[part.column :]])

    array = {"shape": part.shape, "dtype": action_dtype(part), "path": part.path}
    branch, sizes = part.column - spec.continuous, spec.branches
    if branch < 0:
        # An `envs.Env` with both kinds of action takes them as one row of floats.
        low, high = (*spec.low, *(0 for _ in sizes)), (*spec.high, *(size - 1 for size in sizes))
        return {"type": "Box", **array, "low": bounds(low), "high": bounds(high)}
    if branch >= len(sizes) - spec.switches:
        return {"type": "MultiBinary", **array}
    kind = "MultiDiscrete" if part.shape else "Discrete"
    return {"type": kind, **array, "n": shaped(sizes[branch:]), "start": shaped(part.firsts)}
