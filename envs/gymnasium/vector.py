"""Copies of a Gymnasium or PettingZoo environment, shared between this process and workers."""

import contextlib
import logging
import math
import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..batch import Array, Env, Step
from ..errors import UserError
from ..preprocessing import TaskOptions
from ..runtime import system
from ..runtime.watchdog import DEFAULT_TIMEOUT, Watchdog
from ..runtime.worker import Worker
from ..seeds import copy_seeds
from . import infos
from .factory import EnvFactory
from .multi_agent.batching import ActionRouter, MultiAgent
from .render import Renderer
from .shard import Shard

CALL_COST = 500e-6  # seconds that each worker adds to a tick, in pickling, waking and merging

# Each worker has one core, so its libraries' thread pools would only take the others'.
_ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}


class VectorEnv(Env):
    """The results do not depend on `processes`, which by default is chosen for speed."""

    kind = "gymnasium"

    def __init__(
        self,
        name: str,
        copies: int = 16,
        seed: int = 0,
        max_steps: int | None = None,
        processes: int | None = None,
        timeout: float | None = None,
        tweaks: TaskOptions | None = None,
    ) -> None:
        self.name = name
        self._recipe = recipe = EnvFactory(name, max_steps, timeout, tweaks or TaskOptions())
        self._workers: list[Worker] = []
        self._busy: list[Worker] = []
        seeds = copy_seeds(seed, copies)
        processes = min(processes or _fastest_processes(recipe, copies), copies)
        if not self._start(seeds, processes):
            self._start(seeds, 1)
        # A worker reports its own hang, with the line. This is for one that is too stuck to.
        self._watchdog = Watchdog(f"A worker for {name}", 2 * (timeout or DEFAULT_TIMEOUT))
        self._painter = Renderer(name, self._share.copies[0].env)
        players = self._share.players
        self._usher = ActionRouter(players, copies) if isinstance(players, MultiAgent) else None
        self.specs = players.specs
        self.fps = self._painter.fps / recipe.tweaks.action_repeat

    @property
    def processes(self) -> int:
        return 1 + len(self._workers)

    def reset(self) -> Mapping[str, Step]:
        self._ask("reset", [()] * len(self._workers))
        return self._gather(self._share.reset())

    def step(self, actions: Mapping[str, Array]) -> Mapping[str, Step]:
        table = self._usher.rows(actions) if self._usher else actions["agent"]
        own, *others = (table[rows] for rows in self._rows)
        self._ask("step", [(rows,) for rows in others])
        return self._gather(self._share.step(own))

    def render(self) -> Array:
        with self._share.watchdog:
            return self._painter.paint()

    def statistics(self) -> Mapping[str, float]:
        """The mean of each number in the steps' `info`."""
        if self._busy:  # an error cut the last call short, and a worker may still be stuck in it
            return {}
        self._ask("take_infos", [()] * len(self._workers))
        shares = [self._share.take_infos(), *self._answers()]
        return infos.means(copy for share in shares for copy in share)

    def twin_recipe(self, seed: int) -> Callable[[], Env]:
        recipe = self._recipe
        tweaks = replace(recipe.tweaks, idle_steps=None)  # a film shows whole episodes
        return partial(VectorEnv, self.name, 1, seed, recipe.max_steps, 1, recipe.timeout, tweaks)

    def snapshot(self) -> list[dict[str, Any]] | None:
        """An entry for each copy, so that any number of processes can rewind to it."""
        self._ask("snapshot", [()] * len(self._workers))
        shares = [self._share.snapshot(), *self._answers()]
        return None if None in shares else [copy for share in shares for copy in share or ()]

    def rewind(self, snapshot: Sequence[Mapping[str, Any]]) -> bool:
        own, *others = (snapshot[rows] for rows in self._rows)
        self._ask("rewind", [(copies,) for copies in others])
        repeated = all([self._share.rewind(own), *(self._busy.pop(0).receive() for _ in others)])
        if repeated and self._usher:
            self._usher.recall(snapshot)
        return repeated

    def close(self) -> None:
        self._watchdog.close()
        self._close_workers()
        self._painter.close()
        self._share.close()

    def _start(self, seeds: list[int], processes: int) -> bool:
        """Build every share. False if workers cannot, as when a script registered the id."""
        groups = [group.tolist() for group in np.array_split(range(len(seeds)), processes)]
        self._rows = [slice(group[0], group[-1] + 1) for group in groups]
        own, *others = ({slot: seeds[slot] for slot in group} for group in groups)
        with contextlib.ExitStack() as undo:
            undo.callback(self._close_workers)
            for share in others:
                self._workers.append(Worker(Shard, self._recipe, share, environ=_ONE_THREAD))
            self._share = Shard(self._recipe, own)
            undo.callback(self._share.close)
            try:
                for worker in self._workers:
                    worker.receive()
            except UserError as error:
                logging.getLogger("troupe").warning(
                    "Stepping all copies in one process, because a worker could not: %s", error
                )
                return False
            undo.pop_all()
        return True

    def _ask(self, method: str, arguments: Sequence[tuple[Any, ...]]) -> None:
        while self._busy:  # an error cut the last call short, and its answers are stale
            with contextlib.suppress(UserError):
                self._busy.pop().receive()
        for worker, each in zip(self._workers, arguments, strict=True):
            worker.send(method, *each)
            self._busy.append(worker)

    def _answers(self) -> list[Any]:
        with self._watchdog:
            return [self._busy.pop(0).receive() for _ in self._workers]

    def _gather(self, steps: Mapping[str, Step]) -> Mapping[str, Step]:
        if self._workers:
            shares = [steps, *self._answers()]
            parts = {name: [it[name] for it in shares if name in it] for name in self.specs}
            steps = {name: _merge(own) for name, own in parts.items() if own}
        if self._usher:
            self._usher.note(steps)
        return steps

    def _close_workers(self) -> None:
        for worker in self._workers:
            worker.disconnect()
        while self._workers:
            self._workers.pop().close()


def _merge(steps: Sequence[Step]) -> Step:
    """One step from those of several shares, with all the endings first."""
    counts = [len(step.terminated) for step in steps]

    def join(columns: list[Array]) -> Array:
        endings = [column[:count] for column, count in zip(columns, counts, strict=True)]
        waiting = [column[count:] for column, count in zip(columns, counts, strict=True)]
        return np.concatenate(endings + waiting)

    def optional(columns: list[Array | None], blank: float) -> Array | None:
        """A share that has no such column gets one of `blank`."""
        if (like := next((it for it in columns if it is not None), None)) is None:
            return None
        shapes = [(len(step.slots), *like.shape[1:]) for step in steps]
        pairs = zip(columns, shapes, strict=True)
        return join(
            [np.full(shape, blank, like.dtype) if it is None else it for it, shape in pairs]
        )

    return Step(
        join([step.slots for step in steps]),
        {key: join([step.observations[key] for step in steps]) for key in steps[0].observations},
        join([step.rewards for step in steps]),
        np.concatenate([step.terminated for step in steps]),
        optional([step.masks for step in steps], True),
        groups=optional([step.groups for step in steps], 0),
        costs=optional([step.costs for step in steps], 0),
    )


def _fastest_processes(recipe: EnvFactory, copies: int) -> int:
    most = min(system.cores(), copies)
    if most == 1:
        return 1
    step = _seconds_per_step(recipe)
    return min(range(1, most + 1), key=lambda n: math.ceil(copies / n) * step + n * CALL_COST)


def _seconds_per_step(recipe: EnvFactory) -> float:
    """The median of a few steps of a throwaway copy."""
    times: list[float] = []
    with contextlib.closing(Shard(recipe, {1: 0})) as share:
        share.reset()
        while len(times) < 20 and sum(times[1:]) < 0.05:  # the first may have to warm up
            idle = np.array([share.copies[0].idle_row()], np.float32)
            start = time.perf_counter()
            share.step(idle)
            times.append(time.perf_counter() - start)
    return statistics.median_low(times)
