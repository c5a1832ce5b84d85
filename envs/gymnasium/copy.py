"""One copy of a Gymnasium environment, held to the API."""

import contextlib
import inspect
import logging
import math
import re
import zlib
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium

from ..batch import Array
from ..errors import UserError
from ..tweaks import Tweaks
from . import families, infos, user_code
from .failures import explain
from .lens import Lens
from .spaces import Spaces
from .streams import Streams

_MEMBERS = ("observation_space", "action_space", "reset", "step")


@dataclass(frozen=True)
class Recipe:
    """All that any process needs to build a copy."""

    name: str
    max_steps: int | None = None
    timeout: float | None = None
    tweaks: Tweaks = field(default_factory=Tweaks)

    def build(self, drawable: bool) -> Any:
        if drawable:
            with contextlib.suppress(Exception):  # one that refuses to draw can still be trained
                return self._build(drawable=True)
        return self._build(drawable=False)

    def _build(self, drawable: bool) -> Any:
        families.register(self.name)
        maker, given = user_code.resolve(self.name), deepcopy(dict(self.tweaks.env_kwargs))
        if not isinstance(maker, str):
            return families.adapted(maker(**(_render_option(maker) if drawable else {}) | given))
        spec = gymnasium.spec(maker)
        entry: Any = spec.entry_point
        if isinstance(entry, str):
            entry = gymnasium.envs.registration.load_env_creator(entry)
        options = _render_option(entry) if drawable and entry else {}
        options |= {"disable_env_checker": True, **given}
        if self.max_steps:
            options["max_episode_steps"] = -1  # `Copy` keeps that limit
        return families.adapted(gymnasium.make(spec, **options))


class Copy:
    """Whatever the environment does wrong comes out as a UserError."""

    def __init__(self, recipe: Recipe, seed: int, drawable: bool = False) -> None:
        self._name = name = recipe.name
        self._seed = seed
        self._time_limit = recipe.max_steps or math.inf
        self._streams: Streams | None = None  # found once the environment is seeded
        self._opening: dict[str, Any] | None = None  # theirs, if the seed did not open this episode
        self._seen: list[Array] = []
        self._earned = 0.0
        self._repeats = range(recipe.tweaks.action_repeat)
        self._patience = recipe.tweaks.idle_steps or math.inf
        self._idle = 0  # the environment's own steps since the last positive reward
        self.steps = 0  # of this episode
        self.cost = 0.0  # of the last step
        self.infos: infos.Sums = {}
        try:
            self.env = env = recipe.build(drawable)
        except Exception as error:
            if recipe.tweaks.env_kwargs and (key := _unexpected_keyword(error)):
                raise UserError(f"{name} takes no '{key}'. Check env_kwargs.") from error
            raise explain(name, "to start", error) from error
        if missing := [member for member in _MEMBERS if not hasattr(env, member)]:
            raise UserError(
                f"{name} made a {type(env).__name__} with no {' or '.join(missing)}. "
                f"An environment needs {', '.join(_MEMBERS)}, as in gymnasium.Env."
            )
        self._draw = families.defer_drawing(env) if recipe.tweaks.action_repeat > 1 else None
        self.spaces = Spaces(name, env.observation_space, env.action_space)
        self.spec, self._lens = self.spaces.spec, None
        if {*recipe.tweaks.in_use()} - {"env_kwargs", "action_repeat", "idle_steps"}:
            self._lens = Lens(name, self.spec.observations, recipe.tweaks)
            self.spec = replace(self.spec, observations=self._lens.sensors)

    def reset(self) -> list[Array]:
        """Begin an episode. Only the first is seeded: the rest carry on its random stream."""
        self._opening = self._streams.state() if self._streams else None
        self.steps, self._idle, self._earned = 0, 0, 0.0
        try:
            result = self.env.reset(seed=None if self._streams else self._seed)
        except Exception as error:
            if isinstance(error, TypeError) and "unexpected keyword argument" in str(error):
                self._check_reset_signature()
            raise explain(self._name, "in reset()", error) from error
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
            raise self._old_api("its reset() must return (observation, info), with info a dict")
        self._streams = self._streams or Streams(self.env)
        return self._see(result[0])

    def step(self, action: Any) -> tuple[list[Array], float, bool, bool]:
        """The observation, the reward, and whether the episode terminated or was cut short."""
        total = self.cost = 0.0
        for _ in self._repeats:
            observation, reward, terminated, truncated = self._step_once(action)
            total += reward
            if terminated or truncated:
                break
        self.steps += 1
        self._earned += total
        self._idle = 0 if total > 0 else self._idle + len(self._repeats)
        cut = self.steps >= self._time_limit or self._idle >= self._patience
        return self._see(observation), total, terminated, truncated or cut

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
            Streams(self.env).restore(bookmark["opening"])
            self.reset()

    def is_at(self, bookmark: Mapping[str, Any]) -> bool:
        own = self.bookmark()
        return all(own[mark] == bookmark[mark] for mark in ("seen", "earned"))

    def close(self) -> None:
        try:
            if hasattr(self.env, "close"):
                self.env.close()
        except Exception as error:  # the work is done, and should not be lost over this
            logging.getLogger("troupe").warning("%s", explain(self._name, "in close()", error))

    def _see(self, observation: Any) -> list[Array]:
        try:
            observation = self._draw() if self._draw else observation
        except Exception as error:
            raise explain(self._name, "while drawing", error) from error
        parts = self.spaces.read(observation)
        self._seen = self._lens.see(parts, first=not self.steps) if self._lens else parts
        return self._seen

    def _step_once(self, action: Any) -> tuple[Any, float, bool, bool]:
        try:
            result = self.env.step(action)
        except Exception as error:
            if "not enough values to unpack (expected 5" in str(error):  # inside a wrapper
                raise self._old_step() from error
            raise explain(self._name, "in step()", error) from error
        if not isinstance(result, tuple | list) or len(result) != 5:
            raise self._old_step()
        observation, reward, terminated, truncated, info = result
        if isinstance(info, dict) and info:
            infos.add(self.infos, info)
            self.cost += infos.cost(info)
        try:
            reward = float(reward.item() if hasattr(reward, "item") else reward)
            return observation, reward, bool(terminated), bool(truncated)
        except (TypeError, ValueError) as error:
            raise UserError(
                f"{self._name} returned reward {result[1]!r}, terminated {result[2]!r} and "
                f"truncated {result[3]!r}. Make step() return one number and two booleans."
            ) from error

    def _check_reset_signature(self) -> None:
        if not _accepts(getattr(self.env, "unwrapped", self.env).reset, "seed"):
            raise self._old_api("it must define reset(self, *, seed=None, options=None)")

    def _old_step(self) -> UserError:
        return self._old_api(
            "its step() must return (observation, reward, terminated, truncated, info)"
        )

    def _old_api(self, rule: str) -> UserError:
        return UserError(f"{self._name} seems to follow the old Gym API. In Gymnasium's, {rule}.")


def _unexpected_keyword(error: Exception) -> str | None:
    match = re.search(r"unexpected keyword argument '(\w+)'", str(error))
    return match[1] if match and isinstance(error, TypeError) else None


def _render_option(maker: Callable[..., Any]) -> dict[str, Any]:
    """The argument that asks `maker` for pictures, if it takes one and can draw them."""
    metadata = getattr(maker, "metadata", None)
    modes = metadata.get("render_modes") if isinstance(metadata, dict) else None
    if modes and "rgb_array" not in modes:
        return {}
    # Bare **kwargs may be passed on to anything, so they count only if pictures are promised.
    accepted = _accepts(maker, "render_mode", by_kwargs=bool(modes))
    return {"render_mode": "rgb_array"} if accepted else {}


def _accepts(function: Callable[..., Any], keyword: str, by_kwargs: bool = True) -> bool:
    try:
        parameters = inspect.signature(function).parameters
    except ValueError:  # compiled code may have no signature
        return False
    open_ended = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return keyword in parameters or (by_kwargs and open_ended)
