"""The copies that one process steps, one after another."""

import contextlib
from collections import deque
from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from ..batch import Array, Step
from ..errors import UserError, warn
from ..runtime.isolation import CopyState, Isolated
from ..runtime.watchdog import Watchdog
from . import third_party
from .episode_replay import EnvCopy
from .factory import EnvFactory, is_multi_agent
from .failures import location
from .infos import Sums
from .multi_agent.batching import MultiAgent
from .multi_agent.parallel import MultiAgentCopy
from .single_agent import SingleAgent, SingleAgentCopy

MAX_REPLAY_STEPS = 100_000  # steps of an episode
_NOT_ISOLATED = contextlib.nullcontext()


class Built(NamedTuple):
    """An environment, and what its constructor has done to the process."""

    env: Any
    state: CopyState


def build(factory: EnvFactory, seed: int, renderable: bool) -> Built:
    """Build one copy, outside any shard."""
    watchdog = Watchdog(factory.name, factory.timeout, location)
    with contextlib.closing(watchdog), watchdog, Isolated(state := CopyState(seed)):
        return Built(factory.build(renderable), state)


def release(factory: EnvFactory, built: Built) -> None:
    """Close a copy that no shard has taken."""
    watchdog = Watchdog(factory.name, factory.timeout, location)
    with contextlib.closing(watchdog), watchdog, Isolated(built.state):
        factory.release(built.env)


class Shard:
    """Its actions have a row for each copy."""

    def __init__(
        self, factory: EnvFactory, seeds: Mapping[int, int], first: Built | None = None
    ) -> None:
        """Build a copy for each index in `seeds`. Only copy 0 can render, and it may be `first`."""
        self.copies: list[EnvCopy] = []
        self._actions: deque[Array] = deque(maxlen=MAX_REPLAY_STEPS)  # by tick, for open episodes
        self.watchdog = Watchdog(factory.name, factory.timeout, location)
        self._factory, self._is_builtin = factory, factory.is_builtin()
        try:
            self._build(seeds, {} if first is None else {0: first})
        except BaseException:
            self.close()
            raise

    def reseed(self, seeds: Mapping[int, int]) -> None:
        """Keep the environments if that is enough, since some take seconds to start."""
        if third_party.needs_rebuilding(self.copies[0].env) and not self.copies[0].is_new:
            self._close_copies()
        built, self.copies = [Built(copy.env, copy.state) for copy in self.copies], []
        self._build(seeds, dict(zip(seeds, built, strict=False)))

    def isolated(self, state: CopyState) -> contextlib.AbstractContextManager[None]:
        """Gymnasium's own tasks leave the process as it is."""
        return _NOT_ISOLATED if self._is_builtin else Isolated(state)

    def reset(self) -> Mapping[str, Step]:
        with self.watchdog, self.isolated(self.copies[0].state):
            steps = self.agents.reset()
        self._actions.clear()
        return steps

    def step(self, actions: Array) -> Mapping[str, Step]:
        self._actions.append(actions.copy())
        with self.watchdog, self.isolated(self.copies[0].state):
            steps = self.agents.step(actions)
        for step in steps.values():
            if len(step.terminated):
                for _ in range(len(self._actions) - max(copy.steps for copy in self.copies)):
                    self._actions.popleft()
        return steps

    def snapshot(self) -> list[dict[str, Any]] | None:
        """Return each copy's episode start and actions, since its internal state is opaque."""
        if any(copy.steps > len(self._actions) for copy in self.copies):
            return None
        actions = np.array(self._actions) if self._actions else np.zeros((0, len(self.copies), 0))
        return [
            {**copy.snapshot(), "actions": actions[len(actions) - copy.steps :, index].copy()}
            for index, copy in enumerate(self.copies)
        ]

    def rewind(self, snapshots: Sequence[Mapping[str, Any]]) -> bool:
        """Replay each episode, and return whether all of them reached the same state."""
        if not all(map(self._replay, self.copies, snapshots)):
            return False
        longest = max((snapshot["actions"] for snapshot in snapshots), key=len)
        actions = np.repeat(longest[:, None], len(self.copies), axis=1)
        for index, (copy, snapshot) in enumerate(zip(self.copies, snapshots, strict=True)):
            copy.infos = deepcopy(snapshot["infos"])
            if copy.steps:
                actions[-copy.steps :, index] = snapshot["actions"]
        self._actions = deque(actions, MAX_REPLAY_STEPS)
        return True

    def relabel_goals(self, goals: int, window: int) -> None:
        if not isinstance(self.agents, SingleAgent):
            raise UserError(
                f"her needs a Gymnasium goal environment, and {self._factory.name} is a PettingZoo "
                "one. Leave out her."
            )
        self.agents.relabel_goals(goals, window)

    def call_wrappers(self, method: str, *arguments: Any) -> list[Any]:
        copies = [copy for copy in self.copies if isinstance(copy, SingleAgentCopy)]
        return [getattr(copy.wrappers, method)(*arguments) for copy in copies]

    def take_infos(self) -> list[Sums]:
        """Reset the sums but keep their keys, so that new keys cannot displace reported ones."""
        taken = [copy.infos for copy in self.copies]
        for copy in self.copies:
            copy.infos = {name: [0.0, 0] for name in copy.infos}
        return taken

    def close(self) -> None:
        try:
            self._close_copies()
        except UserError as hang:  # the work is done, and the other copies would hang too
            warn("%s", hang)
            self.copies.clear()
        finally:
            self.watchdog.close()

    def _build(self, seeds: Mapping[int, int], built: Mapping[int, Built]) -> None:
        for index, seed in seeds.items():
            state = built[index].state if index in built else CopyState(seed)
            with self.watchdog, self.isolated(state):
                env = built[index].env if index in built else self._factory.build(index == 0)
                kind = MultiAgentCopy if is_multi_agent(env) else SingleAgentCopy
                self.copies.append(kind(self._factory, env, seed))
                self.copies[-1].state = state
        by_index: dict[int, Any] = dict(zip(seeds, self.copies, strict=True))
        self.agents = SingleAgent(by_index) if kind is SingleAgentCopy else MultiAgent(by_index)

    def _close_copies(self) -> None:
        while self.copies:
            with self.watchdog, self.isolated(self.copies[-1].state):
                self.copies.pop().close()

    def _replay(self, copy: EnvCopy, snapshot: Mapping[str, Any]) -> bool:
        try:
            with self.watchdog, self.isolated(copy.state):
                copy.restart_episode(snapshot)
            for row in snapshot["actions"]:
                with self.watchdog, self.isolated(copy.state):
                    if not copy.replay(row):
                        return False
        except UserError:  # an episode that has diverged may reject the stored actions
            return False
        current = copy.snapshot()
        return all(current.get(key) == snapshot.get(key) for key in ("seen", "earned", "present"))
