"""A stage whose copies are spread over Ray workers. Each advance is a whole rollout."""

import contextlib
import logging
import math
import statistics
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from time import perf_counter as clock
from typing import Any

import numpy as np
import ray

from ..callbacks import video
from ..config.run_settings import Run
from ..contract import Env, Parameter, Spec, UserError
from ..files import AppendOnlyFile
from ..policies.policy import on_cpu
from ..signals import StopRequest
from ..training.learners import Learners
from .remote import MOST_LOSSES, Lost, Remote
from .trajectory import perform
from .worker import RolloutRequest, RolloutResult, RolloutWorker, pack

SECONDS_TO_NOTICE = 60.0
_notice = logging.getLogger("troupe").warning


class RayCollector:
    """Every burst brings back its worker's state, so a lost one can be rewound elsewhere."""

    def __init__(
        self,
        make: Callable[..., Env],
        options: Mapping[str, Any],
        run: Run,
        environ: Mapping[str, str],
        saved: Mapping[str, Any],
    ) -> None:
        """`options` are for `make`. The number of workers is that of a `saved` state, if any."""
        cpus = ray.cluster_resources().get("CPU", 0)
        wanted = run.workers or len(saved.get("workers", ())) or max(int(cpus), 1)
        count = min(wanted, run.copies)
        self.spent = {"physics": 0.0, "acting": 0.0}
        self._make, self._options, self._environ, self._run = make, options, environ, run
        self._copies = [len(it) for it in np.array_split(range(run.copies), count)]
        self._states: list[Any] = [None] * count
        self._bursts = self._hired = 0
        # More workers than the cluster has CPUs share them.
        share = min(math.floor(100 * cpus / count) / 100, 1.0)
        self._workers = [self._hire(index, share) for index in range(count)]
        try:
            self._gather("describe", [video.SEED] * count, ready=False)
            self.env = _RemoteEnvs(*self._workers[0].receive())
        except BaseException:
            self.close()
            raise
        _notice("%d copies run on %d Ray worker%s.", run.copies, count, "s" * (count > 1))

    def advance(self, learners: Learners, stop: StopRequest) -> Collection[str]:
        began, orders = clock(), self._orders(learners)
        with stop:
            bursts: list[RolloutResult] = self._gather("play", orders)
        played = clock()
        self._states = [None] * len(bursts)  # until the learners have caught up with them
        for index, burst in enumerate(bursts):
            self.env.hear(index, burst)
            for learner in learners.values() if burst.fresh else ():
                learner.abandon(slice(index, None, len(bursts)))
        heard = dict.fromkeys(behavior for burst in bursts for behavior in burst.scripts)
        for behavior in heard:
            learner = learners.meet(behavior)
            for chosen, step in perform([burst.scripts.get(behavior) for burst in bursts]):
                if chosen:
                    learner.record(chosen["slots"], chosen["choices"])
                if step:
                    learner.observe(step)
        self._states, self._bursts = [burst.state for burst in bursts], self._bursts + 1
        self.spent["physics"] += played - began
        self.spent["acting"] += clock() - played
        return heard

    def stop(self) -> StopRequest:
        """The last bursts' states are at hand, so there is nothing to wait for."""
        return StopRequest()

    def state(self) -> dict[str, Any]:
        return {"workers": self._states, "requests": self._bursts}

    def rewind(self, state: Mapping[str, Any] | None) -> str | None:
        if not state or "workers" not in state:
            return "the run has moved to Ray"
        self._bursts = state["requests"]
        if len(state["workers"]) != len(self._workers):
            return "workers has changed"
        if problem := next(filter(None, self._gather("rewind", state["workers"])), None):
            self._gather("rewind", self._states)
            return str(problem)
        self._states = state["workers"]
        return None

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def _orders(self, learners: Learners) -> list[RolloutRequest]:
        policies = pack({name: on_cpu(it.policy) for name, it in learners.items()})
        wanted = {name: it.buffer.frames_needed() for name, it in learners.items()}
        recurrent_state = {
            name: it.in_flight.recurrent_state.table for name, it in learners.items()
        }
        restart, self.env.restart = self.env.restart, False
        return [
            RolloutRequest(
                policies,
                {
                    name: table[index :: len(self._copies)]
                    for name, table in recurrent_state.items()
                },
                {name: math.ceil(it * copies / self._run.copies) for name, it in wanted.items()},
                (self._run.seed, self._bursts, index),
                self.env.parameters,
                restart,
            )
            for index, copies in enumerate(self._copies)
        ]

    def _hire(self, index: int, cpus: float) -> Remote:
        self._hired += 1
        seed = int(
            np.random.SeedSequence([self._options["seed"], self._hired]).generate_state(1)[0]
        )
        options = {**self._options, "copies": self._copies[index], "seed": seed // 4}
        return Remote(partial(RolloutWorker, partial(self._make, **options)), self._environ, cpus)

    def _gather(self, method: str, arguments: list[Any], ready: bool = True) -> list[Any]:
        """Every worker's answer to a call with its own argument."""
        for worker, argument in zip(self._workers, arguments, strict=True):
            if not ready:
                with contextlib.suppress(Lost):  # the call will find that out too
                    _await_start(worker)
            worker.send(method, argument)
        return [self._answer(index, method, it) for index, it in enumerate(arguments)]

    def _answer(self, index: int, method: str, argument: object) -> Any:
        for losses in range(MOST_LOSSES):
            try:
                if losses:
                    # The episodes themselves may be what kills it, so they get one more try.
                    worker = self._replace(index, self._states[index] if losses == 1 else None)
                    worker.send(method, argument)
                return self._workers[index].receive()
            except Lost as loss:
                cause = str(loss)
        raise UserError(
            f"Ray worker {index} was lost {MOST_LOSSES} times in a row. Check the environment and "
            f"the nodes' memory. Ray says: {cause}"
        )

    def _replace(self, index: int, state: Any) -> Remote:
        _notice("Ray worker %d was lost. Another takes its place.", index)
        self._workers[index].close(gently=False)
        # It reserves no CPU, as its own may have gone with its node.
        worker = self._workers[index] = self._hire(index, cpus=0)
        _await_start(worker)
        worker.send("rewind", state)
        if worker.receive() and self._bursts:
            _notice("Its episodes start afresh.")
        return worker


def _await_start(worker: Remote) -> None:
    if not worker.has_answered(SECONDS_TO_NOTICE):
        _notice("Still waiting for a Ray worker. `ray status` shows whether a CPU is free.")
    worker.receive()


class _RemoteEnvs:
    """The workers' environments, as one."""

    def __init__(
        self,
        name: str,
        kind: str,
        specs: Mapping[str, Spec],
        fps: float,
        recipe: Callable[[], Env] | None,
    ) -> None:
        self.name, self.kind, self.specs, self.fps = name, kind, specs, fps
        self.parameters: dict[str, Parameter] = {}
        self.restart = False
        self._recipe = recipe
        self._statistics: dict[str, list[float]] = {}
        self._logs: dict[str, bytes] = {}

    def hear(self, worker: int, burst: RolloutResult) -> None:
        self.specs = {**burst.specs, **self.specs}
        for name, value in burst.statistics.items():
            self._statistics.setdefault(name, []).append(value)
        for name, content in burst.logs.items():
            own = f"worker-{worker}-{name}"
            self._logs[own] = self._logs.get(own, b"") + content

    def render(self) -> np.ndarray:
        raise UserError("A Unity scene on Ray is not filmed. Test the run with --video instead.")

    def twin_recipe(self, seed: int) -> Callable[[], Env] | None:
        assert seed == video.SEED
        return self._recipe

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool) -> None:
        self.parameters, self.restart = {**self.parameters, **parameters}, self.restart or restart

    def statistics(self) -> Mapping[str, float]:
        reported, self._statistics = self._statistics, {}
        return {name: statistics.fmean(values) for name, values in reported.items()}

    def save_logs(self, folder: Path) -> None:
        for name in [*self._logs]:
            with contextlib.closing(AppendOnlyFile(folder / name)) as log:
                log.add(self._logs[name])
            del self._logs[name]
