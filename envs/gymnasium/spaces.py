"""Converting Gymnasium's spaces to a Spec, and validating observations against it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from ..batch import Array
from ..errors import UserError
from . import actions
from .nesting import leaves
from .observations.sensors import sensor_for
from .observations.values import ValueReader, WrongValue


class Spaces:
    """One environment's observation and action spaces."""

    def __init__(self, name: str, observation_space: object, action_space: object) -> None:
        self._name = name
        self._parts = {
            ".".join(map(str, keys)) or "observation": (keys, ValueReader(sensor_for(name, space)))
            for keys, space in leaves(observation_space)
        }
        if not self._parts:
            raise UserError(f"{name} observes nothing. Put a space in its observation_space.")
        spec, self.to_env_actions = actions.translate(name, action_space)
        sensors = {label: reader.sensor for label, (_, reader) in self._parts.items()}
        self.spec = replace(spec, observations=sensors)

    def read(self, observation: Any, rows: tuple[int, ...] = ()) -> list[Array]:
        """Validate each part of an observation, and copy it, since its buffer may be reused.

        For a batch of observations, `rows` is the shape of its leading axes.
        """
        values = []
        for label, (keys, reader) in self._parts.items():
            try:
                value = observation
                for key in keys:
                    value = value[key]
                values.append(reader.read(value, rows))
            except WrongValue as problem:
                raise self._mismatch(label, str(problem)) from None
            except (LookupError, OverflowError, TypeError, ValueError) as error:
                raise self._mismatch(label, f"cannot be read ({error!r})") from error
        return values

    def read_terminal(self, observation: Any) -> list[Array] | None:
        """As `read`, or None if it is not valid, as when the agent has left its grid."""
        try:
            values = self.read(observation)
            self.label(values)
        except UserError:
            return None
        floats = (part for part in values if part.dtype.kind == "f")
        return None if any(0 in np.isfinite(part).tobytes() for part in floats) else values

    def stack(self, rows: list[list[Array]]) -> dict[str, Array]:
        """Stack the results of `read` into one array [rows, *shape] for each sensor."""
        return self.label(map(np.array, zip(*rows, strict=True)))

    def label(self, parts: Iterable[Array]) -> dict[str, Array]:
        """Name each sensor's rows, and check the range of those that are categories."""
        stacked = dict(zip(self._parts, parts, strict=True))
        for label, (_, reader) in self._parts.items():
            if reader.sensor.categories:
                try:
                    reader.require_in_range(stacked[label])
                except WrongValue as problem:
                    raise self._mismatch(label, str(problem)) from None
        return stacked

    def _mismatch(self, label: str, problem: str) -> UserError:
        part = "" if label == "observation" else f" '{label}'"
        return UserError(
            f"The observation{part} from {self._name} {problem}. "
            "Make reset() and step() return what observation_space declares."
        )
