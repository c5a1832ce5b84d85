"""Soft Q imitation (Reddy et al. 2020, arXiv 1905.11108), and AdRIL (2103.03236)."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from ...batches import Transitions
from ...contract import Spec
from ...policies.exploration import ExplorationPolicy
from ...settings import setting, with_default
from ...state_keys import state_keys
from ..sac import SAC
from ..sql import SoftQ
from .buffer import MixedReplayBuffer


class SQIL:
    """Soft Q-learning or SAC, on half the expert's rows at reward 1 and half its own at 0."""

    @dataclass(frozen=True)
    class Settings(SoftQ.Settings, SAC.Settings):
        alpha: float = with_default(SoftQ.Settings, "alpha", 0.2)
        # Once it acts as the expert does, its own rows cancel half of the reward. With a longer
        # horizon, the errors in Q outgrow what is left, and the policy falls apart.
        gamma: float = with_default(SoftQ.Settings, "gamma", 0.9)
        epsilon: float = with_default(SoftQ.Settings, "epsilon", 0.0)
        epsilon_frames: int = with_default(SoftQ.Settings, "epsilon_frames", 0)
        balanced: bool = setting(True, "The two halves count alike, and not by their sizes")

        imitates: ClassVar = True
        rnn: ClassVar = False  # type: ignore[misc]
        n_step: ClassVar = 1  # type: ignore[misc]
        prioritized: ClassVar = False  # type: ignore[misc]
        curiosity: ClassVar = 0.0  # type: ignore[misc]
        reward_scale: ClassVar = 0.0  # type: ignore[misc]
        reward_clip: ClassVar = None  # type: ignore[misc]
        shaping: ClassVar = 0.0  # type: ignore[misc]
        group_reward: ClassVar = 0.0  # type: ignore[misc]

        def round_after(self, frames: int) -> int:
            return 0

        def own_rewards(self, rounds: Tensor, current: int) -> Tensor:
            """For the learner's rows, which were made in these rounds."""
            return torch.zeros_like(rounds)

    Buffer = MixedReplayBuffer
    actions = ("continuous", "discrete")
    STATE = state_keys("learner", "policy")

    def __init__(self, spec: Spec, settings: Settings, generator: torch.Generator) -> None:
        self.learner = _beneath(spec)(spec, settings, generator)
        self.policy = self.learner.policy

    @staticmethod
    def Policy(spec: Spec, settings: Settings, generator: torch.Generator) -> ExplorationPolicy:
        return _beneath(spec).Policy(spec, settings, generator)

    def update(self, batch: Transitions, progress: float) -> dict[str, float | Tensor]:
        return self.learner.update(batch, progress)


class AdRIL(SQIL):
    """SQIL, where the learner's rows from each of k past rounds are relabelled with -1/k."""

    @dataclass(frozen=True)
    class Settings(SQIL.Settings):
        built_on: ClassVar = "sqil"
        round_frames: int = setting(2000, "Decisions in a round", 1)

        def round_after(self, frames: int) -> int:
            return frames // self.round_frames

        def own_rewards(self, rounds: Tensor, current: int) -> Tensor:
            return (rounds < current) / -max(current, 1)


def _beneath(spec: Spec) -> type[SAC] | type[SoftQ]:
    return SAC if spec.continuous else SoftQ
