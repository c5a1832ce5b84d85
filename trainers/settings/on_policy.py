"""The settings of algorithms that learn from fresh rollouts."""

import math
from dataclasses import dataclass

from ..contract import UserError
from ..setting_fields import TINY, fixed, setting, structural
from .base import AlgorithmSettings
from .networks import CriticLayers, PolicySettings
from .rewards import ImitationSettings, NoCloning, OneDiscount, RewardSettings, SignalDiscounts


@dataclass(frozen=True)
class OnPolicy(
    CriticLayers,
    SignalDiscounts,
    ImitationSettings,
    RewardSettings,
    AlgorithmSettings,
    PolicySettings,
):
    """For algorithms that learn from fresh rollouts, with a critic."""

    FAMILY = "on_policy"

    rollout: int = setting(128, "Steps per agent between updates", 1, 2**20)
    buffer_size: int | None = setting(None, "Total steps between updates; overrides rollout", 1)
    gae_lambda: float = setting(0.95, "Lambda of generalized advantage estimation", 0, 1)
    time_horizon: int | None = setting(None, "Most steps that a return sums, then bootstraps", 1)
    normalize_rewards: bool = setting(False, "Divide rewards by the running std of returns")
    reward_clip_end: float | None = setting(None, "Value of reward_clip at the budget's end", TINY)
    lr: float = 3e-4
    critic_lr: float | None = setting(None, "The critic's learning rate; by default, lr")
    critic_warmup: int = setting(0, "Number of first updates in which only the critic learns")
    popart: bool = setting(False, "Keep the critic's values when the returns' statistics change")
    anneal: bool = True
    epochs: int = setting(10, "Passes over each rollout", 1)
    batch_size: int = setting(256, "Minibatch size", 1)
    max_grad_norm: float | None = 0.5
    value_weight: float = setting(1.0, "Weight of the value loss, before gradient clipping")
    value_clip: float | None = setting(None, "Value clip range, in stds of the returns", TINY)

    def __post_init__(self) -> None:
        if self.reward_clip_end and not self.reward_clip:
            raise UserError("reward_clip_end is where reward_clip ends up. Give reward_clip too.")
        if self.popart and self.network:
            raise UserError("popart does not work with network. Turn one of them off.")

    @property
    def imitates(self) -> bool:
        return bool(self.gail_weight or self.cloning)

    def constant_settings(self) -> set[str]:
        ramp = ("reward_clip", "reward_clip_end") if self.reward_clip_end else ()
        return {*super().constant_settings(), *ramp}

    def critic_rate(self, progress: float) -> float:
        if self.critic_lr is None:
            return self.lr * self.annealing(progress)
        return self.critic_lr * self.annealing(progress, "critic_lr")

    def reward_limit(self, progress: float) -> float | None:
        """`reward_clip`, on its geometric schedule toward `reward_clip_end`."""
        if not (self.reward_clip and self.reward_clip_end):
            return self.reward_clip
        return self.reward_clip * math.pow(self.reward_clip_end / self.reward_clip, progress)


@dataclass(frozen=True)
class OptionSettings(OneDiscount, NoCloning, OnPolicy):
    """For the option-critics. They cannot clone, since demonstrations name no options."""

    options: int = structural(4, "Number of options", 1, 256)
    rnn: bool = fixed(False)
    popart: bool = fixed(False)
