"""What algorithms learn from."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

# One standardized vector [B, width], then the other sensors, raw. With a memory there are two
# more: what each agent remembered on arriving [B, memory], and `Recurrent`'s `follows`.
Inputs = tuple[Tensor, ...]


@dataclass(frozen=True)
class Rollout:
    """N decisions with their outcomes, and the observations at which their chains stop."""

    inputs: Inputs
    masks: Tensor | None
    choices: Tensor
    rewards: Tensor  # [N], earned by each decision
    terminal: Tensor  # [N], whether it led to a state with no future
    next: Tensor  # [N], the same agent's next decision; N + i stands for last_inputs[i]
    last_inputs: Inputs
    sequence: int = 1  # rows that a policy's memory needs side by side

    def minibatches(
        self, columns: tuple[Any, ...], size: int, generator: torch.Generator
    ) -> Iterator[Any]:
        """One shuffled pass over `columns`, which have a row for each decision."""
        return minibatches(columns, size, generator, self.sequence)


class Transitions(NamedTuple):
    """N decisions, each with where it had led up to `n_step` steps later."""

    inputs: Inputs
    masks: Tensor | None
    choices: Tensor
    rewards: Tensor  # [N], discounted and summed on the way
    costs: Tensor  # [N], likewise
    discounts: Tensor  # [N], for the value of where it led; 0 if that has no future
    next_inputs: Inputs
    next_masks: Tensor | None
    weights: Tensor  # [N], of each row's loss: its importance weight, or 0 for padding

    def mean(self, losses: Tensor) -> Tensor:
        return (self.weights * losses).mean()

    def absorbed(self, gamma: float) -> Transitions:
        """With each ending's reward paid for a whole `horizon`."""
        forever = horizon(gamma) * self.rewards
        return self._replace(rewards=forever.where(self.discounts == 0, self.rewards))


class SequenceWindow(NamedTuple):
    """How a memory reads S sequences. Their rows come a step at a time, with the burn-in first."""

    real: Tensor  # [burn_in, S, 1], false where a sequence has yet to begin
    picks: Tensor  # [N], the rows after the burn-in whose outputs are wanted


def horizon(gamma: float) -> float:
    """What a reward of 1 at every step is worth, up to 1,000.

    Where rewards are made up, an ending is absorbed: its last decision is paid so many times over.
    Were it worth 0, the rewards' sign alone would say whether to seek or shun it
    (Kostrikov et al. 2019, arXiv 1809.02925).
    """
    return 1 / (1 - min(gamma, 0.999))


def minibatches(
    columns: tuple[Any, ...], size: int, generator: torch.Generator, sequence: int = 1
) -> Iterator[Any]:
    """One shuffled pass over `columns`, in even parts of at most `size` rows.

    A column is a tensor, a tuple of them, or None. The last must be a tensor. Each `sequence` of
    rows stays together, even if it is longer than `size`, and a short last one stays last.
    """
    rows = len(columns[-1])
    order = torch.randperm(rows // sequence, generator=generator)
    if sequence > 1:
        order = (order[:, None] * sequence + torch.arange(sequence)).flatten()
        order = torch.cat([order, torch.arange(len(order), rows)])
    sequences = math.ceil(rows / sequence)
    parts = math.ceil(sequences / max(size // sequence, 1))
    each, extra = divmod(sequences, parts)
    edges = [sequence * (each * part + min(part, extra)) for part in range(1, parts)]
    return split_rows(select_rows(columns, order.to(columns[-1].device)), edges)


def split_rows(columns: Any, edges: list[int]) -> Iterator[Any]:
    """`columns`, cut into parts at these rows."""
    if isinstance(columns, tuple):
        parts = zip(*(split_rows(column, edges) for column in columns), strict=True)
        return map(getattr(columns, "_make", tuple), parts)
    if columns is None:
        return iter([None] * (len(edges) + 1))
    # On a GPU, where a view starts decides which kernels run, and so how they round.
    views = columns.tensor_split(edges)
    return iter(views) if columns.is_cpu else map(Tensor.clone, views)


def select_rows(columns: Any, rows: Tensor) -> Any:
    if isinstance(columns, tuple):
        return tuple(select_rows(column, rows) for column in columns)
    return None if columns is None else columns.index_select(0, rows)
