"""Reward transforms: their protocol and their registry."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol, cast

import torch

from ..batches import Rollout
from ..experience.expert import ExpertBuffer
from ..policies.automatic import Horizon
from ..policies.policy import Policy
from ..settings import SIGNALS, AlgorithmSettings, ImitationSettings, OnPolicy, RewardSettings
from .curiosity import Curiosity
from .custom import CustomBonus
from .gail import GAILReward
from .normalization import RewardNormalizer
from .rnd import RND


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
    "horizon": _Entry(Horizon, OnPolicy, "automatic", 0),
    "normalization": _Entry(RewardNormalizer, OnPolicy, "normalize_rewards", 0),
    "curiosity": _Entry(Curiosity, RewardSettings, "curiosity", 1),
    "rnd": _Entry(RND, RewardSettings, "rnd", 5),
    "gail": _Entry(GAILReward, ImitationSettings, "gail_weight", 3),
    "custom": _Entry(CustomBonus, RewardSettings, "reward_bonus", 4),
}


class TransformChain(NamedTuple):
    """A behavior's transforms, as its buffer's `Relabel`."""

    transforms: Mapping[str, RewardTransform]

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        for transform in self.transforms.values():
            rollout = transform(rollout, metrics)
        return rollout

    def learn(self, rollout: Rollout, metrics: dict[str, float]) -> None:
        for key, transform in self.transforms.items():
            if key in SIGNALS:
                cast(Curiosity | RND | GAILReward, transform).learn(rollout, metrics)


def enabled_transforms(
    policy: Policy, settings: AlgorithmSettings, seed: int, expert: ExpertBuffer | None
) -> dict[str, RewardTransform]:
    return {
        key: build(policy, settings, torch.Generator().manual_seed(seed + offset), expert)
        for key, (build, group, setting, offset) in TRANSFORMS.items()
        if isinstance(settings, group) and getattr(settings, setting)
    }
