"""Ape-X DQN (Horgan et al. 2018, arXiv 1803.00933).

The paper's actors never wait. Here they are at most one round of updates ahead of the learner, so
the replay ratio is a setting, and no result depends on a timing.
"""

from typing import ClassVar

from ...experience.replay import ReplayBuffer
from ...policies.q_policy import QPolicy
from ..dqn import DQN
from .buffer import ActorPriorityBuffer
from .policy import LadderPolicy
from .settings import ApeXSettings


class ApeX(DQN):
    """Prioritized DQN with actors that each explore at their own rate (Horgan et al. 2018)."""

    Settings = ApeXSettings
    Policy: ClassVar[type[QPolicy]] = LadderPolicy
    Buffer: ClassVar[type[ReplayBuffer]] = ActorPriorityBuffer
    lags_on_ray = True
