"""Training several seeds in parallel. Each is an ordinary run, in a subfolder of the group."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import loky

from ..callbacks.custom import find_callback, load_callback
from ..checkpoint import recovery
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..contract import BackgroundCall, interruptible, warn
from ..experience.memory_limit import SEEDS_AT_ONCE
from ..fit import fit
from ..signals import StopRequest
from . import report
from .plan import Plan
from .report import Output, Summary, summary
from .train import explain_resuming, opened_run

MAX_RUNS_PER_CORE = 4  # further seeds wait, to save memory
_START = "start.pt"  # the checkpoint that every seed starts from, with --load
Outcomes = dict[RunFolder, Summary | BaseException]


class Job(Protocol):
    def lines(self) -> list[str]: ...
    def done(self) -> bool: ...
    def result(self) -> Any: ...
    def stop(self) -> None: ...


Launch = Callable[[Callable[[Path], object], RunFolder], Job]


def train(plan: Plan, output: Output) -> None:
    run = plan.config.run
    for name in run.callbacks:  # refuse a wrong name once, and not for each seed
        find_callback(name)
    with interruptible(), _launcher(plan) as (launch, max_running), _opened_group(plan) as group:
        warn(f"Training {run.models} seeds of {run.algorithm} on {run.env}, in {group.path}")
        start = group.path / _START
        plan = replace(plan, start=recovery.read(start) if start.exists() else None, folder=None)
        seeds = {
            group.seed(seed): partial(launch, partial(_train_one, plan, seed))
            for seed in range(run.seed, run.seed + run.models)
        }
        outcomes = _run_all(seeds, max_running)
        results = {key: result for key in seeds if isinstance(result := outcomes.get(key), dict)}
        if results:
            report.seeds(results, output, plan.flags.json)
        for folder, outcome in outcomes.items():
            if isinstance(outcome, Exception):
                outcome.args = (f"{folder.path.name}: {outcome}",)
                raise outcome
        if len(results) < len(seeds):
            raise KeyboardInterrupt


@contextlib.contextmanager
def _launcher(plan: Plan) -> Iterator[tuple[Launch, int]]:
    """Yield the function that starts a seed, and how many seeds may run at once."""
    run, cores = plan.config.run, loky.cpu_count()
    if not plan.flags.ray:
        count = min(run.models, MAX_RUNS_PER_CORE * cores)
        limits = {"LOKY_MAX_CPU_COUNT": str(max(cores // run.models, 1)), SEEDS_AT_ONCE: str(count)}
        yield lambda job, folder: BackgroundCall(partial(job, folder.path), limits), count
        return
    from ..cluster.connection import connected

    with connected(plan.flags.ray) as environ:
        from ..cluster.job import RayJob

        yield partial(RayJob, environ=environ, gpu=run.device.startswith("cuda")), run.models


@contextlib.contextmanager
def _opened_group(plan: Plan) -> Iterator[RunFolder]:
    def fill(folder: RunFolder) -> None:
        folder.mark_as_group()
        folder.write_config(plan.config.as_yaml())
        if plan.start and not plan.folder:  # for a seed that starts only after a resume
            replace(plan.start, in_flight=None).write(folder.path / _START)

    store, name = Store(Path(plan.flags.store_dir)), plan.flags.name
    group = plan.folder or store.create(name, fill, plan.config.run)
    is_locked = False
    try:
        with contextlib.nullcontext() if plan.folder else group.locked():
            is_locked = True
            if plan.folder:
                fill(group)
            yield group
    except BaseException as error:
        if plan.folder or group.seeds() or not isinstance(error, Exception):
            explain_resuming(group)
        elif is_locked:
            group.discard()
        raise


def _train_one(plan: Plan, seed: int, path: Path) -> Summary:
    """This runs in a process of its own, on this machine or on a Ray node."""
    folder, resume = RunFolder(path), path.exists()
    flags = replace(plan.flags, store_dir=str(path.parent), name=path.name, resume=resume, ray=None)
    config = replace(plan.config, run=replace(plan.config.run, seed=seed, models=1))
    callbacks = [*map(load_callback, config.run.callbacks)]
    with folder.locked() if resume else contextlib.nullcontext():
        start = recovery.read(folder.checkpoint(), resume=True) if resume else plan.start
        plan = Plan(flags, config, start, folder if resume else None, plan.demos)
        with opened_run(plan) as (trainer, folder):
            return summary(fit(trainer, folder, command=flags.command, callbacks=callbacks))


def _run_all(seeds: Mapping[RunFolder, Callable[[RunFolder], Job]], max_running: int) -> Outcomes:
    """Return the outcomes as they came. A signal stops all seeds, and a failure only its own."""
    running: dict[RunFolder, Job] = {}
    outcomes: Outcomes = {}
    waiting, stop = [*seeds], StopRequest()
    with stop.listening():
        while running or (waiting and not stop.requested):
            while waiting and len(running) < max_running and not stop.requested:
                folder = waiting.pop(0)
                running[folder] = seeds[folder](folder)
            time.sleep(0.05)
            for folder, job in [*running.items()]:
                if stop.requested:
                    job.stop()
                if (outcome := _poll(folder, job)) is None:
                    continue
                outcomes[folder] = outcome
                del running[folder]
                if isinstance(outcome, Exception) and running:
                    # A failure before the folder exists is common to all, so it is told once.
                    cause = outcome if folder.path.exists() else ""
                    warn(f"{folder.path.name} has failed. {cause}".strip())
    return outcomes


def _poll(folder: RunFolder, job: Job) -> Summary | BaseException | None:
    """Print the job's new output, and return its outcome if it has ended."""
    done = job.done()
    for line in job.lines():
        with contextlib.suppress(OSError):  # the terminal may have closed
            print(f"{folder.path.name}: {line}", file=sys.stderr, flush=True)
    try:
        return dict(job.result()) if done else None
    except (Exception, KeyboardInterrupt) as error:
        return error
