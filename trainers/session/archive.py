"""What a run leaves in its folder, and when."""

import contextlib
import logging
import math
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from ..errors import UserError
from .checkpoint import Checkpoint
from .curves import Curves
from .folder import RunFolder, write_whole
from .run_settings import UNITY
from .signals import uninterrupted
from .training import Row, Training
from .video import encode, film

_FILMING_SEED = 2**30  # far from any seed that people train on


class Archive:
    def __init__(self, folder: RunFolder, training: Training) -> None:
        self.video: Path | None = None  # the latest
        self._folder, self._training, self._env = folder, training, training.env
        run = training.config.run
        self._saves = _Timer(run.save_frequency, seconds=180)
        self._videos = _Timer(run.video_frequency, seconds=600)
        self._in_unity = self._env.kind in UNITY
        self._can_film = run.video_seconds > 0
        # Unity has no second scene to film in, so its videos show the last moments of training.
        self._pictures: deque[np.ndarray] = deque(
            maxlen=math.ceil(run.video_seconds * self._env.fps)
        )
        self._best: Checkpoint | None = None  # not yet written
        with contextlib.suppress(UserError):  # it may be newer than the checkpoint that we resume
            scores = [
                training.best_score,
                Checkpoint.read(folder.checkpoint("best")).run["best_score"],
            ]
            training.best_score = max((it for it in scores if it is not None), default=None)
        with uninterrupted():
            write_whole(folder.config, training.config.as_yaml().encode())
            training.checkpoint().write(folder.checkpoint())
        updates = {behavior: it.updates for behavior, it in training.learners.items()}
        self._curves = Curves(folder.path, updates, self._frames())

    def tick(self, rows: list[Row]) -> None:
        if self._in_unity and self._can_film:
            with self._forgiving():
                self._pictures.append(self._env.render())
        if not rows:
            return
        with uninterrupted():
            for row in rows:
                self._curves.add(row, self._frames())
            self._hear_the_game()
            self._note_best()
            updates = int(self._training.total("updates"))
            if self._saves.due(updates):
                self._save()
        if self._videos.due(updates) and not self._training.finished():
            self.film(while_training=True)

    def film(self, while_training: bool = False) -> None:
        if not self._can_film:
            return
        path, seconds = self._folder.video(self._frames()), self._training.config.run.video_seconds
        with self._forgiving():
            if self._in_unity:
                encode(self._pictures, path, self._env.fps)
            elif (twin := self._env.twin(_FILMING_SEED)) or not while_training:
                with twin or contextlib.nullcontext(self._env) as stage:
                    film(self._training.policies(), stage, path, seconds)
            self.video = path if path.exists() else self.video

    def close(self) -> None:
        with uninterrupted(), contextlib.closing(self._curves):
            if self._training.sound:
                self._save()
            elif self._best:
                self._best.write(self._folder.checkpoint("best"))
            self._hear_the_game()

    def _save(self) -> None:
        checkpoint, folder = self._training.checkpoint(), self._folder
        if self._best:
            self._best.write(folder.checkpoint("best"))
            self._best = None
        checkpoint.write(folder.checkpoint(), folder.checkpoint(self._frames()))
        if self._in_unity:
            from ..networks.export import to_onnx  # onnx is slow to import

            for behavior, policy in self._training.policies().items():
                write_whole(folder.brain(behavior), to_onnx(policy))

    def _hear_the_game(self) -> None:
        lessons = {f"lesson/{name}": it for name, it in self._training.curriculum.lessons().items()}
        self._curves.add_points({**self._env.statistics(), **lessons}, self._frames())
        self._env.save_logs(self._folder.path)

    def _frames(self) -> int:
        return int(self._training.total("frames"))

    def _note_best(self) -> None:
        """Until the score has settled the latest counts as best, so that early luck cannot win."""
        training, score = self._training, self._training.score()
        best = training.best_score
        if best is None or (score is not None and training.settled() and score > best):
            training.best_score = score if training.settled() else None
            self._best = training.checkpoint()

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        """No failure to film is worth a run."""
        try:
            yield
        except Exception as error:
            logging.getLogger("troupe").warning("No video. %s", " ".join(str(error).split()))
            self._can_film = False


class _Timer:
    """Due every so many updates if that is given, and otherwise every so many seconds."""

    def __init__(self, updates: int | None, seconds: float) -> None:
        self._updates, self._seconds, self._last = updates, seconds, time.monotonic()

    def due(self, updates: int) -> bool:
        if self._updates:
            return updates % self._updates == 0
        if time.monotonic() - self._last < self._seconds:
            return False
        self._last = time.monotonic()
        return True
