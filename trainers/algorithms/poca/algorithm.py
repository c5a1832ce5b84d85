"""Posthumous credit assignment (Cohen et al. 2022, arXiv 2111.05992)."""

from dataclasses import dataclass
from typing import ClassVar

from ..ppo import PPO
from .buffer import GroupRolloutBuffer
from .critic import GroupCritic


class POCA(PPO):
    """PPO on a group's return, less a baseline that knows every action but the agent's own."""

    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        built_on: ClassVar = "ppo"
        value_clip: ClassVar = None  # type: ignore[misc]

    Buffer = GroupRolloutBuffer
    Critic = GroupCritic
