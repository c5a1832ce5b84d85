"""Sums of rewards along each agent's own trajectory."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..batches import Rollout, horizon
from ..contract import Step
from ..settings import OnPolicy, RewardSettings, SignalHead
from ..state_keys import state_keys
from .tape import grown

LARGEST_RETURN = 10.0  # once scaled. Default temperatures and supports are in these units.


def rewards_by_head(rollout: Rollout, settings: RewardSettings) -> list[tuple[SignalHead, Tensor]]:
    """Each value head, with its part of the rewards [N]. The first has what no other takes."""
    own = [(head, rollout.bonuses[head.signal]) for head in settings.signal_heads()]
    shared = rollout.rewards - sum(bonuses for _, bonuses in own) if own else rollout.rewards
    return [(SignalHead("", settings.gamma, is_episodic=True), shared), *own]


def advantages_by_head(
    rollout: Rollout, values: Tensor, last_values: Tensor, settings: OnPolicy
) -> Tensor:
    """GAE for each of H value heads, [N, H], from `values` [N, H] and `last_values` [L, H].

    A head that is not episodic treats a terminal state as it does a time limit.
    """
    columns = [
        generalized_advantages(
            replace(rollout, rewards=rewards, terminal=rollout.terminal & head.is_episodic),
            values[:, index],
            last_values[:, index],
            head.gamma,
            settings.gae_lambda,
        )
        for index, (head, rewards) in enumerate(rewards_by_head(rollout, settings))
    ]
    return torch.stack(columns, 1)


def generalized_advantages(
    rollout: Rollout, values: Tensor, last_values: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """A_t = delta_t + gamma lambda A_t+1, [N] (Schulman et al. 2016, eq. 16).

    Only a terminal state has a value of 0. A trajectory that a time limit, the rollout's end or
    `time_horizon` truncates is bootstrapped from the critic's value of its last observation.
    """
    future = torch.cat([values, last_values])[rollout.next].masked_fill(rollout.terminal, 0)
    td_errors = rollout.rewards + gamma * future - values
    return discounted_sums(td_errors, rollout.next_in_horizon, gamma * gae_lambda)


def discounted_sums(terms: Tensor, following: Tensor, discount: float) -> Tensor:
    """s_i = terms_i + discount * s_following[i], [N]. An index of N or more ends the sum.

    Each pass doubles the number of terms in a sum, so a trajectory of T takes log2 T passes.
    """
    end = len(terms)
    sums = torch.cat([terms, terms.new_zeros(1)])
    jump = torch.cat([following.clamp_max(end), following.new_full((1,), end)])
    while jump.min() < end:
        sums = sums + discount * sums.index_select(0, jump)  # quicker than sums[jump]
        jump, discount = jump.index_select(0, jump), discount * discount
    return sums[:end]


class ReturnScale:
    """The largest size that an agent's discounted sum of past rewards has had.

    Replayed rewards are divided by it, much as in SimbaV2 (Lee et al. 2025, arXiv 2502.15280).
    Like a value, the sum ends at a terminal state, and goes on past a time limit.
    """

    STATE = state_keys("sums", "largest")

    def __init__(self) -> None:
        self.sums = np.zeros(0)  # by slot
        self.largest = 0.0

    @property
    def divisor(self) -> float:
        return self.largest / LARGEST_RETURN or 1.0

    def add(self, step: Step, rewards: np.ndarray, gamma: float) -> None:
        slots, decay = step.slots, 1 - 1 / horizon(gamma)
        try:
            sums = decay * self.sums[slots] + rewards
        except IndexError:
            self.sums = grown(self.sums, slots.max() + 1)
            sums = decay * self.sums[slots] + rewards
        self.sums[slots] = sums
        if endings := len(step.terminated):  # last, as a slot may have begun another episode
            self.sums[slots[:endings]] = sums[:endings] * ~step.terminated
        self.include(max(map(abs, sums.tolist()), default=0.0))

    def include(self, size: float) -> None:
        """Count a return of this size."""
        self.largest = max(self.largest, size)
