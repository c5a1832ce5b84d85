"""The values of settings that are given as `auto`, from a behavior's actions and first rollout.

A policy gradient's noise grows with the number of continuous actions, and with the horizon that its
returns cover. Up to `FEW_ACTIONS`, each setting has its usual value.
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import torch
from torch import Tensor, nn

from ..batches import Rollout
from ..contract import Spec
from ..settings import OnPolicy
from .policy import Policy

FEW_ACTIONS = 10
SHORTEST, USUAL = 40.0, 100.0  # horizons, 1 / (1 - gamma)


def by_actions(names: Iterable[str], spec: Spec) -> dict[str, float]:
    """Less noise on each of many actions, and a larger KL for all of them together."""
    excess = _excess(spec)
    values = {"log_std": -0.7 - math.log(excess) / 3, "adapt_kl": 0.02 * math.sqrt(excess)}
    return {name: values[name] for name in names if name in values}


class Horizon(nn.Module):
    """A reward transform that sets `gamma` and `gae_lambda`, and does the work of `reward_clip`.

    A short horizon is safe only if an action shows its worth soon: most steps are paid, and a new
    policy ends its episodes quickly. It is chosen once, and `--load` keeps it with the critic.
    """

    steps: Tensor
    typical_reward: Tensor  # the largest median of a rollout so far

    def __init__(
        self, policy: Policy, settings: OnPolicy, generator: torch.Generator, expert: object
    ) -> None:
        super().__init__()
        self._settings, self._wanted = settings, max(USUAL / _excess(policy.spec), SHORTEST)
        self.register_buffer("steps", torch.zeros(()))
        self.register_buffer("typical_reward", torch.zeros(()))

    def forward(self, rollout: Rollout, metrics: dict[str, float]) -> Rollout:
        if not self.steps:
            episode = len(rollout.terminal) / rollout.terminal.sum()  # infinite if none ended
            is_dense = (rollout.rewards > 0).float().mean() > 0.5
            self.steps.fill_(episode.clamp(self._wanted, USUAL) if is_dense else USUAL)
        steps = self.steps.item()
        values = {
            "gamma": 1 - 1 / steps,
            "gae_lambda": 0.9 + 0.05 * (steps - SHORTEST) / (USUAL - SHORTEST),
        }
        for name in filter(values.__contains__, self._settings.automatic):
            # The learner's own copy, which all of its parts share.
            object.__setattr__(self._settings, name, values[name])
            metrics[name] = values[name]
        if steps < USUAL and "reward_clip" in self._settings.automatic:
            return replace(rollout, rewards=self._with_smaller_bonuses(rollout.rewards))
        return rollout

    def _with_smaller_bonuses(self, rewards: Tensor) -> Tensor:
        """A rare, large one would hide all other rewards. They keep their order, and still lead."""
        typical = self.typical_reward.clamp_(min=rewards.median())
        limit = 1.5 * typical / (1 - self._settings.gamma)
        return rewards.where(rewards <= limit, limit * (rewards / limit) ** 0.15)


def _excess(spec: Spec) -> float:
    return max(spec.continuous / FEW_ACTIONS, 1.0)
