"""Self-play's past brains and Elo ratings, and whose turn it is to learn."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ...checkpoint import state
from ...config.run_settings import SelfPlay
from ...config.schema import Config
from ...policies.actor import Actor
from ...policies.policy import Policy, on_cpu
from ...state_keys import state_keys

if TYPE_CHECKING:
    from ..learner import Learner
    from ..learners import Learners

LATEST = 0  # the place in a pool of a fresh copy of the learner


class SnapshotPool:
    """One behavior's past brains. A snapshot has `weights`, and an `elo` of its own."""

    STATE = state_keys("snapshots", "elo", "opponent", "opponent_steps", "frames", "turn_began")

    def __init__(self, settings: SelfPlay, random: np.random.Generator) -> None:
        self._settings, self._random = settings, random
        self.snapshots: list[dict[str, Any]] = []
        self.elo = settings.elo  # the learner's, and so the latest snapshot's
        self.opponent = LATEST  # which plays the behavior, in the episodes that begin now
        self.opponent_steps = 0  # since that was drawn
        self.frames = 0  # the learner's, when it was last followed
        self.turn_began = 0  # its frames at the last change of team
        self._actors: dict[int, Actor] = {}

    def follow(self, learner: Learner) -> None:
        """Take a snapshot, and draw another opponent, if it is time to."""
        settings, before, self.frames = self._settings, self.frames, learner.frames
        policy, is_new = learner.policy, not self.snapshots
        if is_new:
            self._keep(LATEST, policy)
        if (saves := self.frames // settings.save) > before // settings.save or is_new:
            self._keep(min(1 + saves % settings.pool, len(self.snapshots)), policy)
        if self.opponent_steps >= settings.swap or is_new:
            self.swap(policy)

    def swap(self, policy: Policy) -> None:
        is_past = self._random.random() >= self._settings.latest
        self.opponent = int(self._random.integers(1, len(self.snapshots))) if is_past else LATEST
        self.opponent_steps = 0
        if not is_past:
            self._keep(LATEST, policy)

    def has_had_its_turn(self) -> bool:
        return self.frames - self.turn_began >= self._settings.side

    def rate(self, other: Self, place: int, last_reward: float) -> None:
        """After a game against a snapshot, won if it ended on a positive reward (Elo 1978)."""
        theirs = other.elo if place == LATEST else other.snapshots[place]["elo"]
        expected = 1 / (1 + 10 ** min((theirs - self.elo) / 400, 300))
        change = (1 + float(np.sign(last_reward))) / 2 - expected
        if place != LATEST:
            other.snapshots[place]["elo"] -= change
        elif other is self:
            return
        else:
            other.elo -= change
        self.elo += change

    def actor(self, place: int, like: Policy) -> Actor:
        """It explores as it did then."""
        if place not in self._actors:
            policy = copy.deepcopy(on_cpu(like))
            policy.load_state_dict(self.snapshots[place]["weights"])
            self._actors[place] = policy.actor(self._random)
        return self._actors[place]

    def _keep(self, place: int, policy: Policy) -> None:
        self.snapshots[place : place + 1] = [{"elo": self.elo, "weights": state.capture(policy)}]
        self._actors.pop(place, None)


class OpponentPool:
    """The behaviors that have self-play. Their teams take turns to learn."""

    STATE = state_keys("random", "turn", "pools")

    def __init__(self, config: Config, saved: Mapping[str, Any] | None = None) -> None:
        """`saved` is an earlier one's captured state."""
        self._config = config
        self._teams: dict[int, list[str]] = {}  # those that have appeared
        self.random = np.random.default_rng([config.run.seed, 1])
        self.turn = 0
        self.pools = {name: self._new_pool(name) for name in (saved["pools"] if saved else ())}
        if saved:
            state.restore(self, saved)

    def includes(self, behavior: str) -> bool:
        return self._config.self_play(behavior) is not None

    def enrol(self, behavior: str, team: int) -> None:
        self._teams.setdefault(team, []).append(behavior)

    def learning_team(self) -> int | None:
        return sorted(self._teams)[self.turn % len(self._teams)] if self._teams else None

    def opposing(self, team: int) -> str | None:
        """The behavior that a team's games are rated against."""
        return next((names[0] for other, names in self._teams.items() if other != team), None)

    def meet(self, learners: Learners) -> None:
        """They are made after this is, since they see the environment through it."""
        self._learners = learners

    def follow(self, spent: Callable[[], float | None]) -> None:
        """Keep up with the learners. `spent` gives the share of the run's budget that is used."""
        for behavior, pool in self.pools.items():
            pool.follow(self._learners[behavior])
        if (team := self.learning_team()) is None:
            return
        playing = [*map(self.pool, self._teams[team])]
        is_over = any(it.has_had_its_turn() for it in playing)
        if all(it.frames for it in playing) and self.untrained():
            # A short budget is shared out, or it would end before the next team had begun.
            is_over |= (spent() or 0) >= (self.turn + 1) / len(self._teams)
        if is_over:
            self.next_turn()

    def next_turn(self) -> None:
        self.turn += 1
        for behavior, pool in self.pools.items():
            pool.turn_began = pool.frames
            pool.swap(self._policy(behavior))

    def is_overdue(self) -> bool:
        """Whether a behavior has gone on learning for a whole turn that was not its own."""
        return any(it.has_had_its_turn() for it in self.pools.values())

    def untrained(self) -> list[str]:
        return [behavior for behavior, pool in self.pools.items() if not pool.frames]

    def pool(self, behavior: str) -> SnapshotPool:
        if behavior not in self.pools:
            self.pools[behavior] = self._new_pool(behavior)
            self.pools[behavior].follow(self._learners.meet(behavior))
        return self.pools[behavior]

    def actor(self, place: int, behavior: str) -> Actor:
        return self.pool(behavior).actor(place, self._policy(behavior))

    def state_width(self, behavior: str) -> int:
        return self._learners.meet(behavior).policy.state_width

    def _policy(self, behavior: str) -> Policy:
        return self._learners[behavior].policy

    def _new_pool(self, behavior: str) -> SnapshotPool:
        settings = self._config.self_play(behavior)
        assert settings
        return SnapshotPool(settings, self.random)
