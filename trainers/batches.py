"""The batches that algorithms learn from, and operations on their rows."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from .contract import Spec

MAX_WEIGHT = 4.0  # of importance sampling


class SequenceWindow(NamedTuple):
    """How a recurrent network reads S replayed sequences: time-major, with the burn-in first."""

    valid: Tensor  # [burn_in, S, 1], false where a sequence has not begun yet
    output_rows: Tensor  # [N], the rows after the burn-in whose outputs are wanted


class Inputs(NamedTuple):
    """What a network reads, for N rows."""

    vector: Tensor  # [N, width]: the flat sensors, normalized and concatenated
    sensors: tuple[Tensor, ...] = ()  # the others, which have encoders, as they were observed
    memory: Tensor | None = None  # the recurrent state that each row, or each sequence, starts from
    continues: Tensor | None = None  # [N, 1], in a rollout: whether a row follows the one before
    window: SequenceWindow | None = None  # in replayed sequences
    # For a centralized critic: `Teammates`, or None, for each behavior of the team.
    teammates: tuple[Any, ...] = ()
    achieved_goal: Tensor | None = None  # for a goal-conditioned policy: the state, in goal space

    def without_memory(self) -> "Inputs":
        return Inputs(self.vector, self.sensors)

    def extended(self, columns: Tensor) -> "Inputs":
        """The observations alone, with more columns at the end of the vector, such as actions."""
        return Inputs(torch.cat([self.vector, columns], 1), self.sensors)


@dataclass(frozen=True)
class Rollout:
    """N decisions with their outcomes, and the observations at which their trajectories stop."""

    inputs: Inputs
    masks: Tensor | None
    choices: Tensor
    rewards: Tensor  # [N], earned by each decision
    terminal: Tensor  # [N], whether it led to a terminal state
    next: Tensor  # [N], the same agent's next decision; N + i stands for last_inputs[i]
    last_inputs: Inputs
    sequence: int = 1  # consecutive rows that a recurrent policy needs together
    behavior_log_probs: Tensor | None = None  # [N], of the choices, if an older policy made them
    progress: float = 0.0  # the part of the budget that is spent
    at_horizon: Tensor | None = None  # [N], whether returns bootstrap right after that decision
    bonuses: Mapping[str, Tensor] = field(default_factory=dict)  # the part of `rewards`, by signal

    def with_bonus(self, signal: str, bonuses: Tensor) -> Self:
        return replace(
            self, rewards=self.rewards + bonuses, bonuses={**self.bonuses, signal: bonuses}
        )

    def corrected(self, terms: Tensor, log_probs: Tensor) -> Tensor:
        """`terms` [N], importance-weighted from the policy that acted to that of `log_probs`.

        A trust region can then stay around the current policy, however old the one that acted
        (Hilton et al. 2021, arXiv 2110.00641). Weights are truncated, to bound their variance.
        """
        if self.behavior_log_probs is None:
            return terms
        return terms * (log_probs.detach() - self.behavior_log_probs).exp().clamp_max(MAX_WEIGHT)

    def reward_range(self) -> tuple[float, float]:
        """The least and the greatest reward. A terminal state counts as paying 0 from then on."""
        rewards = [*map(float, self.rewards.aminmax()), *[0.0] * bool(self.terminal.any())]
        return min(rewards), max(rewards)

    @property
    def next_in_horizon(self) -> Tensor:
        """`next`, with N wherever `time_horizon` ends a sum."""
        ends = self.at_horizon
        return self.next if ends is None else self.next.masked_fill(ends, len(ends))

    @property
    def next_inputs(self) -> Inputs:
        """The observation that each decision led to, without a recurrent state."""
        every = concatenate(self.inputs.without_memory(), self.last_inputs)
        inputs: Inputs = select_rows(every, self.next)
        return inputs

    def minibatches(
        self, columns: tuple[Any, ...], size: int, generator: torch.Generator
    ) -> Iterator[Any]:
        """One shuffled pass over `columns`, which have a row for each decision."""
        return minibatches(columns, size, generator, self.sequence)


class Transitions(NamedTuple):
    """N decisions, each with the state that it led to up to `n_step` steps later."""

    inputs: Inputs
    masks: Tensor | None
    choices: Tensor
    rewards: Tensor  # [N], the discounted sum over those steps
    costs: Tensor  # [N], likewise
    discounts: Tensor  # [N], for the value of the next state; 0 if that is terminal
    next_inputs: Inputs
    next_masks: Tensor | None
    weights: Tensor  # [N], of each row's loss: its importance weight, or 0 for padding
    extras: dict[str, Any]  # [N, width] each: what the policy stored with its action
    # If reward signals have value heads of their own: `rewards` and `discounts` for each, [N, H].
    heads: tuple[Tensor, Tensor] | None = None

    def by_head(self) -> "Transitions":
        """With any `heads` as its `rewards` and `discounts`, [H, N], for a TD target."""
        if self.heads is None:
            return self
        return self._replace(rewards=self.heads[0].T, discounts=self.heads[1].T)

    def mean(self, losses: Tensor) -> Tensor:
        """The weighted mean of a loss for each row."""
        return (self.weights * losses).mean()

    def with_absorbing_states(self, gamma: float) -> "Transitions":
        """With each terminal transition's reward repeated for a whole `horizon`."""
        repeated = horizon(gamma) * self.rewards
        return self._replace(rewards=repeated.where(self.discounts == 0, self.rewards))


class Episode(NamedTuple):
    """T decisions. Observations and masks have one more row, for the final state."""

    observations: list[np.ndarray]  # for each sensor
    actions: np.ndarray  # [T, continuous + branches], in the environment's units; or [T, 0]
    terminated: bool
    masks: np.ndarray | None = None
    rewards: np.ndarray | None = None  # [T], which no algorithm learns from
    in_space_order: bool = False  # a Tuple or Dict action is in its own order, not continuous first

    @property
    def has_actions(self) -> bool:
        return 0 not in self.actions.shape[1:]

    def part(self, start: int, stop: int) -> "Episode":
        """The decisions from `start` to `stop`, as a truncated episode."""
        masks = None if self.masks is None else self.masks[start : stop + 1]
        observations = [values[start : stop + 1] for values in self.observations]
        return Episode(observations, self.actions[start:stop], False, masks)


class OfflineBatch(NamedTuple):
    transitions: Transitions
    ends_round: bool = False  # whether it is the last before metrics are reported
    validation: tuple[Transitions, ...] = ()  # minibatches of the held-out episodes


def horizon(gamma: float) -> float:
    """The value of a reward of 1 at every step, up to 1,000.

    With learned or relabeled rewards, a terminal state is absorbing and keeps paying. Were it worth
    0, the rewards' sign alone would decide whether to end an episode (Kostrikov et al. 2019,
    arXiv 1809.02925).
    """
    return 1 / (1 - min(gamma, 0.999))


def action_range(spec: Spec) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Each action's center, scale, low and high. Indices and unbounded values are not scaled."""
    unbounded = [torch.inf] * len(spec.branches)
    low = torch.tensor([*spec.low, *(-bound for bound in unbounded)])
    high = torch.tensor([*spec.high, *unbounded])
    bounded = (low > -1e30) & (high < 1e30)  # many environments give the largest float instead
    center, scale = (low + high) / 2, (high - low) / 2
    return center.where(bounded, 0), scale.where(bounded, 1), low, high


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
    sizes = [sequence * (each + (part < extra)) for part in range(parts - 1)]
    shuffled = select_rows(columns, order.to(columns[-1].device))
    return split_rows(shuffled, [*sizes, rows - sum(sizes)])


def split_rows(columns: Any, sizes: list[int]) -> Iterator[Any]:
    """`columns`, cut into parts with these numbers of rows."""
    if isinstance(columns, Tensor):
        # On a GPU, where a view starts decides which kernels run, and so how they round.
        views = columns.split_with_sizes(sizes)
        return iter(views) if columns.is_cpu else map(Tensor.clone, views)
    if not columns:
        return itertools.repeat(columns, len(sizes))
    if isinstance(columns, dict):
        parts = split_rows(tuple(columns.values()), sizes)
        return (dict(zip(columns, part, strict=True)) for part in parts)
    parts = zip(*[split_rows(column, sizes) for column in columns], strict=True)
    return map(getattr(columns, "_make", tuple), parts)


def select_rows(columns: Any, rows: Tensor) -> Any:
    return map_tensors(lambda column: column.index_select(0, rows), columns)


def concatenate(first: Any, second: Any) -> Any:
    """The rows of two batches, one after the other. A column that either lacks is left out."""
    if isinstance(first, tuple):
        return getattr(first, "_make", tuple)(map(concatenate, first, second))
    if isinstance(first, dict):
        return {name: torch.cat([first[name], second[name]]) for name in first if name in second}
    return None if first is None or second is None else torch.cat([first, second])


def join_sequences(first: Transitions, second: Transitions) -> Transitions:
    """Two batches of S replayed sequences each, as one of 2 S. Its rows are time-major too."""
    assert first.inputs.memory is not None
    count = len(first.inputs.memory)

    def by_time(both: Tensor) -> Tensor:
        return torch.unflatten(both, 0, (2, -1, count)).transpose(0, 1).flatten(0, 2)

    def joined(a: Inputs, b: Inputs) -> Inputs:
        assert a.window and b.window
        rows = [own + own // count * count for own in (a.window.output_rows, b.window.output_rows)]
        valid = torch.cat([a.window.valid, b.window.valid], 1)
        window = SequenceWindow(valid, by_time(torch.cat([rows[0], rows[1] + count])))
        observed = map_tensors(by_time, concatenate(a.without_memory(), b.without_memory()))
        return Inputs(
            observed.vector, observed.sensors, concatenate(a.memory, b.memory), None, window
        )

    columns = (each._replace(inputs=None, next_inputs=None) for each in (first, second))  # type: ignore[arg-type]
    batch: Transitions = map_tensors(by_time, concatenate(*columns))
    return batch._replace(
        inputs=joined(first.inputs, second.inputs),
        next_inputs=joined(first.next_inputs, second.next_inputs),
    )


def map_tensors(function: Callable[[Tensor], Any], nest: Any) -> Any:
    """`nest`, with `function` applied to each tensor in its tuples, lists and dictionaries."""
    if isinstance(nest, tuple | list):
        return getattr(nest, "_make", type(nest))(map_tensors(function, item) for item in nest)
    if isinstance(nest, dict):
        return {name: map_tensors(function, item) for name, item in nest.items()}
    return function(nest) if isinstance(nest, Tensor) else nest


def tensors(nest: Iterable[Any]) -> Iterator[Tensor]:
    for item in nest:
        if item is None:
            continue
        if isinstance(item, Tensor):
            yield item
        elif isinstance(item, tuple | list | dict) and item:
            yield from tensors(item.values() if isinstance(item, dict) else item)


def one_hot_actions(actions: Tensor, spec: Spec) -> Tensor:
    """The actions as the environment took them, with each branch one-hot."""
    values, *indices = actions.split([spec.continuous, *[1] * len(spec.branches)], 1)
    one_hots = [
        (index == torch.arange(size, device=actions.device)).float()
        for index, size in zip(indices, spec.branches, strict=True)
    ]
    return torch.cat([values.clamp(-1, 1) if spec.is_bounded else values, *one_hots], 1)
