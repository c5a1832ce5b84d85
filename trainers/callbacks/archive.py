"""What a run leaves in its folder, and when."""

import contextlib
import time
from collections.abc import Sequence
from pathlib import Path

from ..checkpoint.run_folder import RunFolder
from ..config.run_settings import UNITY
from ..export import target_version
from ..files import DeferredErrors, unshare, write_atomic, writing
from ..reports import COUNTERS, Row, about
from ..reports.metrics_log import MetricsLog
from ..reports.tensorboard import TensorBoardLogger
from ..reports.wandb import WandbLogger
from ..signals import StopRequest
from ..training.trainer import Trainer
from .checkpoint import CheckpointWriter
from .video import VideoRecorder

# How many of an environment's own figures are logged, over a whole run.
MOST_STATISTICS, MOST_UNITY_STATISTICS = 100, 1000
_BOARD, _TRACKER = "the log of TensorBoard", "the log of Weights & Biases"


class Archive:
    """Rows reach the disk before the checkpoint that counts them, and a resume drops later ones.

    So wherever a run is killed, no row is missing and none is repeated.
    """

    def __init__(self, folder: RunFolder, trainer: Trainer, command: Sequence[str]) -> None:
        self._folder, self._trainer, self._env = folder, trainer, trainer.collector.env
        run, step = trainer.config.run, trainer.step()
        updates = {behavior: it.updates for behavior, it in trainer.learners.items()}
        self._save_timer = _Timer(run.save_frequency, sum(updates.values()), seconds=180)
        self._video_timer = _Timer(run.video_frequency, sum(updates.values()), seconds=600)
        self._in_unity = self._env.kind in UNITY
        self._failures = DeferredErrors()
        self.filming = VideoRecorder(folder, trainer, self._failures)
        self._saves = CheckpointWriter(folder, trainer)
        with contextlib.ExitStack() as stack:
            # First, since it may refuse the run.
            self._logbook = stack.enter_context(
                contextlib.closing(MetricsLog(folder.path, updates))
            )
            self._tracker = (
                WandbLogger(folder.path, trainer.config.as_data()) if run.wandb else None
            )
            stack.callback(self._close_tracker)
            folder.remove_partial_files()
            for log in folder.player_logs():
                unshare(log)
            self._saves.begin()
            about.add_start(folder.path, command, run.info, step, *trainer.hardware[:2])
            self._board = stack.enter_context(
                contextlib.closing(TensorBoardLogger(folder.logs, step))
            )
            self._open = stack.pop_all()

    def tick(self, rows: list[Row], stop: StopRequest) -> None:
        self.filming.watch()
        if not rows:
            return
        metrics = self._hear_the_game()
        for row in rows:
            self._logbook.add(row if self._in_unity else row | metrics | row)
            self._chart(_curves(row))
        lessons = self._trainer.curriculum.lessons()
        self._chart({**metrics, **{f"lesson/{name}": it for name, it in lessons.items()}})
        self._saves.note_best()
        updates = int(self._trainer.total("updates"))
        if not self._trainer.finished():  # or `close` would do the same again
            if self._save_timer.due(updates):
                self._save()
            if self._video_timer.due(updates):
                self.filming.order(stop)
        self.filming.tend()

    def close(self) -> None:
        with self._open:
            if self._trainer.sound:
                if self._in_unity:  # elsewhere, what is not yet reported carries over
                    self._chart(self._hear_the_game())
                self._save()
            else:
                self._save_logs()
                self._save_best()
            self._logbook.finish(self._failures)

    def finish(self) -> Path | None:
        """After `close`, make the last video. Raises if anything of the run's went unwritten."""
        video = self.filming.finish()
        self._failures.check()
        return video

    def _save(self) -> None:
        self._logbook.sync(int(self._trainer.total("updates")))
        with self._failures.deferred(_BOARD):
            self._board.sync()
        self._save_best()
        self._saves.save()
        if self._in_unity:
            from ..export.unity_model import to_onnx

            for behavior, policy in self._trainer.policies().items():
                if not target_version.is_in_doubt(
                    policy.spec
                ):  # a stored one that has yet to appear
                    write_atomic(self._folder.exported_model(behavior), to_onnx(policy))

    def _save_best(self) -> None:
        with self._failures.deferred("best.pt"):
            self._saves.save_best()

    def _hear_the_game(self) -> dict[str, float]:
        self._save_logs()
        most = MOST_UNITY_STATISTICS if self._in_unity else MOST_STATISTICS
        return self._logbook.limit_statistics(self._env.statistics(), most)

    def _save_logs(self) -> None:
        with self._failures.deferred("a player's log"), writing(self._folder.path / "player-*.log"):
            self._env.save_logs(self._folder.path)

    def _chart(self, points: dict[str, float]) -> None:
        if points:
            with self._failures.deferred(_BOARD):
                self._board.add(points, self._trainer.step())
        if points and self._tracker:
            with self._failures.deferred(_TRACKER):
                self._tracker.add(points, self._trainer.step())

    def _close_tracker(self) -> None:
        if self._tracker:
            with self._failures.deferred(_TRACKER):
                self._tracker.close()


def _curves(row: Row) -> dict[str, float]:
    """The figures of a row that are worth a curve, under their behavior's name."""
    return {
        f"{row['behavior']}/{name}": value
        for name, value in row.items()
        if name not in COUNTERS and value is not None
    }


class _Timer:
    """Due every so many updates if that is given, and otherwise every so many seconds."""

    def __init__(self, every: int | None, updates: int, seconds: float) -> None:
        self._every, self._updates = every, updates
        self._seconds, self._last = seconds, time.monotonic()

    def due(self, updates: int) -> bool:
        if self._every:  # several behaviors may learn on one tick
            before, self._updates = self._updates, updates
            return updates // self._every > before // self._every
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True
