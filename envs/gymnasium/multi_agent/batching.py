"""Batching the agents of several copies, and routing their actions back.

An agent's slot is its copy's index times its behavior's slots per copy, plus its rank there.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ...batch import Array, Step
from ..infos import success_column
from .parallel import AgentStep, MultiAgentCopy

Rows = list[tuple[int, AgentStep]]  # each with the index of its copy


class MultiAgent:
    """Steps copies as one batch for each behavior. A copy resets once all its agents have left."""

    def __init__(self, copies: Mapping[int, MultiAgentCopy]) -> None:
        self._copies = copies
        first = next(iter(copies.values()))
        self.specs, self.sizes, self._spaces = first.specs, first.sizes, first.spaces
        self._teams = sorted({spec.team for spec in self.specs.values()})

    def reset(self) -> dict[str, Step]:
        waiting = [(index, row) for index, copy in self._copies.items() for row in copy.reset()]
        return self._steps([], waiting)

    def step(self, actions: Array) -> dict[str, Step]:
        ended: Rows = []
        waiting: Rows = []
        for (index, copy), copy_actions in zip(self._copies.items(), actions, strict=True):
            leaving, staying = copy.step(copy_actions)
            ended += [(index, row) for row in leaving]
            waiting += [(index, row) for row in staying or copy.reset()]
        return self._steps(ended, waiting)

    def _steps(self, ended: Rows, waiting: Rows) -> dict[str, Step]:
        parts: dict[str, tuple[Rows, Rows]] = {name: ([], []) for name in self.specs}
        for part, rows in enumerate((ended, waiting)):
            for row in rows:
                parts[row[1].slot.behavior][part].append(row)
        return {name: self._batch(name, *rows) for name, rows in parts.items() if any(rows)}

    def _batch(self, behavior: str, ended: Rows, waiting: Rows) -> Step:
        spec, rows = self.specs[behavior], [row for _, row in ended + waiting]
        copies = np.array([index for index, _ in ended + waiting], np.int64)
        masks = None
        if any(row.mask is not None for row in rows):
            unmasked = np.ones(sum(spec.branches), bool)
            masks = np.array([unmasked if row.mask is None else row.mask for row in rows])
        costs = [row.cost for row in rows]
        return Step(
            copies * self.sizes[behavior] + [row.slot.rank for row in rows],
            self._spaces[behavior].stack([row.observation for row in rows]),
            np.array([row.reward for row in rows], np.float32),
            np.array([row.terminated for _, row in ended], bool),
            masks,
            groups=copies * len(self._teams) + self._teams.index(spec.team) + 1,
            costs=np.array(costs, np.float32) if any(costs) else None,
            successes=success_column([r.success for _, r in ended], len(rows)) if ended else None,
        )


class ActionRouter:
    """Tracks which agents wait, across all processes, to arrange their actions by copy."""

    def __init__(self, agents: MultiAgent, copies: int) -> None:
        self._specs, self._sizes, self._copies = agents.specs, agents.sizes, copies
        self._waiting: dict[str, Array] = {}  # slots, by behavior

    def track(self, steps: Mapping[str, Step]) -> None:
        self._waiting = {name: step.slots[len(step.terminated) :] for name, step in steps.items()}

    def restore(self, snapshots: Sequence[Mapping[str, Any]]) -> None:
        for name, size in self._sizes.items():
            ranks = enumerate(snapshot["present"][name] for snapshot in snapshots)
            slots = [copy * size + rank for copy, present in ranks for rank in present]
            self._waiting[name] = np.array(slots, np.int64)

    def rows(self, actions: Mapping[str, Array]) -> Array:
        blocks = []
        for name, spec in self._specs.items():
            shape = self._copies * self._sizes[name], spec.action_width
            block = np.zeros(shape, np.float32)
            if len(slots := self._waiting.get(name, ())):
                block[slots] = actions[name]
            blocks.append(block.reshape(self._copies, -1))
        return np.hstack(blocks)
