"""Generative adversarial imitation (Ho and Ermon 2016, arXiv 1606.03476), on PPO."""

from dataclasses import dataclass
from typing import ClassVar

from ..settings import with_default
from .ppo import PPO


class GAIL(PPO):
    """PPO, paid by a discriminator for decisions that pass as the expert's."""

    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        gail_weight: float = with_default(PPO.Settings, "gail_weight", 1.0)
        reward_scale: float = with_default(PPO.Settings, "reward_scale", 0.0)
        built_on: ClassVar = "ppo"  # whose sections of a config or a preset it reads too
