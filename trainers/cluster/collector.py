"""A collector whose environments run on Ray workers. Each `advance` is a whole rollout."""

import contextlib
import math
import statistics
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import ray

from ..config.run_settings import UNITY, RunSettings
from ..contract import Env, Parameter, Spec, Statistic, UserError, WrapperState, warn
from ..files import AppendOnlyFile, DeferredErrors
from ..policies.policy import on_cpu
from ..signals import StopRequest
from ..training.collector import Collector, EnvInfo
from ..training.learners import Learners
from .remote import MAX_LOSSES, SECONDS_TO_CLOSE, Remote, WorkerLost
from .trajectory import merge_ticks
from .worker import RolloutRequest, RolloutResult, RolloutWorker, serialize

SECONDS_TO_WARN = 60.0
_UNSTABLE = "info/unstable"  # a count of a MujocoTask's, where other statistics are means


class RayCollector(Collector):
    """Each result has its worker's state, so a stop need not wait and a lost worker is replaced."""

    env: "_RemoteEnvs"
    is_remote = True

    def __init__(
        self, options: Mapping[str, Any], run: RunSettings, environ: Mapping[str, str], saved: Any
    ) -> None:
        """`options` are for `envs.make`. A `saved` state gives the default number of workers."""
        cpus = ray.cluster_resources().get("CPU", 0)
        wanted = run.workers or len(saved.get("workers", ())) or max(int(cpus), 1)
        count = min(wanted, run.copies)
        self._options, self._environ, self._run = options, environ, run
        self._copies = [len(part) for part in np.array_split(range(run.copies), count)]
        self._states: list[Any] = [None] * count
        self._request_count = self._started = 0
        # If there are more workers than CPUs, they share them.
        cpus_each = min(math.floor(100 * cpus / count) / 100, 1.0)
        self._workers = [self._start_worker(index, cpus_each) for index in range(count)]
        try:
            for worker in self._workers:
                with contextlib.suppress(WorkerLost):  # the next call replaces it
                    _await_start(worker)
            self.env = _RemoteEnvs(self._call_first, *self._call_all("describe", [None] * count)[0])
        except BaseException:
            self.close()
            raise
        warn("%d copies run on %d Ray worker%s.", run.copies, count, "s" if count > 1 else "")

    def advance(self, learners: Learners, stop: StopRequest) -> Collection[str]:
        requests = self._requests(learners)
        with stop:
            results: list[RolloutResult] = self._call_all("play", requests)
        self._states = [None] * len(results)  # until the learners have seen these results
        for index, result in enumerate(results):
            self.env.add_result(index, result)
            if result.was_reset:
                for learner in learners.values():
                    learner.abandon(slice(index, None, len(results)))
        reported = dict.fromkeys(behavior for result in results for behavior in result.trajectories)
        for behavior in reported:
            learner = learners.for_behavior(behavior)
            trajectories = [result.trajectories.get(behavior) for result in results]
            for choices, step in merge_ticks(trajectories):
                if choices:
                    learner.record(choices["slots"], choices["choices"])
                if step:
                    learner.observe(step)
        self._states = [result.state for result in results]
        self.env.wrappers = WrapperState.pooled([*filter(None, (r.wrappers for r in results))])
        self._request_count += 1
        return reported

    def state(self) -> dict[str, Any]:
        return {"workers": self._states, "requests": self._request_count}

    def rewind(self, state: Mapping[str, Any] | None) -> str | None:
        if not state or "workers" not in state:
            return "the run has moved to Ray"
        self._request_count = state["requests"]
        if len(state["workers"]) != len(self._workers):
            return "workers has changed"
        if problem := next(filter(None, self._call_all("rewind", state["workers"])), None):
            self._call_all("rewind", self._states)
            return str(problem)
        self._states = state["workers"]
        return None

    def close(self) -> None:
        try:
            if (env := vars(self).get("env")) and env.kind in UNITY and env.log_folder:
                self._save_last_logs(env.log_folder)
        finally:
            for worker in self._workers:
                worker.close()

    def _save_last_logs(self, folder: Path) -> None:
        """A worker that is still busy with a rollout is not waited for."""
        idle = {index: one for index, one in enumerate(self._workers) if one.has_answered()}
        for index, worker in idle.items():
            with contextlib.suppress(WorkerLost, UserError):
                worker.send("last_logs")
                if worker.has_answered(SECONDS_TO_CLOSE):
                    self.env.add_logs(index, worker.receive())
        if folder.is_dir():
            with DeferredErrors().deferred("a player's log"):
                self.env.save_logs(folder)

    def _requests(self, learners: Learners) -> list[RolloutRequest]:
        policies = serialize({name: on_cpu(own.acting_policy) for name, own in learners.items()})
        needed = {name: learner.buffer.frames_needed() for name, learner in learners.items()}
        states = {name: learners[name].in_flight.recurrent_state.table for name in learners}
        restart, self.env.restart = self.env.restart, False
        return [
            RolloutRequest(
                policies,
                {name: table[index :: len(self._copies)] for name, table in states.items()},
                {name: math.ceil(needed[name] * copies / self._run.copies) for name in needed},
                (self._run.seed, self._request_count, index),
                self.env.parameters,
                restart,
                self.env.wrappers,
                (index, len(self._copies)),
            )
            for index, copies in enumerate(self._copies)
        ]

    def _start_worker(self, index: int, cpus: float) -> Remote:
        self._started += 1
        [seed] = np.random.SeedSequence([self._options["seed"], self._started]).generate_state(1)
        options = {**self._options, "copies": self._copies[index], "seed": int(seed) // 4}
        return Remote(partial(RolloutWorker, options), self._environ, cpus)

    def _call_all(self, method: str, arguments: list[Any]) -> list[Any]:
        """Call a method on every worker, each with its own argument, and return the results."""
        for worker, argument in zip(self._workers, arguments, strict=True):
            worker.send(method, argument)
        return [self._receive(index, method, arguments[index]) for index in range(len(arguments))]

    def _call_first(self, method: str, argument: object) -> Any:
        self._workers[0].send(method, argument)
        return self._receive(0, method, argument)

    def _receive(self, index: int, method: str, argument: object) -> Any:
        for losses in range(MAX_LOSSES):
            try:
                if losses:
                    # The open episodes may be the cause of the loss, so they get only one retry.
                    worker = self._replace(index, self._states[index] if losses == 1 else None)
                    worker.send(method, argument)
                return self._workers[index].receive()
            except WorkerLost as loss:
                cause = str(loss)
        raise UserError(
            f"Ray worker {index} was lost {MAX_LOSSES} times in a row. Check the environment and "
            f"the nodes' memory. Ray says: {cause}"
        )

    def _replace(self, index: int, state: Any) -> Remote:
        warn("Ray worker %d was lost. Another takes its place.", index)
        self._workers[index].close(gracefully=False)
        # It reserves no CPU, since the old one may have been lost with its node.
        worker = self._workers[index] = self._start_worker(index, cpus=0)
        _await_start(worker)
        worker.send("rewind", state)
        if worker.receive() and self._request_count:
            warn("Its episodes start afresh.")
        return worker


def _await_start(worker: Remote) -> None:
    if not worker.has_answered(SECONDS_TO_WARN):
        warn("Still waiting for a Ray worker. `ray status` shows whether a CPU is free.")
    worker.receive()


class _RemoteEnvs(EnvInfo):
    """The workers' environments, presented as one."""

    def __init__(
        self,
        call_worker: Callable[[str, object], Any],
        kind: str,
        specs: Mapping[str, Spec],
        fps: float,
        is_builtin: bool,
        wrappers: WrapperState | None,
    ) -> None:
        self.wrappers = wrappers
        self._call_worker = call_worker
        self.kind, self.specs, self.fps, self.is_builtin = kind, specs, fps, is_builtin
        self.parameters: dict[str, Parameter] = {}
        self.restart = False
        self._statistics: dict[str, list[float]] = {}
        self._recorded: dict[str, Statistic] = {}
        self._logs: dict[str, bytes] = {}
        self.log_folder: Path | None = None

    def add_result(self, worker: int, result: RolloutResult) -> None:
        self.specs = {**result.specs, **self.specs}
        for name, value in result.statistics.items():
            self._statistics.setdefault(name, []).append(value)
        for name, statistic in result.recorded.items():
            self._recorded.setdefault(name, Statistic()).merge(statistic)
        self.add_logs(worker, result.logs)

    def add_logs(self, worker: int, logs: Mapping[str, bytes]) -> None:
        for name, content in logs.items():
            own = f"worker-{worker}-{name}"
            self._logs[own] = self._logs.get(own, b"") + content

    def render(self) -> np.ndarray:
        raise UserError("A Unity scene on Ray gets no video. Test the run with --video instead.")

    def eval_env_factory(self, seed: int, copies: int | None = None) -> Callable[[], Env] | None:
        factory: Callable[[], Env] | None = self._call_worker("eval_env_factory", (seed, copies))
        return factory

    def set_parameters(self, parameters: Mapping[str, Parameter], restart: bool) -> None:
        self.parameters, self.restart = {**self.parameters, **parameters}, self.restart or restart

    def statistics(self) -> Mapping[str, float]:
        reported, self._statistics = self._statistics, {}
        means = {name: statistics.fmean(values) for name, values in reported.items()}
        if self.kind != "gymnasium" and _UNSTABLE in reported:
            means[_UNSTABLE] = sum(reported[_UNSTABLE])
        return means

    def recorded_statistics(self) -> Mapping[str, Statistic]:
        recorded, self._recorded = self._recorded, {}
        return recorded

    def wrapper_state(self) -> WrapperState | None:
        return self.wrappers

    def load_wrappers(self, state: WrapperState) -> None:
        self.wrappers = state

    def save_logs(self, folder: Path) -> None:
        self.log_folder = folder
        for name in [*self._logs]:
            with contextlib.closing(AppendOnlyFile(folder / name)) as log:
                log.add(self._logs[name])
            del self._logs[name]
