"""Batches from copies that have several agents each, and the way back for their actions.

An agent's slot is its copy's number times its behavior's seats in a copy, plus its rank there.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...batch import Array, Step
from .parallel import MultiAgentCopy, Report

Reports = list[tuple[int, Report]]  # each with the number of its copy


class MultiAgent:
    """A copy restarts once all its agents have left."""

    def __init__(self, copies: Mapping[int, MultiAgentCopy]) -> None:
        self._copies = copies
        first = next(iter(copies.values()))
        self.specs, self.sizes, self._spaces = first.specs, first.sizes, first.spaces
        self._teams = sorted({spec.team for spec in self.specs.values()})

    def reset(self) -> dict[str, Step]:
        waiting = [(number, it) for number, copy in self._copies.items() for it in copy.reset()]
        return self._report([], waiting)

    def step(self, actions: Array) -> dict[str, Step]:
        ended: Reports = []
        waiting: Reports = []
        for (number, copy), row in zip(self._copies.items(), actions, strict=True):
            left, staying = copy.step(row)
            ended += [(number, it) for it in left]
            waiting += [(number, it) for it in staying or copy.reset()]
        return self._report(ended, waiting)

    def _report(self, ended: Reports, waiting: Reports) -> dict[str, Step]:
        parts: dict[str, tuple[Reports, Reports]] = {it: ([], []) for it in self.specs}
        for part, reports in enumerate((ended, waiting)):
            for report in reports:
                parts[report[1].seat.behavior][part].append(report)
        return {name: self._batch(name, *own) for name, own in parts.items() if any(own)}

    def _batch(self, behavior: str, ended: Reports, waiting: Reports) -> Step:
        spec, rows = self.specs[behavior], [report for _, report in ended + waiting]
        copies = np.array([number for number, _ in ended + waiting], np.int64)
        masks = None
        if any(it.mask is not None for it in rows):
            free = np.ones(sum(spec.branches), bool)
            masks = np.array([free if it.mask is None else it.mask for it in rows])
        costs = [it.cost for it in rows]
        return Step(
            copies * self.sizes[behavior] + [it.seat.rank for it in rows],
            self._spaces[behavior].stack([it.seen for it in rows]),
            np.array([it.reward for it in rows], np.float32),
            np.array([it.terminated for _, it in ended], bool),
            masks,
            groups=copies * len(self._teams) + self._teams.index(spec.team) + 1,
            costs=np.array(costs, np.float32) if any(costs) else None,
        )


class ActionRouter:
    """Remembers who waits, in all processes, to turn their actions into a row for each copy."""

    def __init__(self, ensembles: MultiAgent, copies: int) -> None:
        self._specs, self._sizes, self._copies = ensembles.specs, ensembles.sizes, copies
        self._waiting: dict[str, Array] = {}  # slots, by behavior

    def note(self, steps: Mapping[str, Step]) -> None:
        self._waiting = {name: step.slots[len(step.terminated) :] for name, step in steps.items()}

    def recall(self, bookmarks: Sequence[Mapping[str, Any]]) -> None:
        for name, size in self._sizes.items():
            ranks = enumerate(it["present"][name] for it in bookmarks)
            slots = [copy * size + rank for copy, own in ranks for rank in own]
            self._waiting[name] = np.array(slots, np.int64)

    def rows(self, actions: Mapping[str, Array]) -> Array:
        blocks = []
        for name, spec in self._specs.items():
            shape = self._copies * self._sizes[name], len(spec.low) + len(spec.branches)
            block = np.zeros(shape, np.float32)
            if len(slots := self._waiting.get(name, ())):
                block[slots] = actions[name]
            blocks.append(block.reshape(self._copies, -1))
        return np.hstack(blocks)
