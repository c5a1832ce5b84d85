"""A run's logs: its metrics, as tables and as charts, and the logs of Unity players."""

import contextlib
from collections.abc import Mapping, Sequence

from ..checkpoint.run_folder import RunFolder
from ..files import unshare
from ..reports import COUNTERS, Row, about
from ..reports.metrics_log import MetricsLog
from ..reports.mp4 import Video
from ..reports.tensorboard import TensorBoardLogger
from ..reports.wandb import WandbLogger
from ..training.scores.summary import EVALUATION, Scores
from .base import BuiltinCallback, FolderCallback, TrainingRun

# How many of an environment's own statistics are logged, over a whole run.
MAX_STATISTICS, MAX_UNITY_STATISTICS = 100, 1000
_EVALUATED = ["return_mean", "return_std", "length_mean", "incomplete", "success_rate"]
_EVALUATED += ["group_return_mean"]
_TENSORBOARD, _WANDB = "the log of TensorBoard", "the log of Weights & Biases"


class MetricsLogger(BuiltinCallback):
    """Rows reach the disk before the checkpoint that counts them, and a resume drops later ones.

    So wherever a run is killed, no row is missing and none is repeated.
    """

    def __init__(self, folder: RunFolder, command: Sequence[str]) -> None:
        self._folder, self._command = folder, command
        self._charts: dict[str, TensorBoardLogger | WandbLogger] = {}
        self._video_step: int | None = None

    def on_start(self, run: TrainingRun) -> None:
        trainer, path = run.trainer, self._folder.path
        config, step = trainer.config, trainer.step()
        # The charts close with the run's resources, since the final video comes after `on_exit`.
        with contextlib.ExitStack() as opened:
            # These two may refuse the run, so they come before anything else is written.
            self._log = MetricsLog(path, trainer.updates_by_behavior())
            opened.callback(self._log.close)
            if config.run.wandb:
                self._charts[_WANDB] = WandbLogger(path, config.as_data())
                run.resources.callback(self._close_wandb, run)
            about.add_start(path, self._command, config.run.info, step, *trainer.hardware[:2])
            self._tensorboard = TensorBoardLogger(self._folder.logs, step)
            self._charts[_TENSORBOARD] = self._tensorboard
            run.resources.callback(self._tensorboard.close)
            self._opened = opened.pop_all()

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if not rows:
            return
        statistics = run.trainer.statistics = self._limit(run, run.trainer.statistics)
        for row in rows:
            self._log.add(run.with_statistics(row))
            names = [name for name in row if name not in COUNTERS and row[name] is not None]
            self._chart(run, {f"{row['behavior']}/{name}": row[name] for name in names})
        lessons = run.trainer.curriculum.lessons()
        self._chart(run, {**statistics, **{f"lesson/{key}": lessons[key] for key in lessons}})
        run.trainer.can_save = True  # so that an error in a later callback still gets a checkpoint

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        if changes := evaluation_columns(scores):
            self._log.amend(changes)
        for behavior, row in changes.items():
            self._chart(run, {f"{behavior}/{name}": value for name, value in row.items()})

    def add_video(self, run: TrainingRun, video: Video) -> None:
        if video.step != self._video_step:  # the final video may repeat one that was due
            self._video_step = video.step
            for name, chart in self._charts.items():
                with run.failures.deferred(name):
                    chart.add_video(video)

    def before_checkpoint(self, run: TrainingRun) -> None:
        if run.is_unity:  # other environments keep unreported statistics in their snapshots
            self._chart(run, self._limit(run, run.env.statistics()))
        self._log.sync(run.updates)
        with run.failures.deferred(_TENSORBOARD):
            self._tensorboard.sync()

    def on_exit(self, run: TrainingRun) -> None:
        with self._opened:
            self._log.finish(run.failures)

    def _close_wandb(self, run: TrainingRun) -> None:
        with run.failures.deferred(_WANDB):
            self._charts[_WANDB].close()

    def _limit(self, run: TrainingRun, statistics: Mapping[str, float]) -> dict[str, float]:
        limit = MAX_UNITY_STATISTICS if run.is_unity else MAX_STATISTICS
        return self._log.limit_statistics(statistics, limit)

    def _chart(self, run: TrainingRun, scalars: Mapping[str, float]) -> None:
        if scalars:
            for name, chart in self._charts.items():
                with run.failures.deferred(name):
                    chart.add(scalars, run.trainer.step())


class RowRecorder(BuiltinCallback):
    """Keeps the rows of a run that has no folder."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._latest: dict[str, Row] = {}  # by behavior

    def on_update(self, run: TrainingRun, metrics: Row) -> None:
        self.rows.append(metrics)
        self._latest[metrics["behavior"]] = metrics

    def on_evaluation(self, run: TrainingRun, scores: Scores) -> None:
        for behavior, columns in evaluation_columns(scores).items():
            self._latest.get(behavior, {}).update(columns)


def evaluation_columns(scores: Scores) -> dict[str, Row]:
    """What each behavior's latest row gains. It has the training score already."""
    return {
        behavior: {
            f"eval_{name}": value
            for name in _EVALUATED
            if (value := getattr(own, name)) is not None
        }
        for behavior, own in scores.behaviors.items()
        if scores.source == EVALUATION
    }


class PlayerLogger(FolderCallback):
    """Copies what Unity players have logged into the run's folder."""

    def on_start(self, run: TrainingRun) -> None:
        for log in self._folder.player_logs():
            unshare(log)
        if run.is_unity:
            self.on_exit(run)

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if rows:
            self.on_exit(run)

    def on_exit(self, run: TrainingRun) -> None:
        run.save_logs(run.env)
