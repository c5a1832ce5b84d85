"""Training from the command line, and the messages that it prints."""

import contextlib
import shlex
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..callbacks.custom import load_callback
from ..checkpoint import recovery
from ..checkpoint.format import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..config.schema import OTHERS
from ..contract import UserError, interruptible, make, warn
from ..demonstrations.unity import UnityDemonstrations
from ..export import target_version
from ..files import DeferredErrors
from ..fit import create_folder, fit
from ..reports.metrics_log import MetricsLog
from ..training.collector import Collector, EnvInfo, LocalCollector, OfflineCollector
from ..training.trainer import Trainer
from . import report
from .flags import Flags
from .plan import Plan
from .report import Output


class RecordedScene(EnvInfo):
    """A Unity scene that is not running, for an offline algorithm to learn from its recordings."""

    kind, fps = "editor", 10.0

    def __init__(self, plan: Plan) -> None:
        """A lone behavior takes the name that the config gives, since a recording's may be old."""
        config, files = plan.config, plan.demos
        named = [name for name in config.behaviors if name != OTHERS]
        lone = named[0] if len(named) == len({file.behavior for file in files}) == 1 else None
        version = config.player.package_version if config.player else None
        self.specs = {
            lone or file.behavior or "agent": spec
            for file in reversed(files)
            if isinstance(file, UnityDemonstrations) and (spec := file.scene(version))
        }

    def render(self) -> np.ndarray:
        raise UserError("Unity is not running.")


def train(plan: Plan, output: Output) -> None:
    callbacks = [*map(load_callback, plan.config.run.callbacks)]
    with opened_run(plan) as (trainer, folder):
        try:
            result = fit(trainer, folder, command=plan.flags.command, callbacks=callbacks)
        except BaseException as error:
            if _worth_keeping(plan, trainer, folder, error) and trainer.has_started:
                _report_files(folder, trainer, output)
                explain_resuming(folder)
            raise
    if trainer.stopped_early():
        warn("Stopped early, since the held-out episodes stopped improving in likelihood.")
    _report_files(folder, trainer, output)
    if result.video:
        output(f"Video: {result.video}")
    report.training(result, output, plan.flags.json)


@contextlib.contextmanager
def _open_collector(plan: Plan) -> Iterator[Collector]:
    offline = plan.config.is_offline
    if offline and plan.config.player and (scene := RecordedScene(plan)).specs:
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
        collector = RayCollector(plan.environment(), plan.config.run, environ, saved or {})
        with contextlib.closing(collector):
            yield collector


@contextlib.contextmanager
def opened_run(plan: Plan) -> Iterator[tuple[Trainer, RunFolder]]:
    """Start the environment, and yield the trainer and its locked folder."""
    flags, is_locked = plan.flags, False
    with _open_collector(plan) as collector:
        trainer = Trainer(collector, plan.config, plan.start, flags.resume, plan.demos)
        folder = plan.folder or create_folder(Store(Path(flags.store_dir)), flags.name, trainer)
        try:
            with contextlib.nullcontext() if plan.folder else folder.locked():
                is_locked = True
                _announce(plan, trainer, folder)
                if trainer.finished() and plan.start:
                    _repair(folder, plan.start, trainer)
                yield trainer, folder
        except BaseException as error:
            if is_locked and not _worth_keeping(plan, trainer, folder, error):
                folder.discard()
            raise


def explain_resuming(folder: RunFolder) -> None:
    store = folder.path.parent.as_posix()
    store_flag = ["--store-dir", store] if store != Flags.store_dir else []
    warn("Continue with --resume %s", shlex.join(["-n", folder.path.name, *store_flag]))


def _announce(plan: Plan, trainer: Trainer, folder: RunFolder) -> None:
    if trainer.finished():
        flag = "--train-step" if plan.config.is_offline else "--train-frame"
        flag = "--set patience=100" if trainer.stopped_early() else flag
        warn("%s has met its budget. To continue, raise it, as with %s.", folder.path, flag)
        return
    verb = "Resuming" if plan.flags.resume else "Training"
    names = dict.fromkeys(plan.config.behavior(name).algorithm for name in trainer.learners)
    warn("%s %s on %s, in %s", verb, " and ".join(names), plan.config.run.env, folder.path)
    for behavior, learner in trainer.learners.items():
        warn("%s: %s", behavior, learner.policy.spec)
    warn("Learning on %s.", trainer.hardware)


def _repair(folder: RunFolder, start: Checkpoint, trainer: Trainer) -> None:
    """Rewrite any file that a finished run has lost, or was killed before writing."""
    failures = DeferredErrors()
    with contextlib.closing(MetricsLog(folder.path, trainer.updates_by_behavior())) as log:
        if not recovery.is_intact(folder.checkpoint()):
            start.write(folder.checkpoint())
        trainer.saved_at = trainer.step()
        log.finish(failures)
    failures.check()


def _worth_keeping(plan: Plan, trainer: Trainer, folder: RunFolder, error: BaseException) -> bool:
    """A new run that fails before its first update is deleted, unless it has a log to read."""
    has_content = plan.folder or trainer.total("updates") or any(folder.path.glob("*.log"))
    return bool(has_content) or not isinstance(error, Exception)


def _report_files(folder: RunFolder, trainer: Trainer, output: Output) -> None:
    output(f"Checkpoint: {folder.checkpoint()}")
    if trainer.saved_at != trainer.step():
        saved = f"{trainer.saved_at:,} of {trainer.step():,} {trainer.unit}"
        warn("That holds %s. The rest could not be saved.", saved)
    for behavior, learner in trainer.learners.items():
        if target_version.needs_player(learner.policy.spec):
            warn("%s is not exported, since its sensor layout is unknown. Use --export.", behavior)
        elif (path := folder.exported_model(behavior)).exists():
            output(f"Brain: {path}")
