"""The registry of reward transforms."""

from typing import NamedTuple

import torch

from ..experience.expert import ExpertBuffer
from ..policies.policy import Policy
from ..settings import AlgorithmSettings, ImitationSettings, OnPolicy, RewardSettings
from .curiosity import Curiosity
from .custom import CustomBonus
from .gail import GAILReward
from .normalization import RewardNormalizer
from .transform import RewardTransform


class _Entry(NamedTuple):
    build: type[RewardTransform]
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
