"""Rollouts: fresh experience that is learned from once and then dropped."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from .tape import NOWHERE, Tape

if TYPE_CHECKING:
    from envs.batch import Step

    from ..networks.network import Inputs
    from ..networks.policy import Policy
    from ..settings import OnPolicy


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


class Rollouts:
    """Gathers steps until the agents have made `settings.rollout` decisions each, on average."""

    def __init__(self, policy: Policy, settings: OnPolicy) -> None:
        self._policy, self._settings = policy, settings
        self.tape = Tape(policy.layout)

    def add(self, step: Step) -> None:
        rewards, settings = step.rewards, self._settings
        if step.group_rewards is not None:
            rewards = rewards + settings.group_reward * step.group_rewards
        if settings.reward_clip:
            rewards = np.minimum(np.maximum(rewards, -settings.reward_clip), settings.reward_clip)
        if step.shaping is not None:
            rewards = rewards + settings.shaping * step.shaping
        self.tape.append(step, rewards)

    def wanted(self) -> int:
        """How many more decisions make a rollout."""
        settings, agents = self._settings, max(len(self.tape.latest), 1)
        return (settings.buffer_size or settings.rollout * agents) - self.tape.decisions

    def ready(self) -> bool:
        return self.wanted() <= 0

    @contextmanager
    def batch(self) -> Iterator[Rollout]:
        """Lend the rollout, then forget it.

        A decision that still awaits its outcome stays for the next rollout, so none is lost.
        """
        tape, policy = self.tape, self._policy
        linked = tape.next[: tape.size] != NOWHERE
        decided, last = np.flatnonzero(linked), np.flatnonzero(~linked)
        position = np.argsort(np.concatenate([decided, last]))
        outcomes = tape.next[decided]

        def placed(column: np.ndarray) -> Tensor:
            return torch.from_numpy(column).to(policy.device)

        def seen(rows: np.ndarray) -> dict[str, Tensor]:
            return {name: placed(it[rows]) for name, it in tape.observations.items()}

        observations, masks = seen(decided), tape.masks[decided]
        # The normalizer moves after learning, so that learning sees what acting saw. A newborn
        # policy ignores its inputs, so the first time it can move before.
        newborn = not policy.normalizer.count
        if self._settings.normalize and newborn:
            policy.normalizer.observe(policy.vector(observations))
        yield Rollout(
            inputs=policy.inputs(observations),
            masks=None if masks.all() else placed(masks),
            choices=placed(tape.choices[decided]),
            rewards=placed(tape.rewards[outcomes]),
            terminal=placed(tape.terminal[outcomes]),
            next=placed(position[outcomes]),
            last_inputs=policy.inputs(seen(last)),
        )
        if self._settings.normalize and not newborn:
            policy.normalizer.observe(policy.vector(observations))
        tape.clear()


def minibatches(columns: tuple[Any, ...], size: int, generator: torch.Generator) -> Iterator[Any]:
    """One shuffled pass over `columns`, in even parts of at most `size` rows.

    A column is a tensor, a tuple of them, or None. The last must be a tensor.
    """
    order = torch.randperm(len(columns[-1]), generator=generator).to(columns[-1].device)
    parts = math.ceil(len(order) / size)

    def deal(column: Any) -> Any:
        if isinstance(column, tuple):
            return zip(*map(deal, column), strict=True)
        return (
            [None] * parts if column is None else column.index_select(0, order).tensor_split(parts)
        )

    return zip(*map(deal, columns), strict=True)
