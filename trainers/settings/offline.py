"""The settings of algorithms that learn from demonstrations alone."""

from dataclasses import dataclass

from ..setting_fields import fixed
from .base import AlgorithmSettings
from .networks import PolicySettings


@dataclass(frozen=True)
class Offline(AlgorithmSettings, PolicySettings):
    """For algorithms that learn from demonstrations alone."""

    FAMILY = "offline"
    DEFAULT_UPDATES = 10_000

    hidden: tuple[int, ...] = (128, 128)
    log_std: float = -1.5
    held_out: float = fixed(0.0)  # the fraction of episodes that is kept for validation

    @property
    def imitates(self) -> bool:
        return True
