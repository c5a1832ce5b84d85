"""What a distribution over actions offers, without the checks that make torch's slow.

Choices are float32 [B, columns]. Sampling takes its noise as an argument, and zero noise gives
the most typical choice. `log_prob`, `entropy` and `kl` give one number a row.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

FORBIDDEN = -1e9  # a logit whose probability is exactly zero, yet whose products stay finite


class Distribution(Protocol):
    @property
    def parameters(self) -> tuple[Tensor, ...]: ...
    def sample(self, noise: Tensor) -> Tensor: ...
    def log_prob(self, choices: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...
    def kl(self, other: Self) -> Tensor: ...
    def detach(self) -> Self: ...

    def split_kl(self, other: Self) -> Tensor:
        """[B, 2]: the KL had only a normal's spread stayed, and had only that changed."""


class Widths(NamedTuple):
    """How many columns a distribution has of each."""

    outputs: int
    noise: int
    choices: int


class Joint:
    """Independent parts side by side."""

    def __init__(self, parts: Sequence[Distribution], widths: Sequence[Widths]) -> None:
        self.parts, self._widths = parts, widths
        self.parameters = tuple(tensor for part in parts for tensor in part.parameters)

    def sample(self, noise: Tensor) -> Tensor:
        shares = zip(self.parts, columns(noise, [it.noise for it in self._widths]), strict=True)
        return torch.cat([part.sample(share) for part, share in shares], 1)

    def log_prob(self, choices: Tensor) -> Tensor:
        shares = zip(self.parts, columns(choices, [it.choices for it in self._widths]), strict=True)
        return torch.stack([part.log_prob(share) for part, share in shares]).sum(0)

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(0)

    def kl(self, other: "Joint") -> Tensor:
        pairs = zip(self.parts, other.parts, strict=True)
        return torch.stack([mine.kl(theirs) for mine, theirs in pairs]).sum(0)

    def split_kl(self, other: "Joint") -> Tensor:
        pairs = zip(self.parts, other.parts, strict=True)
        return torch.stack([mine.split_kl(theirs) for mine, theirs in pairs]).sum(0)

    def detach(self) -> "Joint":
        return Joint([part.detach() for part in self.parts], self._widths)


def unsplit(kl: Tensor) -> Tensor:
    """`split_kl` of a distribution that has no spread of its own."""
    return torch.stack([kl, torch.zeros_like(kl)], 1)


def columns(table: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """`table.split(widths, 1)`, spelt with the slices that Unity's own models use."""
    edges = itertools.pairwise([0, *itertools.accumulate(widths)])
    return [table if end - start == table.shape[1] else table[:, start:end] for start, end in edges]
