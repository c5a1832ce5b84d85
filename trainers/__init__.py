"""Batches in, policies out.

The public names load on first use, so that the command line can answer without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

from .contract import UserError

if TYPE_CHECKING:
    from .api import evaluate, load, train
    from .callbacks.base import Callback
    from .critics.action_value import ActionCritics
    from .critics.value import Critic
    from .optim.adam import Adam
    from .optim.target import TargetNetwork
    from .policies.actor_critic import DeterministicPolicy, SquashedGaussianPolicy
    from .policies.policy import Policy
    from .policies.q_policy import QPolicy
    from .setting_fields import setting
    from .settings import (
        ActorCritic,
        DeterministicActorCritic,
        Offline,
        OffPolicy,
        OnPolicy,
        ValueBased,
    )

__all__ = [
    "ActionCritics",
    "ActorCritic",
    "Adam",
    "Callback",
    "Critic",
    "DeterministicActorCritic",
    "DeterministicPolicy",
    "OffPolicy",
    "Offline",
    "OnPolicy",
    "Policy",
    "QPolicy",
    "SquashedGaussianPolicy",
    "TargetNetwork",
    "UserError",
    "ValueBased",
    "evaluate",
    "load",
    "setting",
    "train",
]

_MODULES = {
    ".api": ("evaluate", "load", "train"),
    ".callbacks.base": ("Callback",),
    ".critics.action_value": ("ActionCritics",),
    ".critics.value": ("Critic",),
    ".optim.adam": ("Adam",),
    ".optim.target": ("TargetNetwork",),
    ".policies.actor_critic": ("DeterministicPolicy", "SquashedGaussianPolicy"),
    ".policies.policy": ("Policy",),
    ".policies.q_policy": ("QPolicy",),
    ".setting_fields": ("setting",),
    ".settings": (
        "ActorCritic",
        "DeterministicActorCritic",
        "Offline",
        "OffPolicy",
        "OnPolicy",
        "ValueBased",
    ),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
