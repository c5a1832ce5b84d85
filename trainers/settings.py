"""Settings are frozen dataclasses whose fields carry their meaning and their range."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
TINY = 1e-12  # the lower bound of a setting that must be positive


def setting(default: T, meaning: str, low: float = 0, high: float = math.inf) -> T:
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


def fields(*kinds: type) -> dict[str, dataclasses.Field[Any]]:
    return {it.name: it for kind in kinds for it in dataclasses.fields(kind)}


def with_default(base: type, name: str, default: Any) -> Any:
    """An inherited setting, with another default."""
    return field(default=default, metadata=vars(base)["__dataclass_fields__"][name].metadata)


@dataclass(frozen=True)
class OnPolicy:
    """What every algorithm that learns from fresh rollouts with a critic can be told."""

    rollout: int = setting(128, "Steps per agent between updates", 1, 2**20)
    buffer_size: int | None = setting(None, "Steps of all agents in a rollout, if not rollout", 1)
    gamma: float = setting(0.99, "Discount", 0, 1)
    gae_lambda: float = setting(0.95, "How far advantages trust rewards over the critic", 0, 1)
    hidden: tuple[int, ...] = setting((64, 64), "Layer widths of the actor and critic", 1, 2**14)
    log_std: float = setting(-0.7, "Log of the first spread of continuous actions", -10, 3)
    normalize: bool = setting(True, "Standardize observations by their running moments")
    reward_clip: float | None = setting(None, "Learn from rewards cut to this size", TINY)
    shaping: float = setting(1.0, "Weight of the environment's hints, such as the Walker's gait")
    group_reward: float = setting(1.0, "Weight of the reward that an agent's group shares")
    lr: float = setting(3e-4, "Adam's learning rate")
    critic_lr: float | None = setting(None, "The critic's learning rate, if it is not lr")
    anneal: bool = setting(True, "Lower learning rates in step with the budget")
    epochs: int = setting(10, "Passes over each rollout", 1)
    batch_size: int = setting(256, "Rows in a minibatch", 1)
    max_grad_norm: float | None = setting(0.5, "Shorten Adam's gradients to this length", TINY)

    def annealing(self, progress: float) -> float:
        """The share of a learning rate left when `progress` of the budget is spent."""
        return max(1 - progress, 0.02) if self.anneal else 1.0
