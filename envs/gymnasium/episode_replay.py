"""What every copy has, however many agents it holds: a seed, and episodes that can be repeated."""

import logging
import math
import random
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from copy import deepcopy
from types import ModuleType
from typing import Any

import numpy as np

from ..batch import Array
from ..errors import UserError
from . import infos
from .factory import EnvFactory, accepts
from .failures import explain

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_INNER_ENV = ("env", "aec_env")  # what wrappers call the environment that they hold
_MAX_DEPTH = 3  # enough to find `self.terrain.randoms[0]`
_MAX_ITEMS = 256  # that are searched in a container


class EnvCopy(ABC):
    """A row holds all the actions of one step."""

    def __init__(self, recipe: EnvFactory, env: Any, seed: int) -> None:
        self.env = env
        self._name = recipe.name
        self._seed = seed
        self._time_limit = recipe.max_steps or math.inf
        self._streams: RngState | None = None  # found once the environment is seeded
        self._opening: dict[str, Any] | None = None  # theirs, if the seed did not open this episode
        self._seen: list[Array] = []
        self._earned = 0.0
        self.steps = 0  # of this episode
        self.infos: infos.Sums = {}

    @abstractmethod
    def reset(self) -> object:
        """Begin an episode."""

    @abstractmethod
    def replay(self, row: Array) -> bool:
        """Take a step, and say whether the episode goes on."""

    @abstractmethod
    def idle_row(self) -> list[float]:
        """One that may be played now."""

    @abstractmethod
    def _broke(self, rule: str) -> UserError:
        """What to say of an environment that departs from its API."""

    def bookmark(self) -> dict[str, Any]:
        """How this episode began, and a fingerprint of where it has got to."""
        seen = zlib.crc32(b"".join(part.tobytes() for part in self._seen))
        began = {"seed": self._seed, "opening": self._opening}
        return {**began, "seen": seen, "earned": self._earned, "infos": deepcopy(self.infos)}

    def reopen(self, bookmark: Mapping[str, Any]) -> None:
        """Begin the bookmarked episode again."""
        self._seed, self._streams = bookmark["seed"], None
        self.reset()  # what an environment makes from its seed, it makes now
        if bookmark["opening"] is not None:
            RngState(self.env).restore(bookmark["opening"])
            self.reset()

    def is_at(self, bookmark: Mapping[str, Any]) -> bool:
        own = self.bookmark()
        return all(own.get(mark) == bookmark.get(mark) for mark in ("seen", "earned", "present"))

    def close(self) -> None:
        try:
            if hasattr(self.env, "close"):
                self.env.close()
        except Exception as error:  # the work is done, and should not be lost over this
            logging.getLogger("troupe").warning("%s", explain(self._name, "in close()", error))

    def _open(self, returns: str) -> tuple[Any, dict[Any, Any]]:
        """Reset the environment. Only the first is seeded: the rest carry on its random stream."""
        self._opening = self._streams.state() if self._streams else None
        self.steps, self._earned = 0, 0.0
        try:
            result = self.env.reset(seed=None if self._streams else self._seed)
        except Exception as error:
            if isinstance(error, TypeError) and "unexpected keyword argument" in str(error):
                self._check_reset_signature()
            raise explain(self._name, "in reset()", error) from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise self._broke(f"its reset() must return {returns}")
        self._streams = self._streams or RngState(self.env)
        return result

    def _check_reset_signature(self) -> None:
        if not accepts(getattr(self.env, "unwrapped", self.env).reset, "seed"):
            raise self._broke("it must define reset(self, *, seed=None, options=None)")


class RngState:
    def __init__(self, env: Any) -> None:
        layers = [env]
        while hasattr(inner := _wrapped(layers[-1]), "step") and inner not in layers:
            layers.append(inner)
        # Each one's holder and its key there, by path, since a reset may put another in its place.
        self._places = dict(_search(layers, "", 1 + _MAX_DEPTH))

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
    return next((_members(layer)[key] for key in _INNER_ENV if key in _members(layer)), None)


def _search(holder: object, path: str, depth: int) -> Iterator[tuple[str, tuple[object, Any]]]:
    if len(members := _members(holder)) <= _MAX_ITEMS or not isinstance(holder, dict):
        for key, value in [*members.items()]:
            if isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
                yield f"{path}.{key}", (holder, key)
            elif depth > 1 and key not in _INNER_ENV and not isinstance(value, type | ModuleType):
                yield from _search(value, f"{path}.{key}", depth - 1)


def _members(thing: object) -> Mapping[Any, Any]:
    if isinstance(thing, list | tuple):
        return dict(enumerate(thing[:_MAX_ITEMS]))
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
