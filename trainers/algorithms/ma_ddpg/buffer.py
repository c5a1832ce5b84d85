"""Replay in which each row knows its group's, also in the replays of other behaviors."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from ...batches import Inputs, Transitions, map_tensors
from ...contract import Step
from ...experience.buffer import BufferSpec, InputPipeline
from ...experience.expert import ExpertBuffer
from ...experience.groups import GroupMembership, GroupSnapshot, Links
from ...experience.memory_limit import Footprint
from ...experience.priorities import Priorities
from ...experience.replay import ReplayBuffer
from ...experience.sampler import Bonus, Sampler
from ...experience.tape import NOWHERE
from ...state_keys import state_keys

if TYPE_CHECKING:
    from ...batches import Inputs
    from ...settings import OffPolicy

_BYTES_A_UNIT = 64  # of a teammate's encoder in one update, with its targets and gradients


class Teammates(NamedTuple):
    """Up to M agents of one behavior beside each of N rows. All have the shape [N, M, ...]."""

    inputs: Inputs
    masks: Tensor | None
    actions: Tensor
    present: Tensor

    def flat_inputs(self) -> Inputs:
        """With N M rows."""
        inputs: Inputs = map_tensors(lambda column: column.flatten(0, 1), self.inputs)
        return inputs


class TeamReplayBuffer(ReplayBuffer):
    """A batch's inputs have `teammates`.

    A link is a row's `serial`, so it shows when that row has been overwritten.
    """

    STATE = state_keys("membership", "links")

    def __init__(
        self,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: OffPolicy,
        expert: ExpertBuffer | None = None,
    ) -> None:
        super().__init__(columns, pipeline, settings)
        self.membership = GroupMembership()
        self.links: dict[str, Links] = {}
        self._team: Mapping[str, TeamReplayBuffer] = {}
        self._attendance: GroupSnapshot | None = None
        self._sampler: _TeamSampler = _TeamSampler(self, columns, pipeline, settings)

    def join(self, team: Mapping[str, Self]) -> None:
        self._team, self.links = team, {name: Links() for name in team}

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        before = self.tape.latest.copy()
        super().add(step, memory)
        rows = self.tape.newest(len(step.slots))
        self._attendance = self.membership.note(step, rows, before, self.tape.latest)

    def footprint(self) -> Footprint:
        """With its links, and the teammates that its critics see, as far as they are known yet."""
        (rows, row_bytes, _), settings = super().footprint(), self._settings
        mates = {name: links.table.shape[1] for name, links in self.links.items()}
        held = sum(count * self._team[name]._footprint.row_bytes for name, count in mates.items())
        encoded = _BYTES_A_UNIT * max(settings.hidden[:1], default=0) * sum(mates.values())
        batch = (
            2 * held * self._batches_at_once + encoded
        )  # now and later, for a row of each minibatch
        links = 2 * 8 * sum(mates.values())  # a table is copied as it grows
        return Footprint(rows, row_bytes + links, batch * settings.batch_size)

    def link(self, heard: Collection[str]) -> None:
        """Once all the behaviors that were `heard` on a tick, and this is one, have added it."""
        assert self._attendance
        for name, other in self._team.items():
            ring = other.tape
            theirs = other._attendance if name in heard else None
            theirs = theirs or other.membership.silent(ring.latest)
            for rows, mates in self._attendance.mates_in(theirs):
                self.links[name].write(
                    rows, np.where(mates == NOWHERE, NOWHERE, ring.serial(mates))
                )

    def _prioritize(self, priorities: Priorities, rows: np.ndarray, errors: np.ndarray) -> None:
        """A row that has lost a teammate is not learned from, so its error would never fall."""
        super()._prioritize(priorities, rows, errors * self.is_whole(rows))

    def is_whole(self, rows: np.ndarray) -> np.ndarray:
        """Whether all of each row's teammates are still held."""
        whole = np.ones(len(rows), bool)
        for name, other in self._team.items():
            serials, oldest = self.links[name].table[rows], other.tape.written - other.tape.size
            whole &= ((serials == NOWHERE) | (serials >= oldest)).all(1)
        return whole

    def company(self, rows: np.ndarray) -> tuple[Teammates | None, ...]:
        tables = [(self.links[name].table[rows], other) for name, other in self._team.items()]
        return tuple(other._sampler.mates(it) if it.size else None for it, other in tables)


class _TeamSampler(Sampler):
    def __init__(
        self,
        replay: TeamReplayBuffer,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: OffPolicy,
    ) -> None:
        super().__init__(replay.tape, columns, pipeline, settings)
        self._company: Callable[[np.ndarray], Any] = replay.company
        self._is_whole = replay.is_whole

    def gather(
        self,
        anchors: np.ndarray,
        weights: np.ndarray,
        random: np.random.Generator,
        bonus: Bonus | None = None,
    ) -> tuple[np.ndarray, Transitions]:
        ends = self._ring.forward(anchors, self._settings.n_step)[-1]
        now, later = map(self._company, (anchors, ends))
        rows, batch = super().gather(anchors, weights * self._is_whole(anchors), random, bonus)
        return rows, batch._replace(
            inputs=batch.inputs._replace(teammates=now),
            next_inputs=batch.next_inputs._replace(teammates=later),
        )

    def mates(self, serials: np.ndarray) -> Teammates:
        rows, present = serials % self._ring.size, serials != NOWHERE
        inputs = map_tensors(lambda flat: flat.unflatten(0, rows.shape), self.inputs(rows.ravel()))
        return Teammates(inputs, self.masks(rows), self.choices(rows), self.tensor(present))
