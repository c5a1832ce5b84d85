"""Batches in, policies out.

The public names load on first use, so that the command line can answer without torch.
"""

import importlib
import itertools
from typing import TYPE_CHECKING, Any

from .contract import UserError as UserError

if TYPE_CHECKING:
    from .api.evaluating import evaluate as evaluate
    from .api.loading import load as load
    from .api.training import train as train
    from .callbacks.base import Callback as Callback
    from .critics.action_value import ActionCritics as ActionCritics
    from .critics.value import Critic as Critic
    from .fit import Result as Result
    from .optim.adam import Adam as Adam
    from .optim.target import TargetNetwork as TargetNetwork
    from .policies.actor_critic import DeterministicPolicy as DeterministicPolicy
    from .policies.actor_critic import SquashedGaussianPolicy as SquashedGaussianPolicy
    from .policies.policy import Policy as Policy
    from .policies.q_policy import QPolicy as QPolicy
    from .setting_fields import setting as setting
    from .settings import ActorCritic as ActorCritic
    from .settings import DeterministicActorCritic as DeterministicActorCritic
    from .settings import Offline as Offline
    from .settings import OffPolicy as OffPolicy
    from .settings import OnPolicy as OnPolicy
    from .settings import ValueBased as ValueBased
    from .training.scores.summary import Scores as Scores

_MODULES = {
    ".api.evaluating": ("evaluate",),
    ".api.loading": ("load",),
    ".api.training": ("train",),
    ".callbacks.base": ("Callback",),
    ".critics.action_value": ("ActionCritics",),
    ".critics.value": ("Critic",),
    ".fit": ("Result",),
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
    ".training.scores.summary": ("Scores",),
}
if not TYPE_CHECKING:  # a type checker cannot evaluate this, and reads the imports above
    __all__ = sorted(["UserError", *itertools.chain(*_MODULES.values())])


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(importlib.import_module(module, __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
