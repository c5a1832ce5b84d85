"""The random generators that an environment and its wrappers hold, and their states as data."""

import random
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

_KINDS = (np.random.Generator, np.random.RandomState, random.Random)
_INNER = ("env", "aec_env")  # what wrappers call the environment that they hold
_DEPTH = 3  # as far as `self.terrain.randoms[0]`
_LONGEST = 256  # container that is searched


class Streams:
    def __init__(self, env: Any) -> None:
        layers = [env]
        while hasattr(inner := _wrapped(layers[-1]), "step") and inner not in layers:
            layers.append(inner)
        # Each one's holder and its key there, by path, since a reset may put another in its place.
        self._places = dict(_search(layers, "", 1 + _DEPTH))

    def state(self) -> dict[str, Any]:
        return {path: _state(_members(it).get(key)) for path, (it, key) in self._places.items()}

    def restore(self, states: Mapping[str, Any]) -> None:
        for path, (holder, key) in self._places.items():
            state: Any = states.get(path)
            match _members(holder)[key], state:
                case np.random.Generator() as stream, {"bit_generator": _}:
                    stream.bit_generator.state = state
                case np.random.RandomState() as stream, {"has_gauss": _}:
                    stream.set_state(state)
                case random.Random() as stream, [version, words, spare]:
                    stream.setstate((version, tuple(words), spare))


def _wrapped(layer: object) -> object:
    return next((_members(layer)[key] for key in _INNER if key in _members(layer)), None)


def _search(holder: object, path: str, depth: int) -> Iterator[tuple[str, tuple[object, Any]]]:
    if len(members := _members(holder)) <= _LONGEST or not isinstance(holder, dict):
        for key, value in [*members.items()]:
            if isinstance(value, _KINDS) and not isinstance(value, random.SystemRandom):
                yield f"{path}.{key}", (holder, key)
            elif depth > 1 and key not in _INNER and not isinstance(value, type | ModuleType):
                yield from _search(value, f"{path}.{key}", depth - 1)


def _members(thing: object) -> Mapping[Any, Any]:
    if isinstance(thing, list | tuple):
        return dict(enumerate(thing[:_LONGEST]))
    return thing if isinstance(thing, dict) else getattr(thing, "__dict__", {})


def _state(stream: object) -> Any:
    match stream:
        case np.random.Generator():
            return stream.bit_generator.state
        case np.random.RandomState():
            return stream.get_state(legacy=False)
        case random.Random():
            return stream.getstate()
    return None
