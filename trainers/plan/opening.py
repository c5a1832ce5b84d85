"""Starting a plan's environment, its trainer and its run folder."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint import recovery
from ..checkpoint.format import Checkpoint
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..config.schema import OTHERS
from ..contract import UserError, warn
from ..demonstrations.unity import UnityDemonstrations
from ..files import DeferredErrors
from ..fit import create_folder
from ..reports.metrics_log import MetricsLog
from ..signals import stoppable
from ..training.collector import Collector, EnvInfo, LocalCollector, OfflineCollector
from ..training.trainer import Trainer
from .planning import Plan


class RecordedScene(EnvInfo):
    """A Unity scene that is not running, for an offline algorithm to learn from its recordings."""

    kind, fps = "editor", 10.0

    def __init__(self, plan: Plan[Any]) -> None:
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


@contextlib.contextmanager
def opened_trainer(plan: Plan[Any]) -> Iterator[Trainer]:
    """Start the environment, and yield a trainer that writes nothing."""
    with _opened_collector(plan) as collector:
        yield Trainer(collector, plan.config, plan.start, plan.flags.resume, plan.demos)


@contextlib.contextmanager
def opened_folder(plan: Plan[Any], trainer: Trainer) -> Iterator[RunFolder]:
    """Yield the run's folder, locked. That of a run to resume is `claimed` already."""
    flags, is_locked, store = plan.flags, False, Store(Path(plan.flags.store_dir))
    with store.setting_aside(flags.name if flags.force and not plan.folder else None):
        folder = plan.folder or create_folder(store, flags.name, trainer)
        try:
            with contextlib.nullcontext() if plan.folder else folder.locked():
                is_locked = True
                if trainer.finished():
                    _warn_of_spent_budget(trainer, folder)
                    if plan.start:
                        _repair(folder, plan.start, trainer)
                yield folder
        except BaseException as error:
            if is_locked and not worth_keeping(plan, trainer, folder, error):
                folder.discard()
            raise


def worth_keeping(
    plan: Plan[Any], trainer: Trainer, folder: RunFolder, error: BaseException
) -> bool:
    """A new run that fails before its first update is deleted, unless it has a log to read."""
    has_content = plan.folder or trainer.total("updates") or any(folder.path.glob("*.log"))
    return bool(has_content) or not isinstance(error, Exception)


@contextlib.contextmanager
def _opened_collector(plan: Plan[Any]) -> Iterator[Collector]:
    offline, is_made = plan.config.is_offline, plan.flags.env_object is not None
    if offline and plan.config.player and not is_made and (scene := RecordedScene(plan)).specs:
        yield OfflineCollector(scene)
        return
    if not plan.flags.ray:
        with plan.opened_env() as env:
            yield OfflineCollector(env) if offline else LocalCollector(env)
        return
    from ..cluster.connection import connected

    with connected(plan.flags.ray) as environ, stoppable():
        from ..cluster.collector import RayCollector

        in_flight = plan.start.in_flight if plan.start and plan.folder else None
        saved = isinstance(in_flight, dict) and in_flight["collector"]
        collector = RayCollector(plan.environment(), plan.config.run, environ, saved or {})
        with contextlib.closing(collector):
            yield collector


def _warn_of_spent_budget(trainer: Trainer, folder: RunFolder) -> None:
    flag = "--train-step" if trainer.config.is_offline else "--train-frame"
    flag = "--set patience=100" if trainer.stopped_early() else flag
    warn("%s has met its budget. To continue, raise it, as with %s.", folder.path, flag)


def _repair(folder: RunFolder, start: Checkpoint, trainer: Trainer) -> None:
    """Rewrite any file that a finished run has lost, or was killed before writing."""
    failures = DeferredErrors()
    with contextlib.closing(MetricsLog(folder.path, trainer.updates_by_behavior())) as log:
        if not recovery.is_intact(folder.checkpoint()):
            start.write(folder.checkpoint())
        trainer.saved_at = trainer.step()
        log.finish(failures)
    failures.check()
