"""What `reward_clip: auto` does to a rare, large reward, which would hide all the others."""

from typing import TypeVar

import numpy as np
from torch import Tensor

from .batches import horizon
from .contract import Spec
from .settings import FEW_ACTIONS, OffPolicy, OnPolicy

_Rewards = TypeVar("_Rewards", Tensor, np.ndarray)


def may_shrink(settings: OnPolicy | OffPolicy, spec: Spec) -> bool:
    """Only with many actions. A `gamma` above the usual one says that distant rewards matter."""
    is_automatic = "reward_clip" in settings.automatic
    return is_automatic and spec.continuous > FEW_ACTIONS and settings.gamma <= 0.99


def limit_for(typical_reward: float, gamma: float) -> float:
    """It is worth more than typical steps for ever, so a goal is still worth reaching."""
    return 1.5 * typical_reward * horizon(gamma)


def shrunk(rewards: _Rewards, limit: float) -> _Rewards:
    """Those above the limit keep their order."""
    smaller: _Rewards = rewards.clip(max=limit) * (rewards / limit).clip(min=1) ** 0.15
    return smaller
