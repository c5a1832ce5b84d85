"""Posthumous credit assignment (Cohen et al. 2022, arXiv 2111.05992)."""

from dataclasses import dataclass
from typing import ClassVar

from ..experience.group_rollout import GroupRollouts
from ..networks.group_critic import GroupCritic
from .ppo import PPO


class POCA(PPO):
    """PPO on a group's return, less a baseline that knows every action but the agent's own."""

    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        built_on: ClassVar = "ppo"
        value_clip: ClassVar = None  # type: ignore[misc]

    feeds_on = GroupRollouts
    Critic = GroupCritic
