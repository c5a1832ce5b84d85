"""Telling what kind of object was given as an environment."""

from types import ModuleType

import gymnasium

from ...batch import Env
from ...errors import UserError
from . import pools

_CHOICES = (
    "Give an id such as 'CartPole-v1', a function that makes a Gymnasium or PettingZoo "
    "environment, one such environment, or a gymnasium.vector.VectorEnv."
)


def is_instance(source: object) -> bool:
    """Whether it is an environment that has been made already, of one copy or of several."""
    has_methods = hasattr(source, "step") and hasattr(source, "reset")
    return has_methods and not isinstance(source, type | ModuleType)


def is_vector(env: object) -> bool:
    # An EnvPool is an Env as well as a VectorEnv, so the wrappers of either may be around it.
    if isinstance(env, gymnasium.Env) and not pools.is_pool(env.unwrapped):
        return False
    return hasattr(env, "single_action_space") and hasattr(env, "num_envs")


def require_source(source: object) -> None:
    if is_instance(source):
        require_supported(source)
    elif isinstance(source, list | tuple):
        raise UserError(
            f"The environment is a {type(source).__name__}. Give one function that makes an "
            "environment, with `copies`, or else gymnasium.vector.SyncVectorEnv(functions)."
        )
    elif not callable(source):
        raise UserError(f"{source!r:.80} is not an environment. {_CHOICES}")


def require_supported(env: object) -> None:
    """Refuse the environments of other interfaces, whose methods have the same names."""
    kind = type(env).__name__
    packages = {base.__module__.partition(".")[0] for base in type(env).__mro__}
    if Env in type(env).__mro__:
        raise UserError(f"This {kind} is an envs.Env already. Use it as it is, without envs.make.")
    if hasattr(type(env), "env_method"):
        raise UserError(
            f"This {kind} is a VecEnv of Stable-Baselines3, which troupe cannot step. Give the "
            "function that makes one of its environments, or a gymnasium.vector.VectorEnv."
        )
    if pools.is_pool(env) and not isinstance(env, gymnasium.Env):
        raise UserError(f"This {kind} has dm_env's interface. Make it with envpool.make_gymnasium.")
    is_wrapped_pool = isinstance(env, gymnasium.Wrapper) and pools.is_pool(env.unwrapped)
    if (is_wrapped_pool or isinstance(env, gymnasium.vector.VectorEnv)) and not is_vector(env):
        raise UserError(f"This {kind} needs num_envs and single_action_space. Set them in it.")
    space = getattr(env, "observation_space", None)
    if "gym" in packages and not isinstance(space, gymnasium.Space):
        raise UserError(
            f"This {kind} is from the old gym package. Make it with gymnasium, "
            "or convert it with the shimmy package."
        )
