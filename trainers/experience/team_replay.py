"""Replay in which each row knows its group's, also in the replays of other behaviors."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from torch import Tensor

from .groups import Attendance, Links, Roll
from .replay import Replay
from .sampling import Pay, Sampler
from .tape import NOWHERE
from .transitions import Transitions

if TYPE_CHECKING:
    from envs.batch import Step

    from ..networks.explorer import Explorer
    from ..networks.network import Inputs
    from ..settings import OffPolicy


class Mates(NamedTuple):
    """Up to M agents of one behavior beside each of N rows. All have the shape [N, M, ...]."""

    inputs: Inputs
    masks: Tensor | None
    actions: Tensor
    present: Tensor


class TeamReplay(Replay):
    """A batch's inputs end with a tuple that has `Mates`, or None, for each behavior of the team.

    A link counts the rows written before its own, so it shows when that has been overwritten.
    """

    def __init__(self, policy: Explorer, settings: OffPolicy) -> None:
        super().__init__(policy, settings)
        self.roll = Roll()
        self.links: dict[str, Links] = {}
        self._team: Mapping[str, TeamReplay] = {}
        self._attendance: Attendance | None = None
        self._sampler: _TeamSampler = _TeamSampler(self.tape, policy, settings)

    def join(self, team: Mapping[str, TeamReplay]) -> None:
        self._team, self.links = team, {name: Links() for name in team}
        self._sampler.company = self._company

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        before = self.tape.latest.copy()
        super().add(step, memory)
        rows = self.tape.newest(len(step.slots))
        self._attendance = self.roll.call(step, rows, before, self.tape.latest)

    def link(self, heard: Collection[str]) -> None:
        """Once all the behaviors that were `heard` on a tick, and this is one, have added it."""
        assert self._attendance
        for name, other in self._team.items():
            ring = other.tape
            theirs = other._attendance if name in heard else None
            for rows, mates in self._attendance.mates_in(theirs or other.roll.silent(ring.latest)):
                ages = (ring.written - 1 - mates) % max(ring.size, 1)
                numbers = np.where(mates == NOWHERE, NOWHERE, ring.written - 1 - ages)
                self.links[name].write(rows, numbers)

    def _company(self, rows: np.ndarray) -> tuple[tuple[Mates | None, ...], np.ndarray]:
        """And whether each row's is still whole."""
        company, whole = list[Mates | None](), np.ones(len(rows), bool)
        for name, other in self._team.items():
            numbers, ring = self.links[name].table[rows], other.tape
            present = numbers != NOWHERE
            whole &= ~(present & (numbers < ring.written - ring.size)).any(1)
            seen = other._sampler.mates(numbers % ring.size, present) if numbers.size else None
            company.append(seen)
        return tuple(company), whole


class _TeamSampler(Sampler):
    company: Any

    def gather(
        self, anchors: np.ndarray, weights: np.ndarray, random: np.random.Generator, pay: Pay = ()
    ) -> tuple[np.ndarray, Transitions]:
        now, whole = self.company(anchors)
        later, _ = self.company(self._ring.onward(anchors, self._settings.n_step)[-1])
        rows, batch = super().gather(anchors, weights * whole, random, pay)
        return rows, batch._replace(
            inputs=(*batch.inputs, now), next_inputs=(*batch.next_inputs, later)
        )

    def mates(self, rows: np.ndarray, present: np.ndarray) -> Mates:
        inputs = tuple(it.unflatten(0, rows.shape) for it in self._inputs(rows.ravel()))
        actions = self._ring.choices[rows, : self._policy.layout.action_width]
        return Mates(inputs, self._masks(rows), self._placed(actions), self._placed(present))
