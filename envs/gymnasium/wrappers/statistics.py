"""Reading, restoring and freezing the running statistics in an environment's wrappers."""

import contextlib
import copy
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
from gymnasium import RewardWrapper
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorRewardWrapper

from ...batch import Env
from ...wrapper_state import Moments, WrapperState
from . import standardization
from .layers import attributes, layers

_GYMNASIUMS = ("obs_rms", "return_rms")  # the attributes of its two normalizers
_REWARD_WRAPPERS = (RewardWrapper, VectorRewardWrapper)
_RETURN = "discounted_reward"  # which NormalizeReward carries from a truncated episode to the next


class _Attribute:
    """Where each of some copies holds a RunningMeanStd: Gymnasium's, or one that is like it."""

    def __init__(self, holders: Sequence[Any], name: str) -> None:
        self.holders, self._name = holders, name

    def get(self) -> list[Any]:
        return [getattr(holder, self._name) for holder in self.holders]

    def set(self, values: Sequence[Any]) -> None:
        for holder, value in zip(self.holders, values, strict=True):
            setattr(holder, self._name, value)


class _RemoteAttribute(_Attribute):
    """The same, in the processes of an AsyncVectorEnv."""

    def get(self) -> list[Any]:
        return [*self.holders[0].get_attr(self._name)]

    def set(self, values: Sequence[Any]) -> None:
        self.holders[0].set_attr(self._name, [*values])


class _Entry(_Attribute):
    """The same, in a dictionary, as for each key of an observation."""

    def __init__(self, holders: Sequence[Any], name: str, key: object) -> None:
        super().__init__(holders, name)
        self._key = key

    def get(self) -> list[Any]:
        return [each[self._key] for each in super().get()]

    def set(self, values: Sequence[Any]) -> None:
        for each, value in zip(super().get(), values, strict=True):
            each[self._key] = value


class Wrappers:
    """Those of one environment, or of one vector environment. Create it before the first reset."""

    def __init__(self, env: Any) -> None:
        outer, self._attributes = layers(env), dict[str, _Attribute]()
        # A vector environment's copies are taken to have the same wrappers as one another.
        inner = [*map(layers, outer[-1].envs)] if isinstance(outer[-1], SyncVectorEnv) else []
        if isinstance(outer[-1], AsyncVectorEnv):
            for name in _GYMNASIUMS:
                if all(outer[-1].call("has_wrapper_attr", name)):
                    self._add(name, _RemoteAttribute(outer[-1:], name))
        for holders in [*zip(*map(reversed, inner), strict=False), *zip(reversed(outer))]:
            prefix = "reward_" if isinstance(holders[0], _REWARD_WRAPPERS) else ""
            for name, value in attributes(holders[0]).items():
                if all(_is_running(attributes(holder).get(name)) for holder in holders):
                    self._add(prefix + name, _Attribute(holders, name))
                elif isinstance(value, dict) and all(map(_is_running, value.values())):
                    for key in value:
                        self._add(f"{prefix}{name}_{key}", _Entry(holders, name, key))
        self._own: dict[str, list[Any]] = {}  # what the wrappers had, while they are frozen
        self._due: WrapperState | None = None  # to be loaded when the next episode begins
        self._at_start: dict[str, Any] = {}  # of this episode
        self._to_replay: Mapping[str, Any] = {}
        self._standardization = None
        if (state := self.state()) and len(state.observation_moments) == 1:
            self._standardization = standardization.find(outer + (inner[0] if inner else []))

    def __bool__(self) -> bool:
        return bool(self._attributes)

    def state(self) -> WrapperState | None:
        moments = {
            name: Moments.pooled([*map(_moments, attribute.get())])
            for name, attribute in self._attributes.items()
        }
        return WrapperState(moments, self._standardization) if moments else None

    def load(self, state: WrapperState) -> None:
        for name, attribute in self._matching(state).items():
            attribute.set([_fill(each, state.moments[name]) for each in attribute.get()])

    def freeze(self, state: WrapperState | None) -> None:
        """Stand-ins take the place of the wrappers' own statistics, which stay as they are."""
        while self._own:
            name, own = self._own.popitem()
            self._attributes[name].set(own)
        if state is None:
            return
        for name, attribute in self._matching(state).items():
            self._own[name] = attribute.get()
            stand_ins = [_fill(copy.copy(own), state.moments[name]) for own in self._own[name]]
            for stand_in in stand_ins:
                stand_in.update = _ignore
            attribute.set(stand_ins)

    def load_at_reset(self, state: WrapperState) -> None:
        self._due = None if state == self.state() else state

    def begin_episode(self) -> None:
        """Call this before each reset of a single environment."""
        if self._own:  # a frozen episode is no part of training
            return
        if self._due:
            self.load(self._due)
        self._due = None
        for name, attribute in self._attributes.items():
            [running], [holder] = attribute.get(), attribute.holders
            if name in self._to_replay:
                *moments, carried = copy.deepcopy(self._to_replay[name])
                running.mean, running.var, running.count = moments
                if carried is not None:
                    setattr(holder, _RETURN, carried)
            values = running.mean, running.var, running.count, vars(holder).get(_RETURN)
            self._at_start[name] = [np.array(x) if hasattr(x, "dtype") else x for x in values]

    def snapshot(self) -> dict[str, Any]:
        """What replaying the episode needs, exactly, as arrays and plain data."""
        return {"start": {**self._at_start}, "due": self._due and asdict(self._due)}

    @contextlib.contextmanager
    def replaying(self, snapshot: Mapping[str, Any]) -> Iterator[None]:
        """Any episode that begins in here has the statistics that the snapshot's began with."""
        self._to_replay = snapshot.get("start", {})
        try:
            yield
        finally:
            self._to_replay = {}
        self._due = WrapperState.from_data(snapshot["due"]) if snapshot.get("due") else None

    def _add(self, name: str, attribute: _Attribute) -> None:
        """From the innermost wrapper outwards. A name that recurs gains underscores."""
        name = name.lstrip("_")
        while name in self._attributes:
            name += "_"
        self._attributes[name] = attribute

    def _matching(self, state: WrapperState) -> dict[str, _Attribute]:
        """A policy that does not fit the environment is refused elsewhere, with the reason."""
        return {
            name: attribute
            for name, attribute in self._attributes.items()
            if name in state.moments
            and np.size(attribute.get()[0].mean) == len(state.moments[name].mean)
        }


class WrappedEnv(Env):
    """An Env whose copies may have such wrappers."""

    _has_statistics = True  # until it is known not to, which saves asking the workers again

    @abstractmethod
    def _call_wrappers(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of every `Wrappers`, and return the results in the copies' order."""

    def wrapper_state(self) -> WrapperState | None:
        results = self._call_wrappers("state") if self._has_statistics else []
        states: list[WrapperState] = [*filter(None, results)]
        self._has_statistics = bool(states)
        return WrapperState.pooled(states)

    def load_wrappers(self, state: WrapperState) -> None:
        self._call_wrappers("load", state)

    def freeze_wrappers(self, state: WrapperState | None) -> None:
        self._call_wrappers("freeze", state)


def _is_running(value: object) -> bool:
    found = attributes(value)
    moments = [found.get(name) for name in ("mean", "var", "count")]
    is_numeric = all(isinstance(each, np.ndarray | np.number | float | int) for each in moments)
    return is_numeric and hasattr(type(value), "update") and np.size(found["count"]) == 1


def _moments(running: Any) -> Moments:
    mean, variance = (tuple(np.ravel(each).tolist()) for each in (running.mean, running.var))
    return Moments(mean, variance, float(np.ravel(running.count)[0]))


def _fill(running: Any, moments: Moments) -> Any:
    shape, dtype = np.shape(running.mean), np.result_type(running.mean, np.float32)
    running.mean = np.array(moments.mean, dtype).reshape(shape)
    running.var = np.array(moments.variance, dtype).reshape(shape)
    running.count = moments.count
    return running


def _ignore(*_: object) -> None:
    """Takes the place of `update`. Unlike a lambda, it can be sent to another process."""
