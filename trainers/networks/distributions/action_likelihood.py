"""Comparing a policy with given actions: continuous values in [-1, 1], then branches' indices."""

import torch
from torch import Tensor

from ...contract import Spec
from .base import Distribution


def log_likelihood(distribution: Distribution, actions: Tensor) -> Tensor:
    return distribution.action_log_prob(actions)


def one_hot_actions(actions: Tensor, spec: Spec) -> Tensor:
    """The actions as the environment took them, with each branch one-hot."""
    values, *indices = actions.split([spec.continuous, *[1] * len(spec.branches)], 1)
    one_hots = [
        (index == torch.arange(size, device=actions.device)).float()
        for index, size in zip(indices, spec.branches, strict=True)
    ]
    return torch.cat([values.clamp(-1, 1) if spec.is_bounded else values, *one_hots], 1)


def typical(distribution: Distribution) -> Tensor:
    return distribution.mean_action()
