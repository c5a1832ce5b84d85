"""Translation between Gymnasium's spaces and a Spec."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ..batch import Array, Sensor, Spec
from ..errors import UserError

Keys = tuple[Any, ...]  # the way to one part of a Dict or Tuple observation

_UNBOUNDED = 1e30  # some environments spell infinity as the largest float


class Spaces:
    """One environment's observation and action spaces."""

    def __init__(self, name: str, observation_space: object, action_space: object) -> None:
        self._name = name
        self._parts = {
            ".".join(map(str, keys)) or "observation": (keys, self._sensor(space))
            for keys, space in _leaves(observation_space)
        }
        if not self._parts:
            raise UserError(f"{name} observes nothing. Put a space in its observation_space.")
        actions, self.spell_actions = self._actions(action_space)
        sensors = {label: sensor for label, (_, sensor) in self._parts.items()}
        self.spec = replace(actions, observations=sensors)

    def read(self, observation: Any) -> list[Array]:
        """A checked copy of each part of an observation, whose buffer may be used again."""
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
            if value.shape != sensor.shape:
                raise self._mismatch(label, f"has shape {value.shape}, not {sensor.shape}")
            values.append(value)
        return values

    def stack(self, rows: list[list[Array]]) -> dict[str, Array]:
        """Results of `read` as one array for each sensor, [rows, *shape]."""
        stacked = dict(zip(self._parts, map(np.array, zip(*rows, strict=True)), strict=True))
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
                return Sensor(_shape(space), "uint8")
            case spaces.Box() | spaces.MultiBinary():
                return Sensor(_shape(space))
            case spaces.Discrete():
                return Sensor((), "int64", (int(space.start), int(space.start) + int(space.n)))
            case spaces.MultiDiscrete():
                stop = space.start.astype(np.int64) + space.nvec
                return Sensor(_shape(space), "int64", (int(space.start.min()), int(stop.max())))
        raise UserError(
            f"{self._name} observes {_describe(space)}, which troupe cannot read. Use Box, "
            "Discrete, MultiDiscrete or MultiBinary from gymnasium.spaces, or a Dict or Tuple."
        )

    def _actions(self, space: object) -> tuple[Spec, Callable[[Array], Any]]:
        """The Spec's actions, and a function from our rows to a new sequence of the space's."""
        match space:
            case spaces.Box():
                whole = not np.issubdtype(space.dtype, np.floating)
                spec = Spec({}, _bounds(space.low), _bounds(space.high), whole_numbers=whole)
                return _shaped(spec, space), lambda rows: _spell_box(space, rows)
            case spaces.Discrete():
                first = int(space.start)
                spec = Spec({}, branches=(int(space.n),), action_shape=(), first_choice=first)
                return spec, lambda rows: [int(index) + first for index in rows[:, 0].tolist()]
            case spaces.MultiDiscrete() if space.start.min() == space.start.max():
                branches = tuple(space.nvec.ravel().tolist())
                spec = Spec({}, branches=branches, first_choice=int(space.start.min()))
                return _shaped(spec, space), lambda rows: _spell_choices(space, rows)
        raise UserError(
            f"{self._name} acts in {_describe(space)}, which troupe cannot drive. Use Box, "
            "Discrete, or MultiDiscrete with one start, from gymnasium.spaces."
        )


def _leaves(space: object, keys: Keys = ()) -> Iterator[tuple[Keys, object]]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in parts:
            yield from _leaves(part, (*keys, key))
    else:
        yield keys, space


def _describe(space: object) -> str:
    kind = type(space)
    if isinstance(space, spaces.Space):
        return f"a {kind.__name__} space"
    return f"a {kind.__module__}.{kind.__name__}"


def _shape(space: spaces.Space[Any]) -> tuple[int, ...]:
    return tuple(map(int, space.shape or ()))


def _shaped(spec: Spec, space: spaces.Space[Any]) -> Spec:
    shape = _shape(space)
    return spec if len(shape) == 1 else replace(spec, action_shape=shape)


def _bounds(bounds: Array) -> tuple[float, ...]:
    flat = bounds.astype(np.float64).ravel()
    return tuple(np.where(np.abs(flat) < _UNBOUNDED, flat, np.copysign(np.inf, flat)).tolist())


def _spell_box(space: spaces.Box, rows: Array) -> Array:
    actions = rows.reshape(len(rows), *space.shape)
    if space.dtype != np.float32:  # a bound rounded to float32 may lie outside the space
        actions = actions if np.issubdtype(space.dtype, np.floating) else actions.round()
        actions = actions.clip(space.low, space.high)
    return actions.astype(space.dtype)


def _spell_choices(space: spaces.MultiDiscrete[Any], rows: Array) -> Array:
    actions: Array = rows.reshape(len(rows), *space.shape).astype(space.dtype) + space.start
    return actions
