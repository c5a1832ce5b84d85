"""A replay buffer that links each row to its teammates' rows, in any behavior's buffer."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from torch import Tensor

from ...batches import Inputs, Transitions, map_tensors
from ...contract import Step
from ...experience.buffer import BufferSpec, InputPipeline
from ...experience.groups import GroupMembership, GroupSnapshot, TeammateTable
from ...experience.memory_limit import Footprint
from ...experience.priorities import Priorities
from ...experience.replay import ReplayBuffer
from ...experience.sampler import Bonus, Sampler
from ...experience.tape import NOWHERE
from ...settings import OffPolicy
from ...state_keys import state_keys

_BYTES_PER_UNIT = 64  # of a teammate's encoder in one update, with its targets and gradients


class Teammates(NamedTuple):
    """Up to M agents of one behavior beside each of N rows. All have the shape [N, M, ...]."""

    inputs: Inputs
    masks: Tensor | None
    actions: Tensor
    present: Tensor

    def flat_inputs(self) -> Inputs:
        """The inputs, flattened to N M rows."""
        inputs: Inputs = map_tensors(lambda column: column.flatten(0, 1), self.inputs)
        return inputs


class TeamReplayBuffer(ReplayBuffer):
    """A batch's inputs have `teammates`.

    A link is a row's `write_index`, so it shows when that row has been overwritten.
    """

    STATE = state_keys("membership", "links")

    def __init__(
        self, columns: BufferSpec, pipeline: InputPipeline, settings: OffPolicy, expert: Any = None
    ) -> None:
        super().__init__(columns, pipeline, settings)
        self.membership = GroupMembership()
        self.links: dict[str, TeammateTable] = {}
        self._team: Mapping[str, TeamReplayBuffer] = {}
        self._snapshot: GroupSnapshot | None = None
        self._sampler: _TeamSampler = _TeamSampler(self, columns, pipeline, settings)

    def join(self, team: Mapping[str, Self]) -> None:
        self._team, self.links = team, {name: TeammateTable() for name in team}

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        before = self.tape.latest.copy()
        super().add(step, memory)
        rows = self.tape.newest(len(step.slots))
        self._snapshot = self.membership.update(step, rows, before, self.tape.latest)

    def footprint(self) -> Footprint:
        """Includes the links and the teammates in a batch, for the largest groups so far."""
        (rows, row_bytes, _), settings = super().footprint(), self._settings
        counts = {name: links.table.shape[1] for name, links in self.links.items()}
        held = sum(count * self._team[name]._footprint.row_bytes for name, count in counts.items())
        units = max(settings.for_critics().hidden[:1], default=0)
        encoded = _BYTES_PER_UNIT * units * sum(counts.values())
        batch = 2 * held * self._batches_at_once + encoded  # for s and s', per minibatch row
        links = 2 * 8 * sum(counts.values())  # a table is copied as it grows
        return Footprint(rows, row_bytes + links, batch * settings.batch_size)

    def link(self, reported: Collection[str]) -> None:
        """Link a tick's rows, once this and every other `reported` behavior has added it."""
        assert self._snapshot
        for name, other in self._team.items():
            ring = other.tape
            theirs = other._snapshot if name in reported else None
            theirs = theirs or other.membership.idle_snapshot(ring.latest)
            for rows, teammates in self._snapshot.teammates_in(theirs):
                serials = np.where(teammates == NOWHERE, NOWHERE, ring.write_index(teammates))
                self.links[name].write(rows, serials)

    def _prioritize(self, priorities: Priorities, rows: np.ndarray, errors: np.ndarray) -> None:
        """A row that has lost a teammate is not learned from, so its error would never fall."""
        super()._prioritize(priorities, rows, errors * self.is_complete(rows))

    def is_complete(self, rows: np.ndarray) -> np.ndarray:
        """Whether none of each row's teammates has been overwritten."""
        complete = np.ones(len(rows), bool)
        for name, other in self._team.items():
            serials, oldest = self.links[name].table[rows], other.tape.written - other.tape.size
            complete &= ((serials == NOWHERE) | (serials >= oldest)).all(1)
        return complete

    def teammates_of(self, rows: np.ndarray) -> tuple[Teammates | None, ...]:
        tables = [(self.links[name].table[rows], self._team[name]._sampler) for name in self._team]
        return tuple(sampler.teammates(links) if links.size else None for links, sampler in tables)


class _TeamSampler(Sampler):
    def __init__(self, replay: TeamReplayBuffer, *sampler_args: Any) -> None:
        super().__init__(replay.tape, *sampler_args)
        self._teammates_of, self._is_complete = replay.teammates_of, replay.is_complete

    def gather(
        self,
        anchors: np.ndarray,
        weights: np.ndarray,
        random: np.random.Generator,
        bonus: Bonus | None = None,
    ) -> tuple[np.ndarray, Transitions]:
        rows, batch = super().gather(anchors, weights, random, bonus)
        ends = self._ring.forward(rows, self._settings.n_step)[-1]
        teammates, next_teammates = map(self._teammates_of, (rows, ends))
        return rows, batch._replace(
            weights=batch.weights * self.tensor(self._is_complete(rows)),
            inputs=batch.inputs._replace(teammates=teammates),
            next_inputs=batch.next_inputs._replace(teammates=next_teammates),
        )

    def teammates(self, serials: np.ndarray) -> Teammates:
        rows, present = serials % self._ring.size, serials != NOWHERE
        inputs = map_tensors(lambda flat: flat.unflatten(0, rows.shape), self.inputs(rows.ravel()))
        if self._settings.rnn:
            inputs = inputs._replace(memory=self.tensor(self._ring.memory[rows]))
        return Teammates(inputs, self.masks(rows), self.choices(rows), self.tensor(present))
