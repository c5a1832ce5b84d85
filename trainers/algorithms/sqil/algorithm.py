"""Soft Q imitation learning (Reddy et al. 2020, arXiv 1905.11108), and AdRIL (2103.03236)."""

import torch

from ...batches import Transitions
from ...contract import Spec
from ...policies.exploration import ExplorationPolicy
from ...state_keys import state_keys
from ..base import Algorithm, Metrics
from ..sac import SAC
from ..sql import SoftQ
from .buffer import MixedReplayBuffer
from .settings import AdRILSettings, SQILSettings


class SQIL(Algorithm):
    """Soft Q-learning or SAC with reward 1 on expert data, and 0 otherwise (Reddy et al. 2020)."""

    Settings = SQILSettings
    Buffer = MixedReplayBuffer
    STATE = state_keys("learner", "policy")

    def __init__(self, spec: Spec, settings: SQILSettings, generator: torch.Generator) -> None:
        self.learner = _base_algorithm(spec)(spec, settings, generator)
        self.policy = self.learner.policy

    @staticmethod
    def Policy(spec: Spec, settings: SQILSettings, generator: torch.Generator) -> ExplorationPolicy:
        policy: ExplorationPolicy = _base_algorithm(spec).Policy(spec, settings, generator)
        return policy

    def update(self, batch: Transitions, progress: float) -> Metrics:
        return self.learner.update(batch, progress)


class AdRIL(SQIL):
    """SQIL with negative rewards on the learner's data from earlier rounds (Swamy et al. 2021)."""

    Settings = AdRILSettings


def _base_algorithm(spec: Spec) -> type[SAC] | type[SoftQ]:
    return SAC if spec.continuous else SoftQ
