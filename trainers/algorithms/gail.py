"""Generative adversarial imitation (Ho and Ermon 2016, arXiv 1606.03476), on PPO."""

from dataclasses import dataclass

from ..settings import with_default
from .ppo import PPO


class GAIL(PPO):
    """PPO, paid by a discriminator for decisions that pass as the expert's."""

    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        gail: float = with_default(PPO.Settings, "gail", 1.0)
        reward_scale: float = with_default(PPO.Settings, "reward_scale", 0.0)
