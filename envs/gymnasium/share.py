"""The copies that one process steps, one after another."""

import logging
from collections import deque
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

import numpy as np

from ..batch import Array, Step
from ..errors import UserError
from ..watchdog import Watchdog
from .copy import Copy, Recipe
from .failures import place
from .infos import Sums

LONGEST_REPLAY = 100_000  # steps of an episode


class Share:
    """Gymnasium's auto-reset modes differ between versions, so finished copies restart here."""

    def __init__(self, recipe: Recipe, seeds: Mapping[int, int]) -> None:
        """Build a copy for each slot in `seeds`. The one in slot 0 can be drawn."""
        self._slots = list(seeds)
        self.copies: list[Copy] = []
        self._actions: deque[Array] = deque(maxlen=LONGEST_REPLAY)  # by tick, for open episodes
        self.watchdog = Watchdog(recipe.name, recipe.timeout, place)
        try:
            for slot, seed in seeds.items():
                with self.watchdog:
                    self.copies.append(Copy(recipe, seed, drawable=slot == 0))
        except BaseException:
            self.close()
            raise
        self.spaces, self.spec = self.copies[0].spaces, self.copies[0].spec

    def reset(self) -> Step:
        with self.watchdog:
            observations = [copy.reset() for copy in self.copies]
        self._actions.clear()
        return self._report(self._slots, observations, [0.0] * len(observations), [])

    def step(self, actions: Array) -> Step:
        self._actions.append(actions.copy())
        with self.watchdog:
            step = self._step(actions)
        if len(step.terminated):
            for _ in range(len(self._actions) - max(copy.steps for copy in self.copies)):
                self._actions.popleft()
        return step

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
        self._actions = deque(actions, LONGEST_REPLAY)
        return True

    def take_infos(self) -> list[Sums]:
        taken = [copy.infos for copy in self.copies]
        for copy in self.copies:
            copy.infos = {}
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

    def _replay(self, copy: Copy, snapshot: Mapping[str, Any]) -> bool:
        try:
            with self.watchdog:
                copy.reopen(snapshot)
            for row in snapshot["actions"]:
                with self.watchdog:
                    *_, terminated, truncated = copy.step(*self.spaces.spell_actions(row[None]))
                if terminated or truncated:
                    return False
        except UserError:  # an episode that has gone another way may refuse the old actions
            return False
        return copy.is_at(snapshot)

    def _step(self, actions: Array) -> Step:
        observations, rewards = [], []
        ended, last_observations, last_rewards, terminations = [], [], [], []
        spelt = self.spaces.spell_actions(actions)
        for slot, copy, action in zip(self._slots, self.copies, spelt, strict=True):
            observation, reward, terminated, truncated = copy.step(action)
            if terminated or truncated:
                ended.append(slot)
                last_observations.append(observation)
                last_rewards.append(reward)
                terminations.append(terminated)
                observation, reward = copy.reset(), 0.0
            observations.append(observation)
            rewards.append(reward)
        step = self._report(
            ended + self._slots,
            last_observations + observations,
            last_rewards + rewards,
            terminations,
        )
        if not any(copy.cost for copy in self.copies):
            return step
        costs = {slot: copy.cost for slot, copy in zip(self._slots, self.copies, strict=True)}
        last_costs = [costs.pop(slot) for slot in ended]
        column = last_costs + [costs.get(slot, 0.0) for slot in self._slots]
        return replace(step, costs=np.array(column, np.float32))

    def _report(
        self, slots: list[int], rows: list[list[Array]], rewards: list[float], flags: list[bool]
    ) -> Step:
        return Step(
            np.array(slots, np.int64),
            self.spaces.stack(rows),
            np.array(rewards, np.float32),
            np.array(flags, bool),
        )
