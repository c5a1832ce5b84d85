"""A user's own algorithm, which needs only `Settings`, a constructor and `update`."""

import functools
from collections.abc import Mapping
from typing import Any

from .. import plugins
from ..contract import UserError
from ..experience.offline import OfflineBuffer
from ..experience.replay import ReplayBuffer
from ..experience.rollout import RolloutBuffer
from ..policies.actor_critic import DeterministicPolicy, SquashedGaussianPolicy
from ..policies.policy import Policy
from ..policies.q_policy import QPolicy
from ..setting_fields import fields
from ..settings import FAMILIES, DeterministicActorCritic, OffPolicy, PolicySettings, ValueBased
from .base import Algorithm

_BUFFERS = {"on_policy": RolloutBuffer, "off_policy": ReplayBuffer, "offline": OfflineBuffer}
# Its settings decide which policy it has, so that a checkpoint loads without running its code.
_OFF_POLICY = {
    ValueBased: QPolicy,
    DeterministicActorCritic: DeterministicPolicy,
    OffPolicy: SquashedGaussianPolicy,
}


def load(name: str) -> type[Algorithm]:
    cls: Any = plugins.load(name)
    settings: Any = getattr(cls, "Settings", None)
    is_family = isinstance(settings, type) and issubclass(settings, (*FAMILIES.values(),))
    if not (is_family and isinstance(cls, type) and hasattr(cls, "update")):
        raise UserError(
            f"{name} needs an `update` method, and a frozen dataclass `Settings` that extends "
            "OnPolicy, OffPolicy or Offline from troupe.trainers."
        )
    with plugins.explaining("to give its settings' types", name):
        fields(settings)
    return _with_defaults(cls)


def policy_of(stored: Mapping[str, Any]) -> tuple[type[Policy], type]:
    """Its policy's class and the group of settings that builds one, from its stored settings."""
    for group, policy in _OFF_POLICY.items():
        if fields(group).keys() <= stored.keys():
            return policy, group
    return Policy, PolicySettings


@functools.cache
def _with_defaults(cls: Any) -> type[Algorithm]:
    """A subclass of it, with whatever it does not declare itself."""
    actions = ("discrete",) if issubclass(cls.Settings, ValueBased) else Algorithm.actions
    defaults = {"Buffer": _BUFFERS[cls.Settings.FAMILY], "actions": actions}
    own = {name: getattr(cls, name, default) for name, default in defaults.items()}
    return type(cls.__name__, (cls, Algorithm), {**own, "__module__": cls.__module__})
