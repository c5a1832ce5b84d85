"""An environment as self-play's learners see it: one team, while rivals play the others."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from ..experience.memories import Memories
from ..experience.tape import NOWHERE
from ..layout import Layout
from .checkpoint import require_fit
from .config import without_team
from .rivals import Rivals
from .stage import require_finite
from .tables import Table, joined, parts, picked, step_in, step_of, table_of

if TYPE_CHECKING:
    from envs.batch import Env, Spec, Step


class Sides:
    """Behaviors that differ only in their team become one. The rest is the environment's own.

    An agent keeps to the end of an episode the part that it began with, so no result is mixed.
    """

    def __init__(self, env: Env, rivals: Rivals) -> None:
        self._env, self._rivals = env, rivals
        self._sides: dict[str, _Side] = {}
        self._steps: Mapping[str, Step] = {}
        if len({spec.team for spec in env.specs.values()}) == 1:
            logging.getLogger("troupe").warning(
                "All agents are on one team, so self-play has no rival until another appears."
            )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    @property
    def specs(self) -> dict[str, Spec]:
        specs: dict[str, Spec] = {}
        for behavior, spec in self._env.specs.items():
            specs.setdefault(without_team(behavior), spec)
        return specs

    def reset(self) -> dict[str, Step]:
        self._sides = {}
        return self._report(self._env.reset())

    def step(self, actions: Mapping[str, np.ndarray]) -> dict[str, Step]:
        given, answers = dict(actions), {}
        for behavior, step in self._steps.items():
            if len(slots := step.slots[len(step.terminated) :]):
                side, brain = self._sides[behavior], without_team(behavior)
                answers[behavior] = answer = side.rivals_actions(step)
                if count := np.count_nonzero(own := side.seats[slots] != NOWHERE):
                    answer[own], given[brain] = np.split(given[brain], [count])
        return self._report(self._env.step(answers))

    def snapshot(self) -> dict[str, Any] | None:
        if not hasattr(self._env, "snapshot") or (snapshot := self._env.snapshot()) is None:
            return None
        steps = {behavior: parts(step) for behavior, step in self._steps.items()}
        sides = {
            name: [it.seats, it.opponents, it.memory.table] for name, it in self._sides.items()
        }
        return {"env": snapshot, "steps": steps, "sides": sides}

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        self._steps = {behavior: step_of(it) for behavior, it in snapshot["steps"].items()}
        for behavior, saved in snapshot["sides"].items():
            side = self._side(behavior)
            side.seats, side.opponents, side.memory.table = saved
        return self._env.rewind(snapshot["env"])

    def _side(self, behavior: str) -> _Side:
        if behavior not in self._sides:
            brain, layout = without_team(behavior), Layout.of(self._env.specs[behavior])
            require_fit(Layout.of(self.specs[brain]), behavior, layout)
            self._sides[behavior] = _Side(brain, layout, self._rivals)
        return self._sides[behavior]

    def _report(self, steps: Mapping[str, Step]) -> dict[str, Step]:
        self._steps, specs = steps, self._env.specs
        for behavior, step in steps.items():
            require_finite(behavior, step)
        ended = {behavior: self._side(behavior).end(step) for behavior, step in steps.items()}
        learning = self._rivals.learning_team({spec.team for spec in specs.values()})
        tables: dict[str, list[Table]] = {}
        for behavior, step in steps.items():
            side, waiting = self._sides[behavior], step.slots[len(step.terminated) :]
            begun = waiting[side.opponents[waiting] == NOWHERE]
            side.opponents[begun] = self._rivals.opponent
            if len(begun) and specs[behavior].team == learning:
                side.seats[begun] = self._free_seats(side.brain, len(begun))
            seats = np.concatenate([ended[behavior], side.seats[waiting]])
            if (own := seats != NOWHERE).any():
                table = picked(table_of(step) | {"slots": seats}, own)
                tables.setdefault(side.brain, []).append(table)
        return {brain: step_in(joined(it)) for brain, it in tables.items()}

    def _free_seats(self, brain: str, count: int) -> np.ndarray:
        taken = np.concatenate([it.seats for it in self._sides.values() if it.brain == brain])
        return np.setdiff1d(np.arange(len(taken) + count), taken)[:count]


class _Side:
    """One behavior on one team."""

    def __init__(self, brain: str, layout: Layout, rivals: Rivals) -> None:
        self.brain, self._width, self._rivals = brain, layout.action_width, rivals
        self.seats = np.zeros(0, np.int64)  # by slot: the learner's slot, unless a rival plays it
        self.opponents = np.zeros(0, np.int64)  # by slot: the rival that plays it or against it
        self.memory = Memories(rivals.carried(brain))

    def end(self, step: Step) -> np.ndarray:
        """Close the episodes that the step ends. Gives their seats."""
        if (newcomers := step.slots.max(initial=-1) + 1 - len(self.seats)) > 0:
            self.seats = np.pad(self.seats, (0, newcomers), constant_values=NOWHERE)
            self.opponents = np.pad(self.opponents, (0, newcomers), constant_values=NOWHERE)
        self.memory.arrive(step)
        slots = step.slots[: len(step.terminated)]
        seats: np.ndarray = self.seats[slots]
        rewards = step.rewards if step.group_rewards is None else step.rewards + step.group_rewards
        for row in np.flatnonzero(seats != NOWHERE):
            self._rivals.rate(self.opponents[slots[row]], rewards[row])
        self.seats[slots] = self.opponents[slots] = NOWHERE
        return seats

    def rivals_actions(self, step: Step) -> np.ndarray:
        """A row for each waiting agent. Those of learners are left at zero."""
        first = len(step.terminated)
        slots = step.slots[first:]
        players = np.where(self.seats[slots] == NOWHERE, self.opponents[slots], NOWHERE)
        actions = np.zeros((len(slots), self._width), np.float32)
        for place in sorted({*players.tolist()} - {NOWHERE}):
            rows = np.flatnonzero(players == place)
            theirs = step_in(picked(table_of(step), first + rows))
            _, choices, actions[rows] = self._rivals.actor(place, self.brain).answer(
                theirs, self.memory
            )
            self.memory.keep(theirs.slots, choices)
        return actions
