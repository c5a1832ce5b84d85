"""Copies of a Gymnasium or PettingZoo environment, split between this process and workers."""

import contextlib
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..batch import Array, Env, Step
from ..errors import UserError, warn
from ..runtime import system
from ..runtime.portable import PortableCall
from ..runtime.watchdog import DEFAULT_TIMEOUT, Watchdog
from ..runtime.worker import ONE_THREAD, Worker
from ..seeds import copy_seeds
from ..wrapper_state import WrapperState
from . import infos
from .factory import EnvFactory
from .multi_agent.batching import ActionRouter, MultiAgent
from .render import Renderer
from .shard import Built, Shard, release
from .wrappers.statistics import WrappedEnv

WORKER_OVERHEAD = 500e-6  # seconds that each worker adds to a tick, in pickling, waking and merging


class VectorEnv(WrappedEnv):
    """The results do not depend on `processes`, which by default is chosen for speed."""

    kind = "gymnasium"

    def __init__(
        self,
        factory: EnvFactory,
        copies: int,
        seed: int = 0,
        processes: int | None = None,
        first: Built | None = None,
    ) -> None:
        """`first` is copy 0, if the factory has built it already."""
        self.name, self._factory = factory.name, factory
        self._workers: list[Worker] = []
        self._pending: list[Worker] = []
        self.copies, self._first_seed = copies, seed
        self._unused_seed: int | None = seed  # None once an episode has begun
        seeds = copy_seeds(seed, copies)
        processes = copies if factory.needs_processes else processes
        try:
            processes = min(processes or _fastest_processes(factory, copies), copies)
        except BaseException:
            if first:
                release(factory, first)
            raise
        if not self._start(seeds, processes, first):
            self._start(seeds, 1)
        # A worker reports its own hang, with the line. This catches one that cannot even do that.
        timeout = 2 * (factory.timeout or DEFAULT_TIMEOUT)
        self._watchdog = Watchdog(f"A worker for {self.name}", timeout)
        self._renderer = Renderer(self.name, self._shard.copies[0].env)
        agents = self._shard.agents
        self._router = ActionRouter(agents, copies) if isinstance(agents, MultiAgent) else None
        self.specs, self.is_builtin = agents.specs, factory.is_builtin()
        self.fps = self._renderer.fps / factory.options.action_repeat

    def reset(self) -> Mapping[str, Step]:
        self._unused_seed = None
        self._send("reset", [()] * len(self._workers))
        return self._gather(self._shard.reset())

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        table = self._router.rows(actions) if self._router else actions["agent"]
        local, *remote = (table[rows] for rows in self._rows)
        self._send("step", [(rows,) for rows in remote])
        return self._gather(self._shard.step(local))

    def render(self) -> Array:
        with self._shard.watchdog, self._shard.isolated(self._shard.copies[0].state.spare()):
            return self._renderer.render()

    def statistics(self) -> Mapping[str, float]:
        """Return the mean of each number in the steps' `info`."""
        if self._pending:  # an error interrupted the last call, and a worker may still be stuck
            return {}
        self._send("take_infos", [()] * len(self._workers))
        shards = [self._shard.take_infos(), *self._receive()]
        return infos.means(copy for shard in shards for copy in shard)

    def reseed(self, seed: int) -> None:
        if seed == self._unused_seed:
            return
        seeds = [*enumerate(copy_seeds(seed, self.copies))]
        local, *remote = (dict(seeds[rows]) for rows in self._rows)
        self._send("reseed", [(shard,) for shard in remote])
        self._renderer.close()
        self._shard.reseed(local)
        self._receive()
        self._renderer = Renderer(self.name, self._shard.copies[0].env)
        self._unused_seed = seed

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env] | None:
        if self.copies == 1 and not self.is_builtin:  # it may hold a port, or a real robot
            return None
        options = replace(self._factory.options, idle_steps=None)  # it plays whole episodes
        factory = replace(self._factory, options=options, renders=copies is None)
        share = min((copies or 0) / self.copies, 1)
        processes = max(math.ceil(share * len(self._rows)), 1)
        return PortableCall(_with_seed, seed, factory, copies or 1, self._first_seed, processes)

    def share_wrappers(self, state: WrapperState) -> None:
        self._call_wrappers("load_at_reset", state)

    def relabel_goals(self, goals: int, window: int) -> None:
        self._send("relabel_goals", [(goals, window)] * len(self._workers))
        self._shard.relabel_goals(goals, window)
        self._receive()

    def snapshot(self) -> list[dict[str, Any]] | None:
        """Return an entry for each copy, so that any number of processes can rewind to it."""
        self._send("snapshot", [()] * len(self._workers))
        shards = [self._shard.snapshot(), *self._receive()]
        return None if None in shards else [copy for shard in shards for copy in shard or ()]

    def rewind(self, snapshot: Sequence[Mapping[str, Any]]) -> bool:
        if len(snapshot) != self.copies:  # one of the two runs had to fall back to one copy
            return False
        self._unused_seed = None
        local, *remote = (snapshot[rows] for rows in self._rows)
        self._send("rewind", [(copies,) for copies in remote])
        restored = [self._shard.rewind(local), *(self._pending.pop(0).receive() for _ in remote)]
        if all(restored) and self._router:
            self._router.restore(snapshot)
        return all(restored)

    def public_attributes(self) -> dict[str, Any]:
        """For the `WorkerEnv` that stands in for it."""
        return {key: own for key, own in vars(self).items() if key[0] != "_"} | {"kind": self.kind}

    def close(self) -> None:
        self._watchdog.close()
        self._close_workers()
        self._renderer.close()
        self._shard.close()

    def _call_wrappers(self, method: str, *arguments: Any) -> list[Any]:
        if self._pending:  # an error interrupted the last call, and a worker may still be stuck
            return self._shard.call_wrappers(method, *arguments)
        self._send("call_wrappers", [(method, *arguments)] * len(self._workers))
        shards = [self._shard.call_wrappers(method, *arguments), *self._receive()]
        return [result for shard in shards for result in shard]

    def _start(self, seeds: list[int], processes: int, first: Built | None = None) -> bool:
        """Build every shard. Return False if workers cannot, as when a script registered the id."""
        groups = [group.tolist() for group in np.array_split(range(len(seeds)), processes)]
        self._rows = [slice(group[0], group[-1] + 1) for group in groups]
        local, *remote = ({slot: seeds[slot] for slot in group} for group in groups)
        with contextlib.ExitStack() as undo:
            undo.callback(self._close_workers)
            for shard in remote:
                build = PortableCall(Shard, self._factory, shard)
                self._workers.append(Worker(build, environ=ONE_THREAD))
            self._shard = Shard(self._factory, local, first)
            undo.callback(self._shard.close)
            try:
                for worker in self._workers:
                    worker.receive()
            except UserError as error:
                if self._factory.needs_processes:
                    raise
                warn(f"Stepping all copies in one process, because a worker could not: {error}")
                return False
            undo.pop_all()
        return True

    def _send(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> None:
        while self._pending:  # an error interrupted the last call, so these replies are stale
            with contextlib.suppress(UserError):
                self._pending.pop().receive()
        for worker, worker_arguments in zip(self._workers, arguments, strict=True):
            worker.send(method, *worker_arguments)
            self._pending.append(worker)

    def _receive(self) -> list[Any]:
        with self._watchdog:
            return [self._pending.pop(0).receive() for _ in self._workers]

    def _gather(self, steps: Mapping[str, Step]) -> Mapping[str, Step]:
        if self._workers:
            shards = [steps, *self._receive()]
            parts = {key: [shard[key] for shard in shards if key in shard] for key in self.specs}
            steps = {name: _merge(part) for name, part in parts.items() if part}
        if self._router:
            self._router.track(steps)
        return steps

    def _close_workers(self) -> None:
        for worker in self._workers:
            worker.disconnect()
        while self._workers:
            self._workers.pop().close()


def _with_seed(seed: int, *arguments: Any) -> VectorEnv:
    """What a constructor draws is part of the task, so only the episodes get the new seed."""
    with contextlib.ExitStack() as undo:
        env = undo.enter_context(VectorEnv(*arguments))
        env.reseed(seed)
        undo.pop_all()
    return env


def _merge(steps: Sequence[Step]) -> Step:
    """Merge the steps of several shards, with all the episode endings first."""
    counts = [len(step.terminated) for step in steps]

    def join(columns: list[Array]) -> Array:
        if not any(counts[1:]):  # they are in order already
            return np.concatenate(columns)
        endings = [column[:count] for column, count in zip(columns, counts, strict=True)]
        waiting = [column[count:] for column, count in zip(columns, counts, strict=True)]
        return np.concatenate(endings + waiting)

    def optional(columns: list[Array | None], fill: float) -> Array | None:
        """Join a column that some shards lack, with `fill` in their rows."""
        if not (given := [column for column in columns if column is not None]):
            return None
        like = given[0]
        blanks = [np.full((len(step.slots), *like.shape[1:]), fill, like.dtype) for step in steps]
        pairs = zip(columns, blanks, strict=True)
        return join([blank if column is None else column for column, blank in pairs])

    return Step(
        join([step.slots for step in steps]),
        {key: join([step.observations[key] for step in steps]) for key in steps[0].observations},
        join([step.rewards for step in steps]),
        np.concatenate([step.terminated for step in steps]),
        optional([step.masks for step in steps], True),
        groups=optional([step.groups for step in steps], 0),
        costs=optional([step.costs for step in steps], 0),
        successes=optional([step.successes for step in steps], False),
        hindsight=[each for step in steps for each in step.hindsight or ()] or None,
    )


def _fastest_processes(factory: EnvFactory, copies: int) -> int:
    """Time a few steps of a throwaway copy, and return the number that makes a tick shortest."""
    if (limit := min(system.cores(), copies)) == 1:
        return 1
    times: list[float] = []
    shard = Shard(factory, {1: 0})
    # A tick enters its isolation once, so that is no part of the time that each copy takes.
    with contextlib.closing(shard), shard.isolated(shard.copies[0].state):
        shard.reset()
        while len(times) < 20 and sum(times[1:]) < 0.05:  # the first may have to warm up
            actions = np.array([shard.copies[0].noop_actions()], np.float32)
            start = time.perf_counter()
            shard.step(actions)
            times.append(time.perf_counter() - start)
    step, counts = statistics.median_low(times), range(1, limit + 1)
    return min(counts, key=lambda count: math.ceil(copies / count) * step + count * WORKER_OVERHEAD)
