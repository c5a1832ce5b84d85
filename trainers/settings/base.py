"""The settings that every algorithm has."""

from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import ClassVar

from ..setting_fields import TINY, fixed, setting
from .networks import ActingSettings


@dataclass(frozen=True)
class OptimizerSettings:
    lr: float = setting(1e-3, "Learning rate")
    betas: tuple[float, float] = setting((0.9, 0.999), "Adam's beta1 and beta2", 0, 0.999999)
    anneal: bool = setting(False, "Decay learning rates linearly over the budget")
    batch_size: int = setting(256, "Minibatch size", 1, 2**16)
    max_grad_norm: float | None = setting(None, "Clip the gradient's norm to this", TINY)
    gradient_floor: float = fixed(0.0)  # added to every element of a gradient
    scheduled: tuple[str, ...] = fixed(())  # the settings that the user's functions keep changing
    automatic: tuple[str, ...] = fixed(())  # those that were given as auto

    def annealing(self, progress: float, rate: str = "lr") -> float:
        """The factor on that learning rate when `progress` of the budget is spent."""
        return max(1 - progress, 0.02) if self.anneal and rate not in self.scheduled else 1.0


@dataclass(frozen=True)
class AlgorithmSettings(OptimizerSettings, ActingSettings):
    """What every family has, and what a config needs to know about an algorithm."""

    FAMILY: ClassVar[str]  # the config section that applies to its whole family
    PARENT: ClassVar[str | None] = None  # an algorithm whose config section it also reads
    ALIASES: ClassVar[Mapping[str, str]] = {}  # other names that its settings may be given by
    DEFAULT_UPDATES: ClassVar[int | None] = None  # the budget, if frames cannot be one

    @property
    def imitates(self) -> bool:
        """Whether it needs demonstrations."""
        return False

    def constant_settings(self) -> set[str]:
        """The numbers that cannot follow a schedule, mostly because they are read only once."""
        return {"observation_clip", "log_std", "max_log_std", "gumbel_temperature", "held_out"}

    def for_budget(self, frames: float) -> dict[str, float]:
        """The defaults that differ in a run of so many frames."""
        return {}

    def implied_by(self, given: Set[str]) -> dict[str, object]:
        """The defaults that differ because of the settings that the user gave."""
        return {"normalize_rewards": False} if given & self.in_reward_units() else {}

    def in_reward_units(self) -> set[str]:
        """The settings that users give in their reward's units, so it is then not normalized."""
        return set()
