"""Distributions over actions, without the checks that make `torch.distributions` slow.

Choices are float32 [B, columns]. Sampling takes its noise as an argument, and zero noise gives
the likeliest choice. `log_prob`, `entropy` and `kl` give one number a row.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Protocol, Self

import torch
from torch import Tensor

_HALF_LOG_TAU = 0.5 * math.log(math.tau)
FORBIDDEN = -1e9  # a logit whose probability is exactly zero, yet whose products stay finite


def columns(table: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """`table.split(widths, 1)`, spelt with the slices that Unity's own models use."""
    edges = itertools.pairwise([0, *itertools.accumulate(widths)])
    return [table if end - start == table.shape[1] else table[:, start:end] for start, end in edges]


class Distribution(Protocol):
    @property
    def parameters(self) -> tuple[Tensor, ...]: ...
    def sample(self, noise: Tensor) -> Tensor: ...
    def log_prob(self, choices: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...
    def kl(self, other: Self) -> Tensor: ...
    def detach(self) -> Self: ...


class Normal:
    """Independent Gaussians with means [B, n] and one log spread [n]. Noise is standard normal."""

    def __init__(self, mean: Tensor, log_std: Tensor) -> None:
        self.parameters = self.mean, self.log_std = mean, log_std

    def sample(self, noise: Tensor) -> Tensor:
        return self.mean + self.log_std.exp() * noise

    def log_prob(self, choices: Tensor) -> Tensor:
        errors, precision = choices - self.mean, (self.log_std * -2).exp()
        peak = -self.log_std.sum() - len(self.log_std) * _HALF_LOG_TAU
        return torch.addmv(peak, errors * errors, precision, alpha=-0.5)

    def entropy(self) -> Tensor:
        return (self.log_std + (0.5 + _HALF_LOG_TAU)).sum().expand(len(self.mean))

    def kl(self, other: "Normal") -> Tensor:
        log_ratio = self.log_std - other.log_std
        gap = (self.mean - other.mean) / other.log_std.exp()
        return (0.5 * (gap.square() + (2 * log_ratio).expm1()) - log_ratio).sum(1)

    def detach(self) -> "Normal":
        return Normal(self.mean.detach(), self.log_std.detach().clone())


class Categorical:
    """One index among the allowed columns of logits [B, n]. Noise is standard Gumbel."""

    def __init__(self, logits: Tensor, allowed: Tensor | None = None) -> None:
        if allowed is not None:
            logits = logits + (1 - allowed.float()) * FORBIDDEN
        self.parameters = (logits,)
        self.log_probs = logits.log_softmax(1)

    def sample(self, noise: Tensor) -> Tensor:
        return (self.parameters[0] + noise).argmax(1, keepdim=True).float()

    def log_prob(self, choices: Tensor) -> Tensor:
        return self.log_probs.gather(1, choices.long()).squeeze(1)

    def entropy(self) -> Tensor:
        return -(self.log_probs.exp() * self.log_probs).sum(1)

    def kl(self, other: "Categorical") -> Tensor:
        return (self.log_probs.exp() * (self.log_probs - other.log_probs)).sum(1)

    def detach(self) -> "Categorical":
        return Categorical(self.parameters[0].detach())


class Joint:
    """Independent parts side by side: discrete branches, with or without continuous actions."""

    def __init__(self, parts: Sequence[Distribution]) -> None:
        self.parts = parts
        self.parameters = tuple(tensor for part in parts for tensor in part.parameters)
        self._widths = [int(part.parameters[0].shape[1]) for part in parts]

    def sample(self, noise: Tensor) -> Tensor:
        shares = zip(self.parts, columns(noise, self._widths), strict=True)
        return torch.cat([part.sample(share) for part, share in shares], 1)

    def log_prob(self, choices: Tensor) -> Tensor:
        widths = [len(part.log_std) if isinstance(part, Normal) else 1 for part in self.parts]
        shares = zip(self.parts, columns(choices, widths), strict=True)
        return torch.stack([part.log_prob(share) for part, share in shares]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(0)

    def kl(self, other: "Joint") -> Tensor:
        pairs = zip(self.parts, other.parts, strict=True)
        return torch.stack([mine.kl(theirs) for mine, theirs in pairs]).sum(0)

    def detach(self) -> "Joint":
        return Joint([part.detach() for part in self.parts])
