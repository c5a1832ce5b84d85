"""The values of settings that are given as `auto`, from a behavior's actions and first rollout.

A policy gradient's noise grows with the number of continuous actions, and with the horizon that its
returns cover. Up to `FEW_ACTIONS`, each setting has its usual value.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from .. import large_rewards
from ..batches import Rollout
from ..contract import Spec
from ..settings import FEW_ACTIONS, OnPolicy
from .policy import Policy

SHORTEST, USUAL = 40.0, 100.0  # horizons, 1 / (1 - gamma)
GROWTH = 0.6, 0.85  # the part of the budget over which a short horizon grows to the usual one


def by_actions(names: Iterable[str], spec: Spec) -> dict[str, Any]:
    """Less noise on each of many actions, and a larger KL for all of them together.

    In imitation, layer normalization steadies a Q-network, and harms an actor-critic.
    """
    excess = _excess(spec)
    values = {
        "log_std": -0.7 - math.log(excess) / 3,
        "adapt_kl": 0.02 * math.sqrt(excess),
        "activation": "relu" if spec.continuous else "normalized_relu",
    }
    return {name: values[name] for name in names if name in values}


class Horizon(nn.Module):
    """A reward transform that sets `gamma` and `gae_lambda`, and does the work of `reward_clip`.

    A short horizon is safe only if an action shows its worth soon: most steps are paid, and a new
    policy ends its episodes quickly. It also makes a policy reckless, so later it grows.
    """

    first: Tensor  # the horizon that the first rollout allowed
    steps: Tensor  # the horizon now
    typical_reward: Tensor  # the largest median of a rollout so far

    def __init__(
        self, policy: Policy, settings: OnPolicy, generator: torch.Generator, expert: object
    ) -> None:
        super().__init__()
        self._settings, self._spec = settings, policy.spec
        self._wanted = max(USUAL / _excess(policy.spec), SHORTEST)
        for name in ("first", "steps", "typical_reward"):
            self.register_buffer(name, torch.zeros(()))

    def forward(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        if not self.first:
            episode = len(rollout.terminal) / rollout.terminal.sum()  # infinite if none ended
            is_dense = (rollout.rewards > 0).float().mean() > 0.5
            self.first.fill_(episode.clamp(self._wanted, USUAL) if is_dense else USUAL)
        settings, first = self._settings, self.first.item()
        self.steps.clamp_(min=float(np.interp(rollout.progress, GROWTH, (first, USUAL))))
        values = {
            "gamma": 1 - 1 / self.steps.item(),
            "gae_lambda": float(np.interp(first, (SHORTEST, USUAL), (0.9, 0.95))),
        }
        for name in filter(values.__contains__, settings.automatic):
            # The learner's own copy, which all of its parts share.
            object.__setattr__(settings, name, values[name])
            metrics[name] = values[name]
        if first < USUAL and large_rewards.may_shrink(settings, self._spec):
            return replace(rollout, rewards=self._with_smaller_bonuses(rollout.rewards))
        return rollout

    def _with_smaller_bonuses(self, rewards: Tensor) -> Tensor:
        if not (typical := self.typical_reward.clamp_(min=rewards.median())):
            return rewards
        limit = large_rewards.limit_for(typical.item(), self._settings.gamma)
        return large_rewards.shrunk(rewards, limit)


def _excess(spec: Spec) -> float:
    return max(spec.continuous / FEW_ACTIONS, 1.0)
