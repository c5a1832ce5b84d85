"""Ape-X's settings, which its policy and its buffer read too."""

from dataclasses import dataclass

from ...setting_fields import fixed, setting
from ..dqn import DuelingDQN


@dataclass(frozen=True)
class ApeXSettings(DuelingDQN.Settings):
    epsilon: float = setting(0.4, "Probability that the first agent takes a random action", 0, 1)
    epsilon_power: float = setting(
        7.0, "The others' reach down to epsilon to 1 + this power", 0, 99
    )
    epsilon_frames: int = 0
    rollout: int = 16  # on Ray, the steps of each message
    prioritized: bool = True
    noisy: bool = fixed(False)

    @property
    def links_back(self) -> bool:
        return True

    def constant_settings(self) -> set[str]:
        return {*super().constant_settings(), "epsilon_power"}
