"""Restoring an environment by replaying its current episode from the same random state."""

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
from ..runtime.isolation import CopyState
from . import infos
from .factory import EnvFactory, accepts
from .failures import explain

_GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)
_INNER_ENV = ("env", "aec_env")  # what wrappers call the environment that they hold
_MAX_DEPTH = 3  # enough to find `self.terrain.randoms[0]`
_MAX_ITEMS = 256  # that are searched in a container


class EnvCopy(ABC):
    """The base class of one copy of an environment. A row holds all the actions of one step."""

    def __init__(self, factory: EnvFactory, env: Any, seed: int) -> None:
        self.env = env
        self._name, self._factory = factory.name, factory
        self._seed = seed
        self._time_limit = factory.max_steps or math.inf
        self._rng: RngState | None = None  # found once the environment is seeded
        self._start_rng_state: dict[str, Any] | None = None  # None if the seed began this episode
        self.state = CopyState(seed)  # its shard replaces this with that of its constructor
        self._start_globals: Mapping[str, Any] = {}
        self._observation: list[Array] = []
        self._return = 0.0
        self.steps = 0  # of this episode
        self.infos: infos.Sums = {}

    @abstractmethod
    def reset(self) -> object:
        """Begin an episode."""

    @abstractmethod
    def replay(self, row: Array) -> bool:
        """Take a step, and return whether the episode continues."""

    @abstractmethod
    def noop_actions(self) -> list[float]:
        """Return a row of actions that is valid in the current state."""

    @abstractmethod
    def _api_error(self, rule: str) -> UserError:
        """Build the error for an environment that breaks a rule of its API."""

    def snapshot(self) -> dict[str, Any]:
        """Return how this episode began, and a fingerprint of its current state."""
        seen = zlib.crc32(b"".join(part.tobytes() for part in self._observation))
        start: dict[str, Any] = {"seed": self._seed, "opening": self._start_rng_state}
        if drawn := self.state.as_data(self._start_globals):
            start["globals"] = drawn
        return {**start, "seen": seen, "earned": self._return, "infos": deepcopy(self.infos)}

    def restart_episode(self, snapshot: Mapping[str, Any]) -> None:
        """Begin the snapshot's episode again."""
        self._seed, self._rng = snapshot["seed"], None
        self.reset()  # so that it rebuilds whatever it derives from its seed
        if snapshot["opening"] is not None:
            RngState(self.env).restore(snapshot["opening"])
            self.state.seed(self._seed, snapshot.get("globals", {}))
            self.reset()

    @property
    def is_new(self) -> bool:
        return self._rng is None

    def close(self) -> None:
        self._factory.release(self.env)

    def _reset_env(self, expected: str) -> tuple[Any, dict[Any, Any]]:
        """Reset the environment. Only the first reset is seeded, and the rest continue its RNG."""
        self._start_rng_state = self._rng.state() if self._rng else None
        if not self._rng:
            self.state.seed(self._seed)
        self._start_globals = self.state.mark()
        self.steps, self._return = 0, 0.0
        try:
            result = self.env.reset(seed=None if self._rng else self._seed)
        except Exception as error:
            if isinstance(error, TypeError) and "unexpected keyword argument" in str(error):
                unwrapped = getattr(self.env, "unwrapped", self.env)
                if not accepts(unwrapped.reset, "seed"):
                    rule = "it must define reset(self, *, seed=None, options=None)"
                    raise self._api_error(rule) from error
            raise explain(self._name, "in reset()", error) from error
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not (is_pair and _is_info(result[1])):
            raise self._api_error(f"its reset() must return {expected}")
        self._rng = self._rng or RngState(self.env)
        return result[0], result[1] or {}


class RngState:
    """Saves and restores the random generators that an environment and its wrappers hold."""

    def __init__(self, env: Any) -> None:
        layers = [env]
        while hasattr(inner := _wrapped(layers[-1]), "step") and inner not in layers:
            layers.append(inner)
        # A reset may replace a generator, so remember its holder and key, under its path.
        self._locations = dict(_search(layers, "", 1 + _MAX_DEPTH))

    def state(self) -> dict[str, Any]:
        found = self._locations.items()
        return {path: _state(_members(holder).get(key)) for path, (holder, key) in found}

    def restore(self, states: Mapping[str, Any]) -> None:
        for path, (holder, key) in self._locations.items():
            state: Any = states.get(path)
            match _members(holder)[key], state:
                case np.random.Generator() as generator, {"bit_generator": _}:
                    generator.bit_generator.state = state
                case np.random.RandomState() as generator, {"has_gauss": _}:
                    generator.set_state(state)
                case random.Random() as generator, [version, words, spare]:
                    generator.setstate((version, tuple(words), spare))


def _is_info(value: object) -> bool:
    """Anything else may be the second half of an observation from the old Gym API."""
    is_empty = isinstance(value, list | tuple | set | str) and not value
    return is_empty or isinstance(value, Mapping | None)


def _wrapped(layer: object) -> object:
    return next((_members(layer)[key] for key in _INNER_ENV if key in _members(layer)), None)


def _search(holder: object, path: str, depth: int) -> Iterator[tuple[str, tuple[object, Any]]]:
    if len(members := _members(holder)) <= _MAX_ITEMS or not isinstance(holder, dict):
        for key, value in [*members.items()]:
            if isinstance(value, _GENERATORS) and not isinstance(value, random.SystemRandom):
                yield f"{path}.{key}", (holder, key)
            elif depth > 1 and key not in _INNER_ENV and not isinstance(value, type | ModuleType):
                yield from _search(value, f"{path}.{key}", depth - 1)


def _members(value: object) -> Mapping[Any, Any]:
    if isinstance(value, list | tuple):
        return dict(enumerate(value[:_MAX_ITEMS]))
    return value if isinstance(value, dict) else getattr(value, "__dict__", {})


def _state(generator: object) -> Any:
    match generator:
        case np.random.Generator():
            return generator.bit_generator.state
        case np.random.RandomState():
            return generator.get_state(legacy=False)
        case random.Random():
            return generator.getstate()
    return None
