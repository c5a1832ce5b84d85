"""Self-play's pool of past brains, whose turn it is to learn, and everyone's Elo rating."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import numpy as np

from ..networks.actor import Actor
from ..networks.policy import on_cpu
from . import state
from .run_settings import Run

if TYPE_CHECKING:
    from .cast import Cast

FIRST_ELO = 1200.0
LATEST = 0  # the place in the pool of a fresh copy of the learners


class Rivals:
    """An entry of the pool has an `elo`, and the `weights` of every behavior at one moment."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.random = np.random.default_rng([run.seed, 1])
        self.pool: list[dict[str, Any]] = []
        self.elo = FIRST_ELO  # the learners'
        self.opponent = LATEST  # in the episodes that begin now
        self.frames = -1  # the learners', when they were last followed
        self._actors: dict[tuple[int, str], Actor] = {}

    def follow(self, learners: Cast) -> None:
        """Keep a copy of them, and change the opponent, if it is time to."""
        run, before, self._learners = self._run, self.frames, learners
        self.frames = frames = sum(it.frames for it in learners.values())
        if not self.pool:
            self._keep(LATEST)
        if (saves := frames // run.self_play_save) > before // run.self_play_save:
            self._keep(min(1 + saves % run.self_play_pool, len(self.pool)))
        if frames // run.self_play_swap > before // run.self_play_swap:
            is_past = self.random.random() >= run.self_play_latest
            self.opponent = int(self.random.integers(1, len(self.pool))) if is_past else LATEST
            if not is_past:
                self._keep(LATEST)

    def learning_team(self, teams: set[int], passes: int = 0) -> int:
        """Whose turn it is, after so many teams have passed theirs."""
        return sorted(teams)[(self.frames // self._run.self_play_side + passes) % len(teams)]

    def rate(self, opponent: int, last_reward: float) -> None:
        """After a learner's episode, which it won if it ended on a positive reward (Elo 1978)."""
        if opponent != LATEST:
            entry = self.pool[opponent]
            expected = 1 / (1 + 10 ** ((entry["elo"] - self.elo) / 400))
            change = (1 + float(np.sign(last_reward))) / 2 - expected
            self.elo, entry["elo"] = self.elo + change, entry["elo"] - change

    def actor(self, place: int, behavior: str) -> Actor:
        """It explores as it did then. A behavior that is newer than the entry joins it now."""
        if (place, behavior) not in self._actors:
            policy = copy.deepcopy(on_cpu(self._learners.meet(behavior).algorithm.policy))
            weights = self.pool[place]["weights"]
            policy.load_state_dict(weights.setdefault(behavior, state.capture(policy)))
            self._actors[place, behavior] = Actor(policy, self.random)
        return self._actors[place, behavior]

    def carried(self, behavior: str) -> int:
        return self._learners.meet(behavior).algorithm.policy.carried

    def _keep(self, place: int) -> None:
        weights = {name: state.capture(it.algorithm.policy) for name, it in self._learners.items()}
        self.pool[place : place + 1] = [{"elo": self.elo, "weights": weights}]
        self._actors = {key: it for key, it in self._actors.items() if key[0] != place}
