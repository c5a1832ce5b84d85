"""The interface of distributions over actions, without the checks that make torch's slow.

Choices are float32 [B, columns]. Sampling takes its noise as an argument, and zero noise gives
the deterministic choice. `log_prob`, `entropy` and `kl` give one number for each row.
*Actions* have their continuous values in [-1, 1], and then an index for each branch.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol, Self

import torch
from torch import Tensor

FORBIDDEN = -1e9  # a logit whose probability is exactly zero, yet whose products stay finite


class Distribution(Protocol):
    parameters: tuple[Tensor, ...]  # the arguments of its constructor that have a gradient

    def sample(self, noise: Tensor) -> Tensor: ...
    def log_prob(self, choices: Tensor) -> Tensor: ...
    def entropy(self) -> Tensor: ...
    def kl(self, other: Self) -> Tensor: ...

    def mean_action(self) -> Tensor:
        """A differentiable action: central values, and the probability of each discrete choice."""

    def action_log_prob(self, actions: Tensor) -> Tensor:
        """log pi(a | s), for actions that did not come from its own choices."""
        return self.log_prob(actions)

    def log_prob_terms(self, choices: Tensor) -> Tensor:
        """[B, n]: a term for each independent action. They sum to `log_prob`."""
        return self.log_prob(choices)[:, None]

    def split_kl(self, other: Self) -> Tensor:
        """[B, 2]: the KL with a normal's std held fixed, and the KL of that std alone."""
        kl = self.kl(other)
        return torch.stack([kl, torch.zeros_like(kl)], 1)

    def detach(self) -> Self:
        return type(self)(*(parameter.detach() for parameter in self.parameters))


class Widths(NamedTuple):
    """How many columns a distribution has of each."""

    outputs: int
    noise: int
    choices: int
    actions: int


class Joint(Distribution):
    """Independent parts side by side."""

    def __init__(self, parts: Sequence[Distribution], widths: Sequence[Widths]) -> None:
        self.parts, self._widths = parts, widths
        self.parameters = tuple(tensor for part in parts for tensor in part.parameters)

    def sample(self, noise: Tensor) -> Tensor:
        return torch.cat([part.sample(own) for part, own in self._split(noise, "noise")], 1)

    def log_prob(self, choices: Tensor) -> Tensor:
        pairs = self._split(choices, "choices")
        return torch.stack([part.log_prob(own) for part, own in pairs]).sum(0)

    def log_prob_terms(self, choices: Tensor) -> Tensor:
        pairs = self._split(choices, "choices")
        return torch.cat([part.log_prob_terms(own) for part, own in pairs], 1)

    def mean_action(self) -> Tensor:
        return torch.cat([part.mean_action() for part in self.parts], 1)

    def action_log_prob(self, actions: Tensor) -> Tensor:
        pairs = self._split(actions, "actions")
        return functools.reduce(torch.add, (part.action_log_prob(own) for part, own in pairs))

    def entropy(self) -> Tensor:
        return torch.stack([part.entropy() for part in self.parts]).sum(0)

    def kl(self, other: Self) -> Tensor:
        pairs = zip(self.parts, other.parts, strict=True)
        return torch.stack([mine.kl(theirs) for mine, theirs in pairs]).sum(0)

    def split_kl(self, other: Self) -> Tensor:
        pairs = zip(self.parts, other.parts, strict=True)
        return torch.stack([mine.split_kl(theirs) for mine, theirs in pairs]).sum(0)

    def detach(self) -> "Joint":
        return Joint([part.detach() for part in self.parts], self._widths)

    def _split(self, table: Tensor, kind: str) -> Iterator[tuple[Distribution, Tensor]]:
        widths = [getattr(part, kind) for part in self._widths]
        return zip(self.parts, columns(table, widths), strict=True)


def columns(table: Tensor, widths: Sequence[int]) -> list[Tensor]:
    """`table.split(widths, 1)`, written with the slices that Unity's own models use."""
    edges = itertools.pairwise([0, *itertools.accumulate(widths)])
    return [table if end - start == table.shape[1] else table[:, start:end] for start, end in edges]
