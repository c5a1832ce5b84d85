"""Running a trainer with its callbacks, for the command and the library alike."""

import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import plugins
from .callbacks.base import BuiltinCallback, TrainingRun
from .callbacks.checkpoint import CheckpointWriter, OnnxExporter, write_initial
from .callbacks.logging import MetricsLogger, PlayerLogger
from .callbacks.progress import ProgressDisplay
from .callbacks.video import VideoRecorder
from .checkpoint.policies import require_rebuildable
from .checkpoint.run_folder import RunFolder
from .checkpoint.store import Store
from .contract import UserError, interruptible
from .policies.policy import Policy
from .training.episodes import mean_or_none
from .training.trainer import Trainer


@dataclass(frozen=True)
class Result:
    """How training ended. Returns and lengths are over each behavior's last 100 episodes."""

    policies: Mapping[str, Policy]  # by behavior
    frames: int
    episodes: int
    seconds: float
    return_mean: float | None
    return_std: float | None
    length_mean: float | None
    checkpoint: Path | None
    video: Path | None

    @property
    def policy(self) -> Policy:
        return only_policy(self.policies, "Choose one from `policies`.")


def create_folder(store: Store, name: str | None, trainer: Trainer) -> RunFolder:
    """Create a new run's folder, which can be resumed from the moment that it exists."""
    for behavior, learner in trainer.learners.items():
        config = trainer.config.behavior(behavior)
        if plugins.names_code(config.algorithm):  # refuse a policy that could not be loaded back
            require_rebuildable(learner.policy, config.as_data())
    return store.create(name, partial(write_initial, trainer), trainer.config.run)


def fit(
    trainer: Trainer,
    folder: RunFolder | None,
    progress: bool = True,
    command: Sequence[str] = (),
    callbacks: Sequence[BuiltinCallback] = (),
) -> Result:
    """Train to the end. However that comes, what was learned is saved in `folder`."""
    builtins: list[BuiltinCallback] = []
    if folder:  # the logs come first, so that a checkpoint never counts a row that they lack
        builtins += [MetricsLogger(folder, command or sys.argv), PlayerLogger(folder)]
        builtins += [CheckpointWriter(folder), OnnxExporter(folder), VideoRecorder(folder)]
    if progress:
        builtins.append(ProgressDisplay())
    run = TrainingRun(trainer, folder.path if folder else None, [*builtins, *callbacks])
    if not trainer.finished():
        with interruptible(), trainer.hardware.in_use():
            run.train()

    returns = [total for learner in trainer.learners.values() for total in learner.returns]
    lengths = [length for learner in trainer.learners.values() for length in learner.lengths]
    return Result(
        policies=run.policies,
        frames=run.frames,
        episodes=run.episodes,
        seconds=trainer.total("seconds"),
        return_mean=mean_or_none(returns),
        return_std=statistics.pstdev(returns) if returns else None,
        length_mean=mean_or_none(lengths),
        checkpoint=folder.checkpoint() if folder else None,
        video=run.video,
    )


def only_policy(policies: Mapping[str, Policy], fix: str) -> Policy:
    if len(policies) != 1:
        raise UserError(f"There are policies for {', '.join(policies)}. {fix}")
    return next(iter(policies.values()))
