"""The copies that one process steps, one after another."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from ..batch import Array, Step
from ..errors import UserError
from ..runtime.watchdog import Watchdog
from .episode_replay import EnvCopy
from .factory import EnvFactory, has_many_agents
from .failures import place
from .infos import Sums, emptied
from .multi_agent.batching import MultiAgent
from .multi_agent.parallel import MultiAgentCopy
from .single_agent import SingleAgent, SingleAgentCopy

MAX_REPLAY_STEPS = 100_000  # steps of an episode


class Shard:
    """Its actions have a row for each copy."""

    def __init__(self, recipe: EnvFactory, seeds: Mapping[int, int]) -> None:
        """Build a copy for each number in `seeds`. Copy 0 can be drawn."""
        self.copies: list[EnvCopy] = []
        self._actions: deque[Array] = deque(maxlen=MAX_REPLAY_STEPS)  # by tick, for open episodes
        self.watchdog = Watchdog(recipe.name, recipe.timeout, place)
        try:
            for number, seed in seeds.items():
                with self.watchdog:
                    env = recipe.build(drawable=number == 0)
                    kind = MultiAgentCopy if has_many_agents(env) else SingleAgentCopy
                    self.copies.append(kind(recipe, env, seed))
        except BaseException:
            self.close()
            raise
        numbered: dict[int, Any] = dict(zip(seeds, self.copies, strict=True))
        self.players = SingleAgent(numbered) if kind is SingleAgentCopy else MultiAgent(numbered)

    def reset(self) -> Mapping[str, Step]:
        with self.watchdog:
            steps = self.players.reset()
        self._actions.clear()
        return steps

    def step(self, actions: Array) -> Mapping[str, Step]:
        self._actions.append(actions.copy())
        with self.watchdog:
            steps = self.players.step(actions)
        for step in steps.values():
            if len(step.terminated):
                for _ in range(len(self._actions) - max(copy.steps for copy in self.copies)):
                    self._actions.popleft()
        return steps

    def snapshot(self) -> list[dict[str, Any]] | None:
        """For each copy, its episode's start and actions. An environment's insides are its own."""
        if any(copy.steps > len(self._actions) for copy in self.copies):
            return None
        actions = np.array(self._actions) if self._actions else np.zeros((0, len(self.copies), 0))
        return [
            {**copy.bookmark(), "actions": actions[len(actions) - copy.steps :, index].copy()}
            for index, copy in enumerate(self.copies)
        ]

    def rewind(self, snapshots: Sequence[Mapping[str, Any]]) -> bool:
        """Play each episode again, and say whether all came out as they had."""
        if not all(map(self._replay, self.copies, snapshots)):
            return False
        longest = max((it["actions"] for it in snapshots), key=len)
        actions = np.repeat(longest[:, None], len(self.copies), axis=1)
        for index, (copy, snapshot) in enumerate(zip(self.copies, snapshots, strict=True)):
            copy.infos = deepcopy(snapshot["infos"])
            if copy.steps:
                actions[-copy.steps :, index] = snapshot["actions"]
        self._actions = deque(actions, MAX_REPLAY_STEPS)
        return True

    def take_infos(self) -> list[Sums]:
        taken = [copy.infos for copy in self.copies]
        for copy in self.copies:
            copy.infos = emptied(copy.infos)
        return taken

    def close(self) -> None:
        try:
            while self.copies:
                with self.watchdog:
                    self.copies.pop().close()
        except UserError as hang:  # the work is done, and the other copies would hang too
            logging.getLogger("troupe").warning("%s", hang)
            self.copies.clear()
        finally:
            self.watchdog.close()

    def _replay(self, copy: EnvCopy, snapshot: Mapping[str, Any]) -> bool:
        try:
            with self.watchdog:
                copy.reopen(snapshot)
            for row in snapshot["actions"]:
                with self.watchdog:
                    if not copy.replay(row):
                        return False
        except UserError:  # an episode that has gone another way may refuse the old actions
            return False
        return copy.is_at(snapshot)
