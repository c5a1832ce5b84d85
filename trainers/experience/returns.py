"""Sums of rewards along each agent's own trajectory."""

import torch
from torch import Tensor

from ..batches import Rollout


def generalized_advantages(
    rollout: Rollout, values: Tensor, last_values: Tensor, gamma: float, gae_lambda: float
) -> Tensor:
    """A_t = delta_t + gamma lambda A_t+1, [N] (Schulman et al. 2016, eq. 16).

    Only a terminal state has a value of 0. A trajectory that a time limit or the rollout's end
    truncates is bootstrapped from the critic's value of its last observation.
    """
    future = torch.cat([values, last_values])[rollout.next].masked_fill(rollout.terminal, 0)
    td_errors = rollout.rewards + gamma * future - values
    return discounted_sums(td_errors, rollout.next, gamma * gae_lambda)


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
