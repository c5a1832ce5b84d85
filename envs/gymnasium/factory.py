"""From a name to the object that steps."""

import contextlib
import inspect
import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

import gymnasium

from ..errors import UserError
from ..preprocessing import TaskOptions
from . import registry, third_party
from .failures import explain

_PICTURES = {"render_mode": "rgb_array"}


@dataclass(frozen=True)
class EnvFactory:
    """All that any process needs to build a copy."""

    name: str
    max_steps: int | None = None
    timeout: float | None = None
    tweaks: TaskOptions = field(default_factory=TaskOptions)

    def build(self, drawable: bool) -> Any:
        if drawable:
            with contextlib.suppress(Exception):  # one that refuses to draw can still be trained
                return self._build(drawable=True)
        try:
            return self._build(drawable=False)
        except Exception as error:
            if self.tweaks.env_kwargs and (key := _unexpected_keyword(error)):
                raise UserError(f"{self.name} takes no '{key}'. Check env_kwargs.") from error
            raise explain(self.name, "to start", error) from error

    def _build(self, drawable: bool) -> Any:
        third_party.register(self.name)
        maker, given = registry.resolve(self.name), deepcopy(dict(self.tweaks.env_kwargs))
        if not isinstance(maker, str):
            options = (_render_option(maker) if drawable else {}) | given
            env = maker(**options)
            # PettingZoo's makers take bare **kwargs, so only what they make can promise pictures.
            if drawable and "render_mode" not in options and _could_draw(env, maker):
                getattr(env, "close", lambda: None)()
                env = maker(**_PICTURES, **deepcopy(dict(self.tweaks.env_kwargs)))
            return third_party.adapted(env)
        spec = gymnasium.spec(maker)
        entry: Any = spec.entry_point
        if isinstance(entry, str):
            entry = gymnasium.envs.registration.load_env_creator(entry)
        options = _render_option(entry) if drawable and entry else {}
        options |= {"disable_env_checker": True, **given}
        if self.max_steps:
            options["max_episode_steps"] = -1  # `SingleAgentCopy` keeps that limit
        return third_party.adapted(gymnasium.make(spec, **options))


def has_many_agents(env: object) -> bool:
    """In PettingZoo's API, a space is a method that takes an agent."""
    space = getattr(env, "observation_space", None)
    return callable(space) or (space is None and hasattr(env, "possible_agents"))


def _could_draw(env: object, maker: Callable[..., Any]) -> bool:
    return has_many_agents(env) and "rgb_array" in _modes(env) and accepts(maker, "render_mode")


def _modes(thing: object) -> Any:
    metadata = getattr(thing, "metadata", None)
    return (metadata.get("render_modes") if isinstance(metadata, dict) else None) or ()


def _unexpected_keyword(error: Exception) -> str | None:
    match = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    return match[1] if match and isinstance(error, TypeError) else None


def _render_option(maker: Callable[..., Any]) -> dict[str, Any]:
    """The argument that asks `maker` for pictures, if it takes one and can draw them."""
    modes = _modes(maker)
    if modes and "rgb_array" not in modes:
        return {}
    # Bare **kwargs may be passed on to anything, so they count only if pictures are promised.
    accepted = accepts(maker, "render_mode", by_kwargs=bool(modes))
    return {**_PICTURES} if accepted else {}


def accepts(function: Callable[..., Any], keyword: str, by_kwargs: bool = True) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return False
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return keyword in parameters or (by_kwargs and open_ended)
