"""Rollouts in which each row is linked to its teammates' rows, and earns its group's rewards."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...batches import Rollout
from ...contract import Step
from ...experience.buffer import BufferSpec, InputPipeline, training_rewards
from ...experience.groups import GroupLists, GroupMembership
from ...experience.rollout import RolloutBuffer
from ...experience.tape import NOWHERE, grown
from ...settings import OnPolicy
from ...state_keys import state_keys


@dataclass(frozen=True, kw_only=True)
class GroupRollout(Rollout):
    """Its rows are those of `inputs` and then of `last_inputs`, R = N + L in all."""

    all_choices: Tensor  # [R, width]
    max_members: int  # S, the size of the largest group
    lists: Tensor  # [R, 3]: each row's index in the tape, and its group list's start and size
    members: Tensor  # the group lists, concatenated, as indices in the tape
    positions: Tensor  # for each index in the tape, its row here
    is_terminal: Tensor  # for each index in the tape

    def group_rows(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Each row and then its teammates', [B, S], and a mask without padding or terminal rows."""
        own, first, counts = self.lists[rows].split(1, 1)
        offsets = torch.arange(self.max_members, device=rows.device)
        others = self.members[(first + offsets).clamp_max(len(self.members) - 1)]
        others = others.masked_fill((offsets >= counts) | (others == own), NOWHERE)
        group = torch.cat([own, others.sort(descending=True).values[:, :-1]], 1)
        return self.positions[group], (group != NOWHERE) & ~self.is_terminal[group]


class GroupRolloutBuffer(RolloutBuffer):
    STATE = state_keys("membership", "lists", "pending_rewards")

    def __init__(
        self, columns: BufferSpec, pipeline: InputPipeline, settings: OnPolicy, expert: Any = None
    ) -> None:
        super().__init__(columns, pipeline, settings)
        self.membership, self.lists = GroupMembership(), GroupLists()
        self.pending_rewards = np.zeros(0, np.float32)  # its group's, since each slot's last step

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        tape, before = self.tape, self.tape.latest.copy()
        limit = self._settings.reward_limit(self.progress)
        rewards = training_rewards(step, self._settings, limit, self._pooled_rewards(step))
        tape.append(step, rewards, memory)
        rows = np.arange(tape.size - len(step.slots), tape.size)
        self.lists.write(self.membership.update(step, rows, before, tape.latest))

    def discard(self) -> None:
        super().discard()
        snapshot = self.membership.idle_snapshot(self.tape.latest)
        self.lists = GroupLists()  # the rows that were kept have moved
        self.lists.write(snapshot._replace(waiting=snapshot.playing))

    @contextmanager
    def rollout(self) -> Iterator[Rollout]:
        tape, lists = self.tape, self.lists
        rows = np.concatenate(self._order()[:2])
        columns = {
            "lists": np.column_stack([rows, lists.first[rows], lists.counts[rows]]),
            "members": grown(lists.members, 1),
            "positions": np.argsort(rows),
            "is_terminal": tape.terminal[: tape.size],
            "all_choices": tape.choices[rows],
        }
        tensors: dict[str, Any] = {name: self._tensor(column) for name, column in columns.items()}
        max_members = int((lists.counts[rows] + tape.terminal[rows]).max(initial=1))
        with super().rollout() as rollout:
            yield GroupRollout(**vars(rollout), **tensors, max_members=max_members)

    def _pooled_rewards(self, step: Step) -> np.ndarray:
        """Each row's own reward, or in a group, all members' rewards since its last step."""
        slots = max(len(self.tape.latest), step.slots.max() + 1)
        playing = grown(self.tape.latest != NOWHERE, slots)
        groups = grown(self.membership.groups, slots)[:slots] * playing
        _, ranks = np.unique(groups, return_inverse=True)  # each slot's group, counted from 0
        earned = np.bincount(ranks[step.slots], step.rewards, slots)[ranks]  # by each slot's group
        pending = grown(self.pending_rewards, slots)[:slots] + earned
        self.pending_rewards = (pending * playing).astype(np.float32)
        pooled = np.where(groups[step.slots] != 0, self.pending_rewards[step.slots], step.rewards)
        self.pending_rewards[step.slots] = 0
        return pooled
