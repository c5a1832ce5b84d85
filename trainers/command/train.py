"""Training as the command line does it, with what it prints."""

import contextlib
import json
import logging
import shlex
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tqdm.contrib.logging import logging_redirect_tqdm

from ..api import Result, fit, open_run
from ..checkpoint import recovery
from ..checkpoint.format import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..contract import Env, interruptible
from ..export import target_version
from ..files import DeferredErrors, print_result
from ..reports.metrics_log import MetricsLog
from ..training.collector import Collector, LocalCollector
from ..training.offline import OfflineCollector, RecordedScene
from ..training.trainer import Trainer
from .flags import Flags
from .plan import Plan

Make = Callable[..., Env]
Say = Callable[[str], None]
_notice = logging.getLogger("troupe").warning
SUMMARY = ("frames", "seconds", "episodes", "return_mean", "return_std", "length_mean")


@contextlib.contextmanager
def quiet_stdout() -> Iterator[Say]:
    """Keep standard output for results. What an environment prints goes with the progress."""
    say = partial(print_result, file=sys.stdout)
    with contextlib.redirect_stdout(sys.stderr), logging_redirect_tqdm():
        yield say


def train(plan: Plan, make: Make, say: Say) -> None:
    with collector_for(plan, make) as collector, started(plan, collector) as (trainer, folder):
        try:
            result = fit(trainer, folder, command=plan.flags.command)
        except BaseException as error:
            if _worth_keeping(plan, trainer, folder, error) and trainer.has_begun:
                _say_saved(folder, trainer, say)
                say_how_to_go_on(folder)
            raise
    if trainer.stopped_early():
        _notice("Stopped early, since the held-out episodes became no likelier.")
    _say_saved(folder, trainer, say)
    if result.video:
        say(f"Video: {result.video}")
    if plan.flags.json:
        say(json.dumps(summary(result)))


@contextlib.contextmanager
def collector_for(plan: Plan, make: Make) -> Iterator[Collector]:
    offline = plan.config.is_offline
    if offline and plan.config.player and (scene := RecordedScene(plan.config, plan.demos)).specs:
        yield OfflineCollector(scene)
        return
    if not plan.flags.ray:
        with make(**plan.environment()) as env:
            yield OfflineCollector(env) if offline else LocalCollector(env)
        return
    from ..cluster.connection import connected

    with connected(plan.flags.ray) as environ, interruptible():
        from ..cluster.collector import RayCollector

        in_flight = plan.start.in_flight if plan.start and plan.folder else None
        saved = isinstance(in_flight, dict) and in_flight["collector"]
        tour = RayCollector(make, plan.environment(), plan.config.run, environ, saved or {})
        with contextlib.closing(tour):
            yield tour


@contextlib.contextmanager
def started(plan: Plan, collector: Collector) -> Iterator[tuple[Trainer, RunFolder]]:
    """The training, and its folder, which is locked."""
    flags = plan.flags
    trainer = Trainer(collector, plan.config, plan.start, flags.resume, plan.demos)
    folder = plan.folder or open_run(Store(Path(flags.store_dir)), flags.name, trainer)
    is_ours = False
    try:
        with contextlib.nullcontext() if plan.folder else folder.locked():
            is_ours = True
            _announce(plan, trainer, folder)
            if trainer.finished() and plan.start:
                _repair(folder, plan.start, trainer)
            yield trainer, folder
    except BaseException as error:
        if is_ours and not _worth_keeping(plan, trainer, folder, error):
            folder.discard()
        raise


def summary(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in SUMMARY}


def say_how_to_go_on(folder: RunFolder) -> None:
    store = folder.path.parent.as_posix()
    place = ["--store-dir", store] if store != Flags.store_dir else []
    _notice("Continue with --resume %s", shlex.join(["-n", folder.path.name, *place]))


def _announce(plan: Plan, trainer: Trainer, folder: RunFolder) -> None:
    if trainer.finished():
        flag = "--train-step" if plan.config.is_offline else "--train-frame"
        flag = "--set patience=100" if trainer.stopped_early() else flag
        _notice("%s has met its budget. To go on, raise it, as with %s.", folder.path, flag)
        return
    verb = "Resuming" if plan.flags.resume else "Training"
    names = dict.fromkeys(plan.config.behavior(name).algorithm for name in trainer.learners)
    _notice("%s %s on %s, in %s", verb, " and ".join(names), plan.config.run.env, folder.path)
    for behavior, learner in trainer.learners.items():
        _notice("%s: %s", behavior, learner.policy.spec)
    _notice("Learning on %s.", trainer.hardware)


def _repair(folder: RunFolder, start: Checkpoint, trainer: Trainer) -> None:
    """A run with nothing left to learn may still have lost a file, or been killed before one."""
    updates, failures = (
        {name: it.updates for name, it in trainer.learners.items()},
        DeferredErrors(),
    )
    with contextlib.closing(MetricsLog(folder.path, updates)) as logbook:
        if not recovery.is_intact(folder.checkpoint()):
            start.write(folder.checkpoint())
        trainer.saved_at = trainer.step()
        logbook.finish(failures)
    failures.check()


def _worth_keeping(plan: Plan, trainer: Trainer, folder: RunFolder, error: BaseException) -> bool:
    failed = isinstance(error, Exception)
    return bool(
        not failed or plan.folder or trainer.total("updates") or [*folder.path.glob("*.log")]
    )


def _say_saved(folder: RunFolder, trainer: Trainer, say: Say) -> None:
    say(f"Checkpoint: {folder.checkpoint()}")
    if trainer.saved_at != trainer.step():
        saved = f"{trainer.saved_at:,} of {trainer.step():,} {trainer.unit}"
        _notice("That holds %s. The rest could not be saved.", saved)
    for behavior, learner in trainer.learners.items():
        if target_version.is_in_doubt(learner.policy.spec):
            _notice(
                "%s is not exported, since no player has told its layout. Use --export.", behavior
            )
        elif (path := folder.exported_model(behavior)).exists():
            say(f"Brain: {path}")
