"""Rollouts in which each row knows its group's, and earns what the whole group does."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from ...batches import Rollout
from ...contract import Step
from ...experience.buffer import BufferSpec, InputPipeline, training_rewards
from ...experience.expert import ExpertBuffer
from ...experience.groups import GroupLists, GroupMembership
from ...experience.rollout import RolloutBuffer
from ...experience.tape import NOWHERE, grown
from ...state_keys import state_keys

if TYPE_CHECKING:
    from ...settings import OnPolicy


@dataclass(frozen=True, kw_only=True)
class GroupRollout(Rollout):
    """Its rows are those of `inputs` and then of `last_inputs`, R = N + L in all."""

    all_choices: Tensor  # [R, width]
    most_members: int  # S
    lists: Tensor  # [R, 3]: each one's row of the tape, and the start and size of its group's list
    members: Tensor  # those lists, of the tape's rows
    places: Tensor  # by the tape's row: its row here
    is_terminal: Tensor  # by the tape's row

    def seats(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """[B, S] twice: each row and then its mates, and which are not padding or terminated."""
        own, first, counts = self.lists[rows].split(1, 1)
        steps = torch.arange(self.most_members, device=rows.device)
        mates = self.members[(first + steps).clamp_max(len(self.members) - 1)]
        mates = mates.masked_fill((steps >= counts) | (mates == own), NOWHERE)
        seats = torch.cat([own, mates.sort(descending=True).values[:, :-1]], 1)
        return self.places[seats], (seats != NOWHERE) & ~self.is_terminal[seats]


class GroupRolloutBuffer(RolloutBuffer):
    STATE = state_keys("membership", "lists", "pending_rewards")

    def __init__(
        self,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: OnPolicy,
        expert: ExpertBuffer | None = None,
    ) -> None:
        super().__init__(columns, pipeline, settings)
        self.membership, self.lists = GroupMembership(), GroupLists()
        self.pending_rewards = np.zeros(
            0, np.float32
        )  # by slot: its group's earnings since it last reported

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        tape, before = self.tape, self.tape.latest.copy()
        limit = self._settings.reward_limit(self.progress)
        tape.append(step, training_rewards(step, self._settings, limit, self._pooled(step)), memory)
        rows = np.arange(tape.size - len(step.slots), tape.size)
        self.lists.write(self.membership.note(step, rows, before, tape.latest))

    def discard(self) -> None:
        super().discard()
        attendance = self.membership.silent(self.tape.latest)
        self.lists = GroupLists()  # the rows that were kept have moved
        self.lists.write(attendance._replace(waiting=attendance.playing))

    @contextmanager
    def rollout(self) -> Iterator[Rollout]:
        tape, lists = self.tape, self.lists
        rows = np.concatenate(self._order()[:2])
        columns = {
            "lists": np.column_stack([rows, lists.first[rows], lists.counts[rows]]),
            "members": grown(lists.members, 1),
            "places": np.argsort(rows),
            "is_terminal": tape.terminal[: tape.size],
            "all_choices": tape.choices[rows],
        }
        tensors: dict[str, Any] = {name: self._tensor(column) for name, column in columns.items()}
        most = int((lists.counts[rows] + tape.terminal[rows]).max(initial=1))
        with super().rollout() as rollout:
            yield GroupRollout(**vars(rollout), **tensors, most_members=most)

    def _pooled(self, step: Step) -> np.ndarray:
        """Each row's own reward, or in a group all that its members have earned meanwhile."""
        slots = max(len(self.tape.latest), step.slots.max() + 1)
        playing = grown(self.tape.latest != NOWHERE, slots)
        groups = grown(self.membership.groups, slots)[:slots] * playing
        _, ranks = np.unique(groups, return_inverse=True)  # by slot, its group counted from 0
        earned = np.bincount(ranks[step.slots], step.rewards, slots)[ranks]  # by its group, now
        self.pending_rewards = (
            (grown(self.pending_rewards, slots)[:slots] + earned) * playing
        ).astype(np.float32)
        pooled = np.where(groups[step.slots] != 0, self.pending_rewards[step.slots], step.rewards)
        self.pending_rewards[step.slots] = 0
        return pooled
