"""Running a trainer with its callbacks, for the command and the library alike."""

import contextlib
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from . import plugins
from .callbacks.base import BuiltinCallback, TrainingRun
from .callbacks.checkpoint import CheckpointWriter, OnnxExporter, write_initial
from .callbacks.evaluation import Evaluator
from .callbacks.logging import MetricsLogger, PlayerLogger, RowRecorder
from .callbacks.progress import ProgressDisplay
from .callbacks.summaries import SummaryWriter
from .callbacks.video import VideoRecorder
from .checkpoint.policies import require_rebuildable
from .checkpoint.run_folder import RunFolder
from .checkpoint.store import Store
from .contract import UserError
from .policies.policy import Policy
from .reports import Row, metrics_log
from .signals import StopRequest, stoppable
from .training.scores.summary import Scores
from .training.trainer import Trainer


def _score(name: str) -> Any:
    return property(lambda result: getattr(result.scores, name) if result.scores else None)


@dataclass(frozen=True)
class Result:
    """How training ended. Attributes such as `return_mean` are those of its `scores`."""

    policies: Mapping[str, Policy] = field(repr=False)  # by behavior
    frames: int
    episodes: int  # of training
    seconds: float
    scores: Scores | None  # of the final evaluation, or the training scores that stand in for it
    training_scores: Scores | None
    history: list[Row] = field(repr=False)  # the rows of progress.csv
    checkpoint: Path | None
    video: Path | None
    interrupted: bool = False  # whether a signal or an error ended the run

    return_mean = _score("return_mean")
    return_std = _score("return_std")
    length_mean = _score("length_mean")
    success_rate = _score("success_rate")
    group_return_mean = _score("group_return_mean")
    elo = _score("elo")
    incomplete = _score("incomplete")
    source = _score("source")
    info = _score("info")
    behaviors = _score("behaviors")

    @property
    def train_return_mean(self) -> float | None:
        return self.training_scores.return_mean if self.training_scores else None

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
    history: bool = True,
    keep: Callable[[Result], None] | None = None,
) -> Result:
    """Train to the end. However that comes, what was learned is saved in `folder`.

    Without `history`, the result's is left empty, which saves reading a long one.
    `keep` gets the result even if a signal or an error ends the run.
    """
    recorder = RowRecorder()
    builtins: list[BuiltinCallback] = [] if folder else [recorder]
    if folder:  # the logs come first, so that a checkpoint never counts a row that they lack
        builtins += [MetricsLogger(folder, command or sys.argv), PlayerLogger(folder)]
        builtins += [SummaryWriter(folder)]
        builtins += [CheckpointWriter(folder), OnnxExporter(folder), VideoRecorder(folder)]
    if progress:
        builtins.append(ProgressDisplay())
    # Evaluation comes last, so that it follows its row in every other callback.
    run = TrainingRun(
        trainer, folder.path if folder else None, [*builtins, *callbacks, Evaluator()]
    )

    def finish() -> Result:
        with StopRequest().listening():  # so that another Ctrl-C waits until the result is kept
            rows = metrics_log.read_values(folder.path) if folder else recorder.rows
            result = _result(run, folder, [*rows] if history else [])
            if keep:
                keep(result)
        return result

    try:
        if trainer.evaluation.is_pending or not trainer.finished():
            with stoppable(), trainer.hardware.in_use():
                run.train()
    except BaseException:
        if keep:
            with contextlib.suppress(Exception):  # the first error is the one to report
                finish()
        raise
    return finish()


def _result(run: TrainingRun, folder: RunFolder | None, rows: list[Row]) -> Result:
    trainer, columns = run.trainer, dict.fromkeys(name for row in rows for name in row)
    training, latest = trainer.training_scores(), trainer.evaluation
    is_current = latest.scores is not None and latest.step == trainer.step()
    return Result(
        policies=run.final_policies(),
        frames=run.frames,
        episodes=run.episodes,
        seconds=trainer.total("seconds"),
        scores=Scores.from_data(latest.scores) if latest.scores and is_current else training,
        training_scores=training,
        history=[columns | row for row in rows],
        checkpoint=folder.checkpoint() if folder else None,
        video=run.video,
    )


def only_policy(policies: Mapping[str, Policy], fix: str) -> Policy:
    if len(policies) != 1:
        raise UserError(f"There are policies for {', '.join(policies)}. {fix}")
    return next(iter(policies.values()))
