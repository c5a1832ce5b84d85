"""Holding a policy's distribution against actions that someone else took.

Those actions have their continuous values in [-1, 1], and then an index for each branch.
"""

import torch
from torch import Tensor

from ...contract import Spec
from .base import Distribution, Joint
from .continuous import Beta, Normal, TanhNormal
from .discrete import Bernoulli, Categorical

_EDGE = 0.999  # neither a tanh nor a beta has any density on its bounds


def log_likelihood(distribution: Distribution, actions: Tensor) -> Tensor:
    """log pi(a | s), [B]. An action on a bound that has no density is moved just inside."""
    total = actions.new_zeros(len(actions))
    for part in _parts(distribution):
        width = 1 if isinstance(part, Categorical) else part.parameters[0].shape[1]
        own, actions = actions[:, :width], actions[:, width:]
        if isinstance(part, TanhNormal | Beta):
            own = own.clamp(-_EDGE, _EDGE)
            own = (own + 1) / 2 if isinstance(part, Beta) else own.atanh()
        kind = Categorical if isinstance(part, Categorical) else type(part)  # never its soft form
        total = total + kind.log_prob(part, own)
    return total


def one_hot_actions(actions: Tensor, spec: Spec) -> Tensor:
    """The actions as the environment took them, with each branch one-hot."""
    values, *indices = actions.split([spec.continuous, *[1] * len(spec.branches)], 1)
    one_hots = [
        (index == torch.arange(size, device=actions.device)).float()
        for index, size in zip(indices, spec.branches, strict=True)
    ]
    return torch.cat([values.clamp(-1, 1) if spec.is_bounded else values, *one_hots], 1)


def typical(distribution: Distribution) -> Tensor:
    """As `one_hot_actions`, with a gradient: central values, and each choice's probability."""
    columns = []
    for part in _parts(distribution):
        match part:
            case TanhNormal():
                columns.append(part.mean.tanh())
            case Normal():
                columns.append(part.mean)
            case Beta():
                columns.append((part.alpha - part.beta) / (part.alpha + part.beta))
            case Categorical():
                columns.append(part.log_probs.exp())
            case Bernoulli():
                columns.append(torch.stack([-part.logits, part.logits], 2).sigmoid().flatten(1))
    return torch.cat(columns, 1)


def _parts(distribution: Distribution) -> list[Distribution]:
    return [*distribution.parts] if isinstance(distribution, Joint) else [distribution]
