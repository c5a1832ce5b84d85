"""An environment as self-play's learners see it: one team, while opponents play the others."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...checkpoint.policies import require_fit
from ...contract import Env, Spec, Step, warn, without_team
from ...experience.buffer import total_rewards
from ...experience.recurrent_state import RecurrentState
from ...experience.tape import NOWHERE
from ..step_columns import Columns, as_data, concatenate, require_finite, select, to_step, to_table
from .opponents import OpponentPool

# After this many ticks with no learner in play, the learning team is taken over in mid-episode, as
# its episodes may never end. After as many more it loses its turn, as it may have left the scene.
PATIENCE = 100
UNRATED = -2  # the opponent of a learner whose game does not count for Elo


class SelfPlayEnv:
    """Behaviors with self-play that differ only in their team become one. Others pass through.

    An agent stays a learner or an opponent to the end of its episode, so no result mixes the two.
    """

    def __init__(self, env: Env, opponent_pool: OpponentPool) -> None:
        self._env, self._opponent_pool, self.kind = env, opponent_pool, env.kind
        self._specs: dict[str, Spec] = {}
        self._learner_names: dict[str, str | None] = {}  # by behavior; None without self-play
        self._teams: dict[str, _Team] = {}
        self._by_learner: dict[str, list[_Team]] = {}
        self._steps: Mapping[str, Step] = {}
        self._idle_ticks = 0
        self._register_behaviors()
        team = opponent_pool.learning_team()
        if team is not None and opponent_pool.opponent_of(team) is None:
            warn("Only team %d has self-play, so it has no opponent until another appears.", team)

    @property
    def specs(self) -> dict[str, Spec]:
        self._register_behaviors()
        return self._specs

    def reset(self) -> dict[str, Step]:
        self._teams, self._by_learner = {}, {}
        return self._learners_view(self._env.reset())

    def step(self, actions: Mapping[str, np.ndarray]) -> dict[str, Step]:
        pending, all_actions = dict(actions), {}
        for behavior, step in self._steps.items():
            if not len(slots := step.slots[len(step.terminated) :]):
                continue
            if not (team := self._teams.get(behavior)):
                all_actions[behavior] = pending[behavior]
                continue
            all_actions[behavior] = chosen = team.opponent_actions(step)
            if count := np.count_nonzero(own := team.learner_slots[slots] != NOWHERE):
                chosen[own], pending[team.learner] = np.split(pending[team.learner], [count])
        return self._learners_view(self._env.step(all_actions))

    def snapshot(self) -> dict[str, Any] | None:
        if (snapshot := self._env.snapshot()) is None:
            return None
        steps = as_data(self._steps)
        teams = {
            behavior: [team.learner_slots, team.opponents, team.recurrent_state.table, team.groups]
            for behavior, team in self._teams.items()
        }
        return {"env": snapshot, "steps": steps, "teams": teams, "idle": self._idle_ticks}

    def rewind(self, snapshot: Mapping[str, Any]) -> bool:
        if not (isinstance(snapshot, dict) and "teams" in snapshot):
            return False  # the snapshot is from a run without self-play
        self._steps = {behavior: Step(**data) for behavior, data in snapshot["steps"].items()}
        self._idle_ticks = snapshot["idle"]
        for behavior, saved in snapshot["teams"].items():
            team = self._team(behavior)
            team.learner_slots, team.opponents, team.recurrent_state.table, team.groups = saved
        return self._env.rewind(snapshot["env"])

    def _register_behaviors(self) -> None:
        if len(self._learner_names) == len(self._env.specs):
            return
        self._specs = dict(self._specs)  # a caller may be iterating over the old one
        for behavior, spec in self._env.specs.items():
            if behavior not in self._learner_names:
                name = without_team(behavior) if self._opponent_pool.includes(behavior) else None
                self._learner_names[behavior] = name
                self._specs.setdefault(name or behavior, spec)
                if name:
                    self._opponent_pool.register(name, spec.team)

    def _team(self, behavior: str) -> "_Team":
        if behavior not in self._teams:
            name, spec = without_team(behavior), self._env.specs[behavior]
            require_fit(self.specs[name], behavior, spec)
            self._teams[behavior] = team = _Team(name, spec, self._opponent_pool)
            self._by_learner.setdefault(name, []).append(team)
        return self._teams[behavior]

    def _learners_view(self, steps: Mapping[str, Step]) -> dict[str, Step]:
        self._register_behaviors()
        self._steps, waits = steps, self._idle_ticks // PATIENCE
        contested = {name: step for name, step in steps.items() if self._learner_names[name]}
        for behavior, step in contested.items():
            require_finite(behavior, step)
        ended = {behavior: self._team(behavior).end(step) for behavior, step in contested.items()}
        if waits > 1 and self._idle_ticks % PATIENCE == 0:
            self._opponent_pool.next_turn()
        learning = self._opponent_pool.learning_team()
        tables: dict[str, list[Columns]] = {}
        for behavior, step in contested.items():
            team, waiting = self._teams[behavior], step.slots[len(step.terminated) :]
            learns = np.full(len(waiting), team.id == learning)
            if self._env.specs[behavior].takes_turns:
                learns = self._opponent_pool.learns_in(team.id, waiting)
            begun = team.begin(waiting, learns, take_over=team.id == learning and waits > 0)
            if len(begun):
                team.learner_slots[begun] = self._free_slots(team.learner, len(begun))
            learner_slots = np.concatenate([ended[behavior], team.learner_slots[waiting]])
            if (own := learner_slots != NOWHERE).any():
                table = select(to_table(step) | {"slots": learner_slots}, own)
                tables.setdefault(team.learner, []).append(table)
        self._idle_ticks = self._idle_ticks + 1 if self._is_idle(learning) else 0
        passing = {name: step for name, step in steps.items() if name not in contested}
        return passing | {name: to_step(concatenate(parts)) for name, parts in tables.items()}

    def _is_idle(self, learning: int | None) -> bool:
        """The previous team may finish its episodes first, unless they outlast a whole turn."""
        teams = {team.id for team in self._teams.values() if (team.learner_slots != NOWHERE).any()}
        return learning not in {*teams, None} and (not teams or self._opponent_pool.is_overdue())

    def _free_slots(self, name: str, count: int) -> np.ndarray:
        taken = np.concatenate([team.learner_slots for team in self._by_learner[name]])
        return np.setdiff1d(np.arange(len(taken) + count), taken)[:count]


class _Team:
    """One behavior's agents on one team. Each array is indexed by the environment's slots."""

    def __init__(self, name: str, spec: Spec, opponent_pool: OpponentPool) -> None:
        self.learner, self.id, self._opponent_pool = name, spec.team, opponent_pool
        self._width, self._pool = spec.action_width, opponent_pool.pool(name)
        self.learner_slots = np.zeros(0, np.int64)  # NOWHERE for an opponent
        self.opponents = np.zeros(0, np.int64)  # the snapshot that plays it, or plays against it
        self.groups = np.zeros(0, np.int64)  # kept, since an ending need not name its group
        self.recurrent_state = RecurrentState(opponent_pool.state_width(name))

    def begin(self, waiting: np.ndarray, learns: np.ndarray, take_over: bool) -> np.ndarray:
        """Assign an opponent to each episode that begins, and return the slots that will learn."""
        begins = self.opponents[waiting] == NOWHERE
        if len(playing := waiting[begins & ~learns]):
            self.opponents[playing] = self._pool.opponent
        if len(learning := waiting[learns if take_over else begins & learns]):
            other = None if take_over else self._opponent_pool.opponent_of(self.id)
            opponent = self._opponent_pool.pool(other).opponent if other else UNRATED
            self.opponents[learning] = opponent
        return np.asarray(learning)

    def end(self, step: Step) -> np.ndarray:
        """Close the episodes that the step ends, rate them, and return their learner slots."""
        if (padding := step.slots.max(initial=-1) + 1 - len(self.learner_slots)) > 0:
            self.learner_slots = np.pad(self.learner_slots, (0, padding), constant_values=NOWHERE)
            self.opponents = np.pad(self.opponents, (0, padding), constant_values=NOWHERE)
            self.groups = np.pad(self.groups, (0, padding))
        self.recurrent_state.observe(step)
        slots = step.slots[: len(step.terminated)]
        learner_slots: np.ndarray = self.learner_slots[slots]
        opponents, groups = self.opponents[slots], self.groups[slots]
        self.learner_slots[slots] = self.opponents[slots] = NOWHERE
        self.groups[slots] = 0
        if len(slots) and (other := self._opponent_pool.opponent_of(self.id)):
            # A game has no result if it was cut short, or while some of the group play on.
            is_over = step.terminated & ((groups == 0) | ~np.isin(groups, self.groups))
            is_rated = is_over & (learner_slots != NOWHERE) & (opponents != UNRATED)
            rewards = total_rewards(step)
            for row in np.flatnonzero(is_rated):
                self._pool.rate(self._opponent_pool.pool(other), opponents[row], rewards[row])
        return learner_slots

    def opponent_actions(self, step: Step) -> np.ndarray:
        """The opponents' actions, with a row for each waiting agent. Learners' rows are zero."""
        first = len(step.terminated)
        slots = step.slots[first:]
        self.groups[slots] = 0 if step.groups is None else step.groups[first:]
        players = np.where(self.learner_slots[slots] == NOWHERE, self.opponents[slots], NOWHERE)
        actions = np.zeros((len(slots), self._width), np.float32)
        for index in sorted({*players.tolist()} - {NOWHERE}):
            rows = np.flatnonzero(players == index)
            own_step = to_step(select(to_table(step), first + rows))
            actor = self._opponent_pool.actor(index, self.learner)
            _, choices, actions[rows] = actor.act(own_step, self.recurrent_state)
            self.recurrent_state.store(own_step.slots, choices)
            self._pool.opponent_steps += len(rows)
        return actions
