"""Self-play's policy snapshots and Elo ratings, and which team's turn it is to learn."""

import copy
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np

from ...checkpoint import state
from ...config.run_settings import SelfPlaySettings
from ...config.schema import Config
from ...policies.actor import Actor
from ...policies.policy import Policy, on_cpu
from ...state_keys import state_keys
from ..learner import Learner
from ..learners import Learners

LATEST = 0  # the index of the snapshot that is a recent copy of the learner's policy


class SnapshotPool:
    """One behavior's past policies. A snapshot has `weights`, and an `elo` of its own."""

    STATE = state_keys("snapshots", "elo", "opponent", "opponent_steps", "frames", "turn_began")

    def __init__(self, settings: SelfPlaySettings, random: np.random.Generator) -> None:
        self._settings, self._random = settings, random
        self.snapshots: list[dict[str, Any]] = []
        self.elo = settings.elo  # the learner's, and so the latest snapshot's
        self.opponent = LATEST  # the snapshot that plays in the episodes that begin now
        self.opponent_steps = 0  # since that was drawn
        self.frames = 0  # the learner's, at the last `update`
        self.turn_began = 0  # its frames at the last change of team
        self._actors: dict[int, Actor] = {}

    def update(self, learner: Learner) -> None:
        """Take a snapshot, and draw another opponent, if it is time to."""
        settings, before, self.frames = self._settings, self.frames, learner.frames
        policy, is_new = learner.acting_policy, not self.snapshots
        if is_new:
            self._store(LATEST, policy)
        if (saves := self.frames // settings.save) > before // settings.save or is_new:
            self._store(min(1 + saves % settings.pool, len(self.snapshots)), policy)
        if self.opponent_steps >= settings.swap or is_new:
            self.swap(policy)

    def swap(self, policy: Policy) -> None:
        is_past = self._random.random() >= self._settings.latest
        self.opponent = int(self._random.integers(1, len(self.snapshots))) if is_past else LATEST
        self.opponent_steps = 0
        if not is_past:
            self._store(LATEST, policy)

    def is_turn_over(self) -> bool:
        return self.frames - self.turn_began >= self._settings.side

    def rate(self, other: Self, index: int, last_reward: float) -> None:
        """Update the ratings after a game, which a positive last reward wins (Elo 1978)."""
        opponent_elo = other.elo if index == LATEST else other.snapshots[index]["elo"]
        expected = 1 / (1 + 10 ** min((opponent_elo - self.elo) / 400, 300))
        change = (1 + float(np.sign(last_reward))) / 2 - expected
        if index != LATEST:
            other.snapshots[index]["elo"] -= change
        elif other is self:
            return
        else:
            other.elo -= change
        self.elo += change

    def actor(self, index: int, template: Policy) -> Actor:
        """The snapshot's actor, which explores as the policy did when the snapshot was taken."""
        if index not in self._actors:
            policy = copy.deepcopy(on_cpu(template))
            policy.load_state_dict(self.snapshots[index]["weights"])
            self._actors[index] = policy.actor(self._random)
        return self._actors[index]

    def _store(self, index: int, policy: Policy) -> None:
        self.snapshots[index : index + 1] = [{"elo": self.elo, "weights": state.capture(policy)}]
        self._actors.pop(index, None)


class OpponentPool:
    """The behaviors that have self-play. Their teams take turns to learn."""

    STATE = state_keys("random", "turn", "pools")

    def __init__(self, config: Config, saved: Mapping[str, Any] | None = None) -> None:
        """`saved` is the captured state of an earlier pool."""
        self._config = config
        self._teams: dict[int, list[str]] = {}  # those that have appeared
        self.random = np.random.default_rng([config.run.seed, 1])
        self.turn = 0
        self.pools = {name: self._new_pool(name) for name in (saved["pools"] if saved else ())}
        if saved:
            state.restore(self, saved)

    def includes(self, behavior: str) -> bool:
        return self._config.self_play(behavior) is not None

    def register(self, behavior: str, team: int) -> None:
        self._teams.setdefault(team, []).append(behavior)

    def learns_in(self, team: int, games: np.ndarray) -> np.ndarray:
        """In which of these turn-based games a team learns. The teams share them out equally.

        The first player sees other positions than the second, and a policy that learned one side
        at a time would forget the other.
        """
        return np.asarray((games + self.turn) % len(self._teams) == sorted(self._teams).index(team))

    def learning_team(self) -> int | None:
        return sorted(self._teams)[self.turn % len(self._teams)] if self._teams else None

    def opponent_of(self, team: int) -> str | None:
        """The behavior that a team's games are rated against."""
        return next((names[0] for other, names in self._teams.items() if other != team), None)

    def attach(self, learners: Learners) -> None:
        """The learners are built after the pool, since their specs depend on it."""
        self._learners = learners

    def update(self, spent: Callable[[], float | None]) -> None:
        """Call after each tick. `spent` gives the fraction of the run's budget that is used."""
        for behavior, pool in self.pools.items():
            pool.update(self._learners[behavior])
        if (team := self.learning_team()) is None:
            return
        learning = [*map(self.pool, self._teams[team])]
        is_over = any(pool.is_turn_over() for pool in learning)
        if all(pool.frames for pool in learning) and self.untrained():
            # A short budget is split among the teams, or it would end before the next one began.
            is_over |= (spent() or 0) >= (self.turn + 1) / len(self._teams)
        if is_over:
            self.next_turn()

    def next_turn(self) -> None:
        self.turn += 1
        for behavior, pool in self.pools.items():
            pool.turn_began = pool.frames
            pool.swap(self._policy(behavior))

    def is_overdue(self) -> bool:
        """Whether a behavior has kept learning for a whole turn that was not its own."""
        return any(pool.is_turn_over() for pool in self.pools.values())

    def untrained(self) -> list[str]:
        return [behavior for behavior, pool in self.pools.items() if not pool.frames]

    def pool(self, behavior: str) -> SnapshotPool:
        if behavior not in self.pools:
            self.pools[behavior] = self._new_pool(behavior)
            self.pools[behavior].update(self._learners.for_behavior(behavior))
        return self.pools[behavior]

    def actor(self, index: int, behavior: str) -> Actor:
        return self.pool(behavior).actor(index, self._policy(behavior))

    def state_width(self, behavior: str) -> int:
        return self._learners.for_behavior(behavior).policy.state_width

    def _policy(self, behavior: str) -> Policy:
        return self._learners[behavior].acting_policy

    def _new_pool(self, behavior: str) -> SnapshotPool:
        settings = self._config.self_play(behavior)
        assert settings
        return SnapshotPool(settings, self.random)
