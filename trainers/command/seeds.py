"""Several seeds side by side. Each is an ordinary run, in a folder of the group's."""

import contextlib
import dataclasses
import json
import logging
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import loky

from ..api import fit
from ..checkpoint import recovery
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..contract import BackgroundCall, interruptible
from ..experience.memory_limit import SEEDS_AT_ONCE
from ..signals import StopRequest
from .plan import Plan
from .train import Make, Say, collector_for, say_how_to_go_on, started, summary

RUNS_A_CORE = 4  # beyond which seeds wait their turn, to spare memory
Summary = dict[str, Any]
_notice = logging.getLogger("troupe").warning


class Job(Protocol):
    def lines(self) -> list[str]: ...
    def done(self) -> bool: ...
    def result(self) -> Any: ...
    def stop(self) -> None: ...


Start = Callable[[Callable[[Path], object], RunFolder], Job]


def train(plan: Plan, make: Make, say: Say) -> None:
    run = plan.config.run
    with interruptible(), _venue(plan) as (start, at_once), _group(plan) as group:
        what = f"{run.models} seeds of {run.algorithm} on {run.env}"
        _notice("Training %s, in %s", what, group.path)
        borrowed = recovery.read(_borrowed(group)) if _borrowed(group).exists() else None
        plan = dataclasses.replace(plan, start=borrowed, folder=None)
        seeds = {group.seed(seed): seed for seed in range(run.seed, run.seed + run.models)}
        outcomes = _see_through(
            [*seeds], lambda it: start(partial(_train_one, plan, make, seeds[it]), it), at_once
        )
        results = {it: outcome for it in seeds if isinstance(outcome := outcomes.get(it), dict)}
        if results:
            _report(results, say, plan.flags.json)
        for folder, outcome in outcomes.items():
            if isinstance(outcome, Exception):
                outcome.args = (f"{folder.path.name}: {outcome}",)
                raise outcome
        if len(results) < len(seeds):
            raise KeyboardInterrupt


@contextlib.contextmanager
def _venue(plan: Plan) -> Iterator[tuple[Start, int]]:
    """How a seed is started, and how many may run at once."""
    run, cores = plan.config.run, loky.cpu_count()
    if not plan.flags.ray:
        share = {"LOKY_MAX_CPU_COUNT": str(max(cores // run.models, 1))}
        share[SEEDS_AT_ONCE] = str(min(run.models, RUNS_A_CORE * cores))
        yield (
            lambda job, folder: BackgroundCall(partial(job, folder.path), share),
            RUNS_A_CORE * cores,
        )
        return
    from ..cluster.connection import connected

    with connected(plan.flags.ray) as environ:
        from ..cluster.job import RayJob

        yield partial(RayJob, environ=environ, gpu=run.device.startswith("cuda")), run.models


@contextlib.contextmanager
def _group(plan: Plan) -> Iterator[RunFolder]:
    def fill(folder: RunFolder) -> None:
        folder.mark_as_group()
        folder.write_config(plan.config.as_yaml())
        if plan.start and not plan.folder:  # for a seed that only begins after a resume
            dataclasses.replace(plan.start, in_flight=None).write(_borrowed(folder))

    store, name = Store(Path(plan.flags.store_dir)), plan.flags.name
    group = plan.folder or store.create(name, fill, plan.config.run)
    is_ours = False
    try:
        with contextlib.nullcontext() if plan.folder else group.locked():
            is_ours = True
            if plan.folder:
                fill(group)
            yield group
    except BaseException as error:
        if plan.folder or group.seeds() or not isinstance(error, Exception):
            say_how_to_go_on(group)
        elif is_ours:
            group.discard()
        raise


def _borrowed(group: RunFolder) -> Path:
    return group.path / "start.pt"


def _train_one(plan: Plan, make: Make, seed: int, path: Path) -> Summary:
    """In a process of its own, here or on a Ray node."""
    folder, resume = RunFolder(path), path.exists()
    place = {"store_dir": str(path.parent), "name": path.name, "resume": resume, "ray": None}
    run = dataclasses.replace(plan.config.run, seed=seed, models=1)
    with folder.locked() if resume else contextlib.nullcontext():
        plan = Plan(
            dataclasses.replace(plan.flags, **place),  # type: ignore[arg-type]
            dataclasses.replace(plan.config, run=run),
            recovery.read(folder.checkpoint(), resume=True) if resume else plan.start,
            folder if resume else None,
            plan.demos,
        )
        with (
            collector_for(plan, make) as collector,
            started(plan, collector) as (trainer, folder),
        ):
            return summary(fit(trainer, folder, command=plan.flags.command))


def _see_through(
    seeds: list[RunFolder], start: Callable[[RunFolder], Job], at_once: int
) -> dict[RunFolder, Summary | BaseException]:
    """How each seed ended, in that order. A signal stops them all, and a failure only the one."""
    running: dict[RunFolder, Job] = {}
    outcomes: dict[RunFolder, Summary | BaseException] = {}
    stop = StopRequest()
    with stop.listening():
        while running or (seeds and not stop.requested):
            while seeds and len(running) < at_once and not stop.requested:
                folder = seeds.pop(0)
                running[folder] = start(folder)
            time.sleep(0.05)
            for folder, job in [*running.items()]:
                if stop.requested:
                    job.stop()
                if (outcome := _hear(folder, job)) is None:
                    continue
                outcomes[folder] = outcome
                del running[folder]
                if isinstance(outcome, Exception) and running:
                    # What fails at the very start fails for all, and one message will do.
                    cause = outcome if folder.path.exists() else ""
                    _notice(f"{folder.path.name} has failed. {cause}".strip())
    return outcomes


def _hear(folder: RunFolder, job: Job) -> Summary | BaseException | None:
    """Pass on what it has printed. Returns how it ended, if it has."""
    done = job.done()
    for line in job.lines():
        with contextlib.suppress(OSError):  # the terminal may have gone
            print(f"{folder.path.name}: {line}", file=sys.stderr, flush=True)
    try:
        return dict(job.result()) if done else None
    except (Exception, KeyboardInterrupt) as error:
        return error


def _report(results: dict[RunFolder, Summary], say: Say, as_json: bool) -> None:
    def known(figure: str) -> list[float]:
        return [it[figure] for it in results.values() if it[figure] is not None]

    for folder, it in results.items():
        score = "-" if it["return_mean"] is None else f"{it['return_mean']:.2f}"
        say(f"{folder.path.name}: return {score}, {it['frames']:,} frames, {folder.checkpoint()}")
    returns, lengths = known("return_mean"), known("length_mean")
    mean = statistics.fmean(returns) if returns else None
    spread = statistics.stdev(returns) if returns[1:] else None
    if spread is not None:
        span = f"from {min(returns):.2f} to {max(returns):.2f}"
        say(f"{len(returns)} seeds: return {mean:.2f} +- {spread:.2f}, {span}")
    if as_json:
        totals = {
            "frames": sum(known("frames")),
            "seconds": max(known("seconds")),
            "episodes": sum(known("episodes")),
            "return_mean": mean,
            "return_std": spread,
            "length_mean": statistics.fmean(lengths) if lengths else None,
            "seeds": {folder.path.name: it for folder, it in results.items()},
        }
        say(json.dumps(totals))
