"""A user's own algorithm, which needs only `Settings`, a constructor and `update`."""

import functools
from collections.abc import Mapping
from dataclasses import Field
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
from ..settings import (
    FAMILIES,
    DeterministicActorCritic,
    OffPolicy,
    PolicySettings,
    ValueBased,
    policy_fields,
)
from .base import Algorithm

_BUFFERS = {"on_policy": RolloutBuffer, "off_policy": ReplayBuffer, "offline": OfflineBuffer}
# A user's settings decide the policy's class, so a checkpoint loads without running their code.
_OFF_POLICIES = {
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
        known = fields(settings)
    own = vars(settings)
    declared = own.get("__annotations__", ()) if "__dataclass_fields__" in own else ()
    for key, value in own.items():
        if (key in known or isinstance(value, Field)) and key not in declared:
            raise UserError(
                f"{name} sets {key} in its Settings, but not as a field, so it would have no "
                "effect. Give it a type, and decorate the class with @dataclass(frozen=True)."
            )
    plugins.adopt(cls)
    return _with_defaults(cls)


def policy_of(stored: Mapping[str, Any]) -> tuple[type[Policy], type]:
    """The policy's class and its settings class, from a checkpoint's stored settings."""
    for group, policy in _OFF_POLICIES.items():
        if policy_fields(group).keys() <= stored.keys():
            return policy, group
    return Policy, PolicySettings


@functools.cache
def _with_defaults(cls: Any) -> type[Algorithm]:
    """A subclass of a user's class, with defaults for the members that it does not declare."""
    actions = ("discrete",) if issubclass(cls.Settings, ValueBased) else Algorithm.actions
    defaults = {"Buffer": _BUFFERS[cls.Settings.FAMILY], "actions": actions}
    own = {name: getattr(cls, name, default) for name, default in defaults.items()}
    return type(cls.__name__, (cls, Algorithm), {**own, "__module__": cls.__module__})
