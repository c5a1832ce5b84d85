"""Reward transforms: their protocol and their registry."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import torch

from ..batches import Rollout
from ..experience.expert import ExpertBuffer
from ..policies.policy import Policy
from ..settings import AlgorithmSettings, ImitationSettings, OnPolicy, RewardSettings
from .curiosity import Curiosity
from .custom import CustomBonus
from .gail import GAILReward
from .normalization import RewardNormalizer


class RewardTransform(Protocol):
    """Changes a batch's rewards before the algorithm sees them. Logged returns do not change."""

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        """The rollout with other rewards. It may learn from it, and add to `metrics`.

        From a replay buffer, the rollout has no rewards, and the result is added to the real ones.
        """


class _Entry(NamedTuple):
    build: Callable[..., RewardTransform]  # from the policy, settings, generator and expert buffer
    group: type  # of settings, which an algorithm may not have
    setting: str  # of that group, which turns it on
    seed_offset: int


# By stored key, in the order in which they apply.
TRANSFORMS = {
    "normalization": _Entry(RewardNormalizer, OnPolicy, "normalize_rewards", 0),
    "curiosity": _Entry(Curiosity, RewardSettings, "curiosity", 1),
    "gail": _Entry(GAILReward, ImitationSettings, "gail_weight", 3),
    "custom": _Entry(CustomBonus, RewardSettings, "reward_bonus", 4),
}


def enabled_transforms(
    policy: Policy, settings: AlgorithmSettings, seed: int, expert: ExpertBuffer | None
) -> dict[str, RewardTransform]:
    return {
        key: build(policy, settings, torch.Generator().manual_seed(seed + offset), expert)
        for key, (build, group, setting, offset) in TRANSFORMS.items()
        if isinstance(settings, group) and getattr(settings, setting)
    }
