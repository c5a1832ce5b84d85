"""Sums of rewards along each agent's own trajectory."""

from dataclasses import replace

import torch
from torch import Tensor

from ..batches import Rollout
from ..settings import OnPolicy, RewardSettings, SignalHead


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
