"""What every reward transform has."""

from typing import Any, Protocol

import torch

from ..batches import Rollout
from ..experience.expert import ExpertBuffer
from ..policies.policy import Policy


class RewardTransform(Protocol):
    """Changes a batch's rewards before the algorithm sees them. Logged returns do not change."""

    def __init__(
        self, policy: Policy, settings: Any, generator: torch.Generator, expert: ExpertBuffer | None
    ) -> None: ...

    def __call__(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        """The rollout with other rewards. It may learn from it, and add to `metrics`.

        From a replay buffer, the rollout has no rewards, and the result is added to the real ones.
        """
