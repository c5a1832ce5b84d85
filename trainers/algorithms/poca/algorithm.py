"""Posthumous credit assignment (Cohen et al. 2022, arXiv 2111.05992)."""

from dataclasses import dataclass

from ...setting_fields import fixed
from ..ppo import PPO
from .buffer import GroupRolloutBuffer
from .critic import GroupCritic


class POCA(PPO):
    """MA-POCA: PPO with a centralized critic and a counterfactual baseline (Cohen et al. 2022)."""

    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        PARENT = "ppo"
        value_clip: float | None = fixed(None)
        popart: bool = fixed(False)

    Buffer = GroupRolloutBuffer
    Critic = GroupCritic
