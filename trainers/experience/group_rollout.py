"""Rollouts in which each row knows its group's, and earns what the whole group does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from .groups import Links, Register, grown
from .rewards import learned_from
from .rollout import Rollout, Rollouts
from .tape import NOWHERE

if TYPE_CHECKING:
    from envs.batch import Step

    from ..networks.policy import Policy
    from ..settings import OnPolicy


@dataclass(frozen=True, kw_only=True)
class GroupRollout(Rollout):
    """These have a row for each of `inputs` and then of `last_inputs`, and index them so."""

    seats: Tensor  # [N + L, S], the row itself and then its mates
    present: Tensor  # [N + L, S], false for padding, and for an agent that has terminated
    actions: Tensor  # [N + L, width]


class GroupRollouts(Rollouts):
    def __init__(self, policy: Policy, settings: OnPolicy) -> None:
        super().__init__(policy, settings)
        self.register, self.links = Register(), Links()
        self.owed = np.zeros(0, np.float32)  # by slot: its group's earnings since it last reported

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        tape, before = self.tape, self.tape.latest.copy()
        limit = self._settings.reward_limit(self.progress)
        tape.append(step, learned_from(step, self._settings, limit, self._pooled(step)), memory)
        rows = np.arange(tape.size - len(step.slots), tape.size)
        attendance = self.register.note(step, rows, before, tape.latest)
        for own, mates in attendance.mates_in(attendance):
            self.links.write(own, mates)

    def forget(self) -> None:
        super().forget()
        attendance = self.register.silent(self.tape.latest)
        attendance = attendance._replace(waiting=attendance.playing)
        self.links = Links()  # the rows that were kept have moved
        for own, mates in attendance.mates_in(attendance):
            self.links.write(own, mates)

    @contextmanager
    def batch(self) -> Iterator[Rollout]:
        tape, policy = self.tape, self._policy
        rows = np.concatenate(self._order()[:2])
        seats = np.column_stack([rows, self.links.table[rows]])
        present = (seats != NOWHERE) & ~tape.terminal[seats]
        columns = np.argsort(rows)[seats], present, tape.choices[rows]
        places, there, choices = (torch.from_numpy(it).to(policy.device) for it in columns)
        with super().batch() as rollout:
            actions = policy.head.actions(choices)
            yield GroupRollout(**vars(rollout), seats=places, present=there, actions=actions)

    def _pooled(self, step: Step) -> np.ndarray:
        """Each row's own reward, or in a group all that its members have earned meanwhile."""
        slots = max(len(self.tape.latest), step.slots.max() + 1)
        playing = grown(self.tape.latest != NOWHERE, slots)
        groups = grown(self.register.groups, slots)[:slots] * playing
        _, ranks = np.unique(groups, return_inverse=True)  # by slot, its group counted from 0
        earned = np.bincount(ranks[step.slots], step.rewards, slots)[ranks]  # by its group, now
        self.owed = ((grown(self.owed, slots)[:slots] + earned) * playing).astype(np.float32)
        pooled = np.where(groups[step.slots] != 0, self.owed[step.slots], step.rewards)
        self.owed[step.slots] = 0
        return pooled
