"""What a run leaves in its folder, and when."""

import contextlib
import time
from collections.abc import Sequence

from ..files import write_whole
from ..reports import Row, about
from ..reports.board import Board
from ..reports.table import Table
from ..reports.tracker import Tracker
from ..reports.workbook import write_workbook
from .filming import Filming
from .folder import RunFolder
from .run_settings import UNITY
from .saves import Saves
from .training import Training


class Archive:
    """Rows reach the disk before the checkpoint that counts them, and a resume drops later ones.

    So wherever a run is killed, no row is missing and none is repeated.
    """

    def __init__(self, folder: RunFolder, training: Training, command: Sequence[str]) -> None:
        self._folder, self._training, self._world = folder, training, training.stage.world
        run, moment = training.config.run, training.moment()
        updates = {behavior: it.updates for behavior, it in training.learners.items()}
        self._save_timer = _Timer(run.save_frequency, sum(updates.values()), seconds=180)
        self._video_timer = _Timer(run.video_frequency, sum(updates.values()), seconds=600)
        self._in_unity = self._world.kind in UNITY
        self.filming = Filming(folder, training)
        self._saves = Saves(folder, training)
        with contextlib.ExitStack() as stack:
            self._charts: list[Board | Tracker] = []
            if run.wandb:
                self._charts.append(Tracker(folder.path, training.config.as_data()))
                stack.callback(self._charts[0].close)
            folder.sweep()
            self._saves.begin()
            about.add_start(folder.path, command, run.info, moment, *training.hardware[:2])
            self._table = stack.enter_context(contextlib.closing(Table(folder.table, updates)))
            self._board = stack.enter_context(contextlib.closing(Board(folder.logs, moment)))
            self._charts.append(self._board)
            self._open = stack.pop_all()

    def tick(self, rows: list[Row]) -> None:
        self.filming.watch()
        if not rows:
            return
        figures = self._hear_the_game()
        for row in rows:
            self._table.add(row if self._in_unity else {**row, **figures})
            self._chart(Table.figures(row))
        lessons = self._training.curriculum.lessons()
        self._chart({**figures, **{f"lesson/{name}": it for name, it in lessons.items()}})
        self._saves.note_best()
        updates = int(self._training.total("updates"))
        if not self._training.finished():  # or `close` would do the same again
            if self._save_timer.due(updates):
                self._save()
            if self._video_timer.due(updates):
                self.filming.order()
        self.filming.tend()

    def close(self) -> None:
        with self._open:
            if self._training.sound:
                if self._in_unity:  # elsewhere, what is not yet reported carries over
                    self._chart(self._hear_the_game())
                self._save()
            else:
                self._world.save_logs(self._folder.path)
                self._saves.save_best()
        write_workbook(self._folder.table)

    def _save(self) -> None:
        self._table.sync()
        self._board.sync()
        self._saves.save()
        if self._in_unity:
            from ..networks.export import to_onnx  # onnx is slow to import

            for behavior, policy in self._training.policies().items():
                write_whole(self._folder.brain(behavior), to_onnx(policy))

    def _hear_the_game(self) -> dict[str, float]:
        self._world.save_logs(self._folder.path)
        return dict(self._world.statistics())

    def _chart(self, points: dict[str, float]) -> None:
        for chart in self._charts if points else ():
            chart.add(points, self._training.moment())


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
