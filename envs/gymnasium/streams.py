"""The random generators that an environment and its wrappers hold, and their states as data."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)
_DEPTH = 2  # as far as `self.terrain.random`


class Streams:
    def __init__(self, env: Any) -> None:
        self._places: dict[str, tuple[object, str]] = {}  # an owner and its attribute, by path
        layers = [env]
        while hasattr(inner := _attributes(layers[-1]).get("env"), "step") and inner not in layers:
            layers.append(inner)
        for number, layer in enumerate(layers):
            self._places.update(_search(layer, str(number), _DEPTH))

    def state(self) -> dict[str, Any]:
        return {path: _state(getattr(*place, None)) for path, place in self._places.items()}

    def restore(self, states: Mapping[str, Any]) -> None:
        for path, place in self._places.items():
            state: Any = states.get(path)
            match getattr(*place), state:
                case np.random.Generator() as stream, {"bit_generator": _}:
                    stream.bit_generator.state = state
                case np.random.RandomState() as stream, {"has_gauss": _}:
                    stream.set_state(state)
                case random.Random() as stream, [version, words, spare]:
                    stream.setstate((version, tuple(words), spare))


def _search(owner: object, path: str, depth: int) -> Iterator[tuple[str, tuple[object, str]]]:
    for name, value in _attributes(owner).items():
        if isinstance(value, _KINDS) and not isinstance(value, random.SystemRandom):
            yield f"{path}.{name}", (owner, name)
        elif depth > 1 and name != "env":
            yield from _search(value, f"{path}.{name}", depth - 1)


def _attributes(thing: object) -> Mapping[str, Any]:
    return {**getattr(thing, "__dict__", {})}


def _state(stream: object) -> Any:
    match stream:
        case np.random.Generator():
            return stream.bit_generator.state
        case np.random.RandomState():
            return stream.get_state(legacy=False)
        case random.Random():
            return stream.getstate()
    return None
