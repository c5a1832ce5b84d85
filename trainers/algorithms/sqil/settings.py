"""The settings of SQIL and AdRIL, which their buffer relabels rewards by."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ...setting_fields import fixed, setting
from ..sac import SAC
from ..sql import SoftQ


@dataclass(frozen=True)
class SQILSettings(SoftQ.Settings, SAC.Settings):
    alpha: float = 0.2
    # Once the policy acts as the expert does, its own rows cancel half of the reward. With a longer
    # horizon, the errors in Q outgrow what is left, and the policy collapses.
    gamma: float = 0.9
    epsilon: float = 0.0
    epsilon_frames: int = 0
    balanced: bool = setting(True, "Weight expert and own data equally, instead of by their sizes")
    rnn: bool = fixed(False)
    n_step: int = fixed(1)
    prioritized: bool = fixed(False)
    # It never sees the environment's reward.
    curiosity: float = fixed(0.0)
    reward_bonus: str | None = fixed(None)
    reward_scale: float = fixed(0.0)
    reward_clip: float | None = fixed(None)
    shaping: float = fixed(0.0)
    group_reward: float = fixed(0.0)

    @property
    def imitates(self) -> bool:
        return True

    def round_after(self, frames: int) -> int:
        return 0

    def own_rewards(self, rounds: Tensor, current: int) -> Tensor:
        """For the learner's rows, which were collected in these rounds."""
        return torch.zeros_like(rounds)


@dataclass(frozen=True)
class AdRILSettings(SQILSettings):
    PARENT = "sqil"

    round_frames: int = setting(2000, "Frames in a round", 1)

    def round_after(self, frames: int) -> int:
        return frames // self.round_frames

    def own_rewards(self, rounds: Tensor, current: int) -> Tensor:
        """-1/k for the rows of the k past rounds, and 0 for those of the current one."""
        return (rounds < current) / -max(current, 1)
