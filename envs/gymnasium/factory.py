"""Building a Gymnasium or PettingZoo environment from its name or from an object."""

import contextlib
import importlib
import inspect
import re
import sys
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import gymnasium

from ..errors import UserError, warn
from ..preprocessing import TaskOptions
from ..runtime import isolation
from ..runtime.module_values import ModuleValues
from . import registry, third_party
from .failures import explain
from .wrappers import atari

_RGB_ARRAY = {"render_mode": "rgb_array"}


@dataclass(frozen=True)
class EnvFactory:
    """Everything that a process needs to build a copy."""

    name: str
    max_steps: int | None = None
    timeout: float | None = None
    options: TaskOptions = field(default_factory=TaskOptions)
    renders: bool = True  # whether copy 0 should be able to
    maker: Callable[..., Any] | None = None  # what to call in place of looking up the name
    instance: Any = None  # the only copy, which belongs to the user
    is_sole: bool = False  # whether there must never be a second instance
    needs_processes: bool = False  # whether copies in one process would share their state
    module_values: ModuleValues | None = None  # last, so that the maker's modules load first

    def is_builtin(self) -> bool:
        is_named = self.maker is None and self.instance is None
        return is_named and registry.is_gymnasiums_own(self.name)

    def may_repeat(self) -> bool:
        """Whether `build` calls a function, which unlike a class may return one object twice."""
        return self.instance is None and not isinstance(self._creator(), str | type)

    def release(self, env: Any) -> None:
        """Close something that `build` returned, unless it is the user's."""
        try:
            if self.instance is None and hasattr(env, "close"):
                env.close()
        except Exception as error:  # the work is done, and should not be lost over this
            warn("%s", explain(self.name, "in close()", error))

    def build(self, renderable: bool) -> Any:
        if self.instance is not None:
            return self._adapt(self.instance)
        if renderable and self.renders:
            with contextlib.suppress(Exception), self._constructing(is_first=True):
                return self._build(renderable=True)  # one that cannot render can still be trained
        try:
            with self._constructing(is_first=renderable):
                return self._build(renderable=False)
        except Exception as error:
            key = re.search(r"unexpected keyword argument '(\w+)'", str(error))
            if key and isinstance(error, TypeError) and self.options.env_kwargs:
                raise UserError(f"{self.name} takes no '{key[1]}'. Check env_kwargs.") from error
            raise explain(self.name, "to start", error) from error

    def _creator(self) -> Callable[..., Any] | str:
        if self.maker is not None:
            return self.maker
        third_party.register(self.name)
        return registry.resolve(self.name)

    def _constructing(self, is_first: bool) -> contextlib.AbstractContextManager[None]:
        """Import the code. A seed that it gives the global generators decides the first copy."""
        creator, source = self._creator(), "" if self.maker else self.name.rpartition(":")[0]
        entry = gymnasium.spec(creator).entry_point if isinstance(creator, str) else None
        if isinstance(entry, str) and (module := entry.partition(":")[0]) not in sys.modules:
            with isolation.importing(source or self.name):
                importlib.import_module(module)
        return isolation.constructing((source or self.name) if is_first else None)

    def _build(self, renderable: bool) -> Any:
        creator, kwargs = self._creator(), deepcopy(dict(self.options.env_kwargs))
        if not isinstance(creator, str):
            arguments = (_render_option(creator) if renderable else {}) | kwargs
            env = creator(**arguments)
            # PettingZoo's functions take bare **kwargs, so only the instance lists its modes.
            missed = renderable and "render_mode" not in arguments and is_multi_agent(env)
            missed = missed and not self.is_sole
            if missed and "rgb_array" in render_modes(env) and accepts(creator, "render_mode"):
                getattr(env, "close", lambda: None)()
                env = creator(**_RGB_ARRAY, **deepcopy(dict(self.options.env_kwargs)))
            return self._adapt(env)
        spec = gymnasium.spec(creator)
        entry: Any = spec.entry_point
        if isinstance(entry, str):
            entry = gymnasium.envs.registration.load_env_creator(entry)
        arguments = _render_option(entry) if renderable and entry else {}
        arguments |= {"disable_env_checker": True, **kwargs}
        if self.max_steps:
            arguments["max_episode_steps"] = -1  # the copy enforces that limit itself
        if atari.is_game(entry):
            atari.silence()
            if self.options.atari_preprocessing:
                return atari.make(self.name, partial(gymnasium.make, spec), arguments)
        return self._adapt(gymnasium.make(spec, **arguments))

    def _adapt(self, env: Any) -> Any:
        if self.options.atari_preprocessing:
            return atari.preprocess(self.name, env)
        return third_party.adapt(env)


def is_multi_agent(env: object) -> bool:
    """In PettingZoo's API, a space is a method that takes an agent."""
    space = getattr(env, "observation_space", None)
    return callable(space) or (space is None and hasattr(env, "possible_agents"))


def render_modes(owner: object) -> Any:
    metadata = getattr(owner, "metadata", None)
    return (metadata.get("render_modes") if isinstance(metadata, dict) else None) or ()


def _render_option(creator: Callable[..., Any]) -> dict[str, Any]:
    """Return the `render_mode` argument for `creator`, if it takes one and can render images."""
    modes = render_modes(creator)
    # Bare **kwargs may be passed on to anything, so they count only if rgb_array is declared.
    accepted = accepts(creator, "render_mode", by_kwargs=bool(modes))
    return {**_RGB_ARRAY} if accepted and (not modes or "rgb_array" in modes) else {}


def accepts(function: Callable[..., Any], keyword: str, by_kwargs: bool = True) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return False
    has_kwargs = any(item.kind is item.VAR_KEYWORD for item in parameters.values())
    return keyword in parameters or (by_kwargs and has_kwargs)
