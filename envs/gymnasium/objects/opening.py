"""Choosing how to step an environment, from the first thing that its factory makes."""

import time
from dataclasses import replace

from ...errors import UserError, warn
from ...mujoco.task import MujocoTask
from ...seeds import copy_seeds
from ..factory import EnvFactory
from ..shard import Built, build, release
from ..vector import VectorEnv
from . import kinds
from .copies import CopyCheck, open_copies, require_distinct
from .vector_adapter import VectorAdapter
from .worker_env import WorkerEnv


def open_env(
    factory: EnvFactory, copies: int, seed: int
) -> VectorEnv | VectorAdapter | WorkerEnv | MujocoTask:
    """A vector environment keeps its own number of copies. A `MujocoTask` is left to the caller."""
    factory = replace(factory, is_sole=copies == 1)
    start = time.perf_counter()
    first, state = built = build(factory, copy_seeds(seed, 1)[0], renderable=True)
    if isinstance(first, MujocoTask):
        return first
    if callable(first) and not kinds.is_instance(first):
        raise UserError(
            f"{factory.name} returned a function or a class, not an environment. "
            "Call that inside it, or give that in its place."
        )
    kinds.require_supported(first)
    if kinds.is_vector(first):
        may_copy = copies > 1 and first.num_envs > 1 and _can_make_another(factory, built)
        adapter = VectorAdapter(factory, seed, first, may_copy)
        adapter.state.directory = state.directory
        return adapter
    limit = getattr(getattr(first, "spec", None), "max_episode_steps", None)
    if factory.max_steps and isinstance(limit, int) and limit < factory.max_steps:
        warn(f"max_steps cannot lengthen the time limit of {limit} steps that {factory.name} has.")
    if copies == 1 or factory.is_builtin() or not kinds.is_instance(first):
        return VectorEnv(factory, copies, seed, first=built)
    check = CopyCheck(factory, seed, built, time.perf_counter() - start)
    del first, built  # so that the check can free all that this copy holds
    return open_copies(check, copies)


def _can_make_another(factory: EnvFactory, first: Built) -> bool:
    if not factory.may_repeat():
        return True
    try:
        second = build(factory, 0, renderable=False)
    except UserError as error:
        warn("Evaluations use the training score, since there can be only one of it: %s", error)
        return False
    except BaseException:
        release(factory, first)
        raise
    require_distinct(factory, first, second)
    release(factory, second)
    return True
