"""Choosing how to step an environment, from the first thing that its factory makes."""

import contextlib
from typing import Any

from ...errors import UserError, warn
from ...runtime.watchdog import Watchdog
from ..factory import EnvFactory
from ..failures import location
from ..vector import VectorEnv
from . import kinds
from .vector_adapter import VectorAdapter


def open_env(factory: EnvFactory, copies: int, seed: int) -> VectorEnv | VectorAdapter:
    """A vector environment keeps its own number of copies."""
    watchdog = Watchdog(factory.name, factory.timeout, location)
    with contextlib.closing(watchdog), watchdog:
        first = factory.build(renderable=True)
        if callable(first) and not kinds.is_instance(first):
            raise UserError(
                f"{factory.name} returned a function or a class, not an environment. "
                "Call that inside it, or give that in its place."
            )
        kinds.require_supported(first)
        is_single = copies == 1 or (kinds.is_vector(first) and first.num_envs == 1)
        if not is_single and kinds.is_instance(first) and factory.may_repeat():
            _require_another(factory, first)
    if kinds.is_vector(first):
        return VectorAdapter(factory, seed, first, may_copy=not is_single)
    limit = getattr(getattr(first, "spec", None), "max_episode_steps", None)
    if factory.max_steps and isinstance(limit, int) and limit < factory.max_steps:
        warn(f"max_steps cannot lengthen the time limit of {limit} steps that {factory.name} has.")
    return VectorEnv(factory, copies, seed, first=first)


def _require_another(factory: EnvFactory, first: Any) -> None:
    """Refuse `lambda: env`, and leave that environment open, since it is the user's."""
    try:
        second = factory.build(renderable=False)
    except BaseException:
        factory.release(first)
        raise
    if getattr(first, "unwrapped", first) is getattr(second, "unwrapped", second):
        raise UserError(
            f"{factory.name} returns the same environment each time, so its copies would disturb "
            "one another. Create the environment inside the function, or give the environment "
            "itself in place of the function."
        )
    factory.release(second)
