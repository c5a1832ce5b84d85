"""Converting Gymnasium's spaces to a Spec, and validating observations against it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..batch import Array, Sensor
from ..errors import UserError
from . import actions
from .nesting import leaves, shape_of, unsupported


class Spaces:
    """One environment's observation and action spaces."""

    def __init__(self, name: str, observation_space: object, action_space: object) -> None:
        self._name = name
        self._parts = {
            ".".join(map(str, keys)) or "observation": (keys, self._sensor(space))
            for keys, space in leaves(observation_space)
        }
        if not self._parts:
            raise UserError(f"{name} observes nothing. Put a space in its observation_space.")
        spec, self.to_env_actions = actions.translate(name, action_space)
        sensors = {label: sensor for label, (_, sensor) in self._parts.items()}
        self.spec = replace(spec, observations=sensors)

    def read(self, observation: Any, rows: tuple[int, ...] = ()) -> list[Array]:
        """Validate each part of an observation, and copy it, since its buffer may be reused.

        For a batch of observations, `rows` is the shape of its leading axes.
        """
        values = []
        for label, (keys, sensor) in self._parts.items():
            try:
                value = observation
                for key in keys:
                    value = value[key]
                if value is None:  # numpy would read it as NaN
                    raise TypeError("it is None")
                value = np.array(value, sensor.dtype)
            except (LookupError, OverflowError, TypeError, ValueError) as error:
                raise self._mismatch(label, f"cannot be read ({error!r})") from error
            if value.shape != (shape := rows + sensor.shape):
                raise self._mismatch(label, f"has shape {value.shape}, not {shape}")
            values.append(value)
        return values

    def stack(self, rows: list[list[Array]]) -> dict[str, Array]:
        """Stack the results of `read` into one array [rows, *shape] for each sensor."""
        return self.label(map(np.array, zip(*rows, strict=True)))

    def label(self, parts: Iterable[Array]) -> dict[str, Array]:
        """Name each sensor's rows, and check the range of those that are categories."""
        stacked = dict(zip(self._parts, parts, strict=True))
        for label, (_, sensor) in self._parts.items():
            if sensor.categories:
                first, stop = sensor.categories
                for value in (stacked[label].min(), stacked[label].max()):
                    if not first <= value < stop:
                        raise self._mismatch(label, f"is {value}, outside {first} to {stop - 1}")
        return stacked

    def _mismatch(self, label: str, problem: str) -> UserError:
        part = "" if label == "observation" else f" '{label}'"
        return UserError(
            f"The observation{part} from {self._name} {problem}. "
            "Make reset() and step() return what observation_space declares."
        )

    def _sensor(self, space: object) -> Sensor:
        match space:
            case spaces.Box(shape=(_, _, channels)) if space.dtype == np.uint8 and channels <= 4:
                return Sensor(shape_of(space), "uint8")
            case spaces.Box() | spaces.MultiBinary():
                return Sensor(shape_of(space))
            case spaces.Discrete():
                return Sensor((), "int64", (int(space.start), int(space.start) + int(space.n)))
            case spaces.MultiDiscrete():
                stop = space.start.astype(np.int64) + space.nvec
                return Sensor(shape_of(space), "int64", (int(space.start.min()), int(stop.max())))
        raise unsupported(f"{self._name} observes", space, "read")
