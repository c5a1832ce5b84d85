"""An environment as self-play's learners see it: one team, while rivals play the others."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from ..experience.memories import Memories
from ..experience.rewards import earned
from ..experience.tape import NOWHERE
from ..layout import Layout, without_team
from .checkpoint import require_fit
from .rivals import LATEST, Rivals
from .stage import Local, Stage, require_finite
from .tables import Table, from_parts, from_table, joined, parts, picked, table_of

if TYPE_CHECKING:
    from envs.batch import Env, Spec, Step

# Ticks with no learner in play. Then a team is taken over in mid-episode, as its episodes may
# never end. After as many more it passes its turn, as it may have left the scene.
PATIENCE = 100


def with_rivals(stage: Stage, rivals: Rivals) -> Stage:
    """The same place, where learners meet only their own side."""
    assert isinstance(stage, Local)
    return Local(cast("Env", Sides(stage.world, rivals)))


class Sides:
    """Behaviors that differ only in their team become one. The rest is the environment's own.

    An agent stays a learner or a rival to the end of its episode, so no result is mixed.
    """

    def __init__(self, env: Env, rivals: Rivals) -> None:
        self._env, self._rivals = env, rivals
        self._sides: dict[str, _Side] = {}
        self._steps: Mapping[str, Step] = {}
        self._idle = 0  # ticks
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
                if count := np.count_nonzero(own := side.aliases[slots] != NOWHERE):
                    answer[own], given[brain] = np.split(given[brain], [count])
        return self._report(self._env.step(answers))

    def snapshot(self) -> dict[str, Any] | None:
        if not hasattr(self._env, "snapshot") or (snapshot := self._env.snapshot()) is None:
            return None
        steps = {behavior: parts(step) for behavior, step in self._steps.items()}
        sides = {
            name: [it.aliases, it.opponents, it.memory.table] for name, it in self._sides.items()
        }
        return {"env": snapshot, "steps": steps, "sides": sides, "idle": self._idle}

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        self._steps = {behavior: from_parts(it) for behavior, it in snapshot["steps"].items()}
        self._idle = snapshot["idle"]
        for behavior, saved in snapshot["sides"].items():
            side = self._side(behavior)
            side.aliases, side.opponents, side.memory.table = saved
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
        teams, waits = {spec.team for spec in specs.values()}, self._idle // PATIENCE
        learning = self._rivals.learning_team(teams, passes=max(waits - 1, 0))
        tables: dict[str, list[Table]] = {}
        for behavior, step in steps.items():
            side, waiting = self._sides[behavior], step.slots[len(step.terminated) :]
            begun = waiting[side.opponents[waiting] == NOWHERE]
            side.opponents[begun] = self._rivals.opponent if len(teams) > 1 else LATEST
            if waits and specs[behavior].team == learning:
                begun, side.opponents[waiting] = waiting, LATEST  # whose games are not rated
            if len(begun) and specs[behavior].team == learning:
                side.aliases[begun] = self._free_slots(side.brain, len(begun))
            aliases = np.concatenate([ended[behavior], side.aliases[waiting]])
            if (own := aliases != NOWHERE).any():
                table = picked(table_of(step) | {"slots": aliases}, own)
                tables.setdefault(side.brain, []).append(table)
        has_learner = any((it.aliases != NOWHERE).any() for it in self._sides.values())
        self._idle = 0 if has_learner else self._idle + 1
        return {brain: from_table(joined(it)) for brain, it in tables.items()}

    def _free_slots(self, brain: str, count: int) -> np.ndarray:
        taken = np.concatenate([it.aliases for it in self._sides.values() if it.brain == brain])
        return np.setdiff1d(np.arange(len(taken) + count), taken)[:count]


class _Side:
    """One behavior on one team."""

    def __init__(self, brain: str, layout: Layout, rivals: Rivals) -> None:
        self.brain, self._width, self._rivals = brain, layout.action_width, rivals
        self.aliases = np.zeros(0, np.int64)  # by slot: its slot at the learner, if it has one
        self.opponents = np.zeros(0, np.int64)  # by slot: the rival that plays it or against it
        self.memory = Memories(rivals.carried(brain))

    def end(self, step: Step) -> np.ndarray:
        """Close the episodes that the step ends. Gives their aliases."""
        if (newcomers := step.slots.max(initial=-1) + 1 - len(self.aliases)) > 0:
            self.aliases = np.pad(self.aliases, (0, newcomers), constant_values=NOWHERE)
            self.opponents = np.pad(self.opponents, (0, newcomers), constant_values=NOWHERE)
        self.memory.arrive(step)
        slots = step.slots[: len(step.terminated)]
        aliases: np.ndarray = self.aliases[slots]
        rewards = earned(step)
        for row in np.flatnonzero(aliases != NOWHERE):
            self._rivals.rate(self.opponents[slots[row]], rewards[row])
        self.aliases[slots] = self.opponents[slots] = NOWHERE
        return aliases

    def rivals_actions(self, step: Step) -> np.ndarray:
        """A row for each waiting agent. Those of learners are left at zero."""
        first = len(step.terminated)
        slots = step.slots[first:]
        players = np.where(self.aliases[slots] == NOWHERE, self.opponents[slots], NOWHERE)
        actions = np.zeros((len(slots), self._width), np.float32)
        for place in sorted({*players.tolist()} - {NOWHERE}):
            rows = np.flatnonzero(players == place)
            theirs = from_table(picked(table_of(step), first + rows))
            _, choices, actions[rows] = self._rivals.actor(place, self.brain).answer(
                theirs, self.memory
            )
            self.memory.keep(theirs.slots, choices)
        return actions
