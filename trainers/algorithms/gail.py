"""Generative adversarial imitation (Ho and Ermon 2016, arXiv 1606.03476), on PPO."""

from dataclasses import dataclass

from .ppo import PPO


class GAIL(PPO):
    """Adversarial imitation: PPO on a discriminator's reward (Ho and Ermon 2016)."""

    @dataclass(frozen=True)
    class Settings(PPO.Settings):
        gail_weight: float = 1.0
        reward_scale: float = 0.0
        PARENT = "ppo"  # it also reads PPO's section of a config or a preset
