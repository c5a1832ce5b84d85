"""An environment as self-play's learners see it: one team, while rivals play the others."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...checkpoint.policies import require_fit
from ...contract import Env, Spec, Step, without_team
from ...experience.buffer import total_rewards
from ...experience.recurrent_state import RecurrentState
from ...experience.tape import NOWHERE
from ..collector import require_finite
from ..step_columns import Columns, from_parts, from_table, joined, parts, picked, table_of
from .opponents import OpponentPool

# Ticks with no learner in play. Then a team is taken over in mid-episode, as its episodes may
# never end. After as many more it passes its turn, as it may have left the scene.
PATIENCE = 100
UNRATED = -2  # in place of a learner's opponent


class SelfPlayEnv:
    """Behaviors with self-play that differ only in their team become one. Others pass through.

    An agent stays a learner or a rival to the end of its episode, so no result is mixed.
    """

    def __init__(self, env: Env, opponent_pool: OpponentPool) -> None:
        self._env, self._opponent_pool = env, opponent_pool
        self._specs: dict[str, Spec] = {}
        self._brains: dict[str, str | None] = {}  # by behavior: its learner, if it has self-play
        self._sides: dict[str, _Side] = {}
        self._namesakes: dict[str, list[_Side]] = {}  # the same, by learner
        self._steps: Mapping[str, Step] = {}
        self._idle = 0  # ticks
        self._enrol()
        if (team := opponent_pool.learning_team()) is not None and opponent_pool.opposing(
            team
        ) is None:
            logging.getLogger("troupe").warning(
                "Only team %d has self-play, so self-play has no rival until another appears.", team
            )

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    @property
    def specs(self) -> dict[str, Spec]:
        self._enrol()
        return self._specs

    def reset(self) -> dict[str, Step]:
        self._sides, self._namesakes = {}, {}
        return self._report(self._env.reset())

    def step(self, actions: Mapping[str, np.ndarray]) -> dict[str, Step]:
        given, answers = dict(actions), {}
        for behavior, step in self._steps.items():
            if not len(slots := step.slots[len(step.terminated) :]):
                continue
            if not (side := self._sides.get(behavior)):
                answers[behavior] = given[behavior]
                continue
            answers[behavior] = answer = side.answer(step)
            if count := np.count_nonzero(own := side.aliases[slots] != NOWHERE):
                answer[own], given[side.brain] = np.split(given[side.brain], [count])
        return self._report(self._env.step(answers))

    def snapshot(self) -> dict[str, Any] | None:
        if not hasattr(self._env, "snapshot") or (snapshot := self._env.snapshot()) is None:
            return None
        steps = {behavior: parts(step) for behavior, step in self._steps.items()}
        sides = {
            name: [it.aliases, it.opponents, it.memory.table, it.groups]
            for name, it in self._sides.items()
        }
        return {"env": snapshot, "steps": steps, "teams": sides, "idle": self._idle}

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        if not (isinstance(snapshot, dict) and "teams" in snapshot):
            return False  # the run had no self-play then
        self._steps = {behavior: from_parts(it) for behavior, it in snapshot["steps"].items()}
        self._idle = snapshot["idle"]
        for behavior, saved in snapshot["teams"].items():
            side = self._side(behavior)
            side.aliases, side.opponents, side.memory.table, side.groups = saved
        return self._env.rewind(snapshot["env"])

    def _enrol(self) -> None:
        """Take note of the behaviors that have appeared."""
        if len(self._brains) == len(self._env.specs):
            return
        self._specs = dict(self._specs)  # someone may be going through the old one
        for behavior, spec in self._env.specs.items():
            if behavior not in self._brains:
                brain = without_team(behavior) if self._opponent_pool.includes(behavior) else None
                self._brains[behavior] = brain
                self._specs.setdefault(brain or behavior, spec)
                if brain:
                    self._opponent_pool.enrol(brain, spec.team)

    def _side(self, behavior: str) -> "_Side":
        if behavior not in self._sides:
            brain, spec = without_team(behavior), self._env.specs[behavior]
            require_fit(self.specs[brain], behavior, spec)
            self._sides[behavior] = side = _Side(brain, spec, self._opponent_pool)
            self._namesakes.setdefault(brain, []).append(side)
        return self._sides[behavior]

    def _report(self, steps: Mapping[str, Step]) -> dict[str, Step]:
        self._enrol()
        self._steps, waits = steps, self._idle // PATIENCE
        contested = {behavior: step for behavior, step in steps.items() if self._brains[behavior]}
        for behavior, step in contested.items():
            require_finite(behavior, step)
        ended = {behavior: self._side(behavior).end(step) for behavior, step in contested.items()}
        if waits > 1 and self._idle % PATIENCE == 0:
            self._opponent_pool.next_turn()
        learning = self._opponent_pool.learning_team()
        tables: dict[str, list[Columns]] = {}
        for behavior, step in contested.items():
            side, waiting = self._sides[behavior], step.slots[len(step.terminated) :]
            learns = side.team == learning
            begun = side.begin(waiting, learns, take_over=learns and waits > 0)
            if learns and len(begun):
                side.aliases[begun] = self._free_slots(side.brain, len(begun))
            aliases = np.concatenate([ended[behavior], side.aliases[waiting]])
            if (own := aliases != NOWHERE).any():
                table = picked(table_of(step) | {"slots": aliases}, own)
                tables.setdefault(side.brain, []).append(table)
        self._idle = self._idle + 1 if self._is_idle(learning) else 0
        passing = {behavior: it for behavior, it in steps.items() if behavior not in contested}
        return passing | {brain: from_table(joined(it)) for brain, it in tables.items()}

    def _is_idle(self, learning: int | None) -> bool:
        """The last team may finish its episodes first, unless they outlast a whole turn."""
        teams = {it.team for it in self._sides.values() if (it.aliases != NOWHERE).any()}
        return learning not in {*teams, None} and (not teams or self._opponent_pool.is_overdue())

    def _free_slots(self, brain: str, count: int) -> np.ndarray:
        taken = np.concatenate([it.aliases for it in self._namesakes[brain]])
        return np.setdiff1d(np.arange(len(taken) + count), taken)[:count]


class _Side:
    """One behavior on one team."""

    def __init__(self, brain: str, spec: Spec, opponent_pool: OpponentPool) -> None:
        self.brain, self.team, self._opponent_pool = brain, spec.team, opponent_pool
        self._width, self._pool = spec.action_width, opponent_pool.pool(brain)
        self.aliases = np.zeros(0, np.int64)  # by slot: its slot at the learner, if it has one
        self.opponents = np.zeros(0, np.int64)  # by slot: the snapshot that plays it or against it
        self.groups = np.zeros(0, np.int64)  # by slot, since an ending need not name its group
        self.memory = RecurrentState(opponent_pool.state_width(brain))

    def begin(self, waiting: np.ndarray, learns: bool, take_over: bool) -> np.ndarray:
        """Give the episodes that begin their opponent. Returns their slots."""
        if take_over:
            self.opponents[waiting] = UNRATED
            return waiting
        begun: np.ndarray = waiting[self.opponents[waiting] == NOWHERE]
        if len(begun):
            other = self._opponent_pool.opposing(self.team) if learns else self.brain
            self.opponents[begun] = self._opponent_pool.pool(other).opponent if other else UNRATED
        return begun

    def end(self, step: Step) -> np.ndarray:
        """Close the episodes that the step ends, and rate them. Gives their aliases."""
        if (newcomers := step.slots.max(initial=-1) + 1 - len(self.aliases)) > 0:
            self.aliases = np.pad(self.aliases, (0, newcomers), constant_values=NOWHERE)
            self.opponents = np.pad(self.opponents, (0, newcomers), constant_values=NOWHERE)
            self.groups = np.pad(self.groups, (0, newcomers))
        self.memory.observe(step)
        slots = step.slots[: len(step.terminated)]
        aliases: np.ndarray = self.aliases[slots]
        opponents, groups = self.opponents[slots], self.groups[slots]
        self.aliases[slots] = self.opponents[slots] = NOWHERE
        self.groups[slots] = 0
        if len(slots) and (other := self._opponent_pool.opposing(self.team)):
            # A game has no result if it was cut short, or while some of the group play on.
            is_over = step.terminated & ((groups == 0) | ~np.isin(groups, self.groups))
            rewards = total_rewards(step)
            for row in np.flatnonzero(is_over & (aliases != NOWHERE) & (opponents != UNRATED)):
                self._pool.rate(self._opponent_pool.pool(other), opponents[row], rewards[row])
        return aliases

    def answer(self, step: Step) -> np.ndarray:
        """The rivals' actions, in a row for each waiting agent. Learners' rows are left at zero."""
        first = len(step.terminated)
        slots = step.slots[first:]
        self.groups[slots] = 0 if step.groups is None else step.groups[first:]
        players = np.where(self.aliases[slots] == NOWHERE, self.opponents[slots], NOWHERE)
        actions = np.zeros((len(slots), self._width), np.float32)
        for place in sorted({*players.tolist()} - {NOWHERE}):
            rows = np.flatnonzero(players == place)
            theirs = from_table(picked(table_of(step), first + rows))
            _, choices, actions[rows] = self._opponent_pool.actor(place, self.brain).act(
                theirs, self.memory
            )
            self.memory.store(theirs.slots, choices)
            self._pool.opponent_steps += len(rows)
        return actions
