"""What a run leaves in its folder, and when."""

import contextlib
import logging
import time
from collections.abc import Iterator
from pathlib import Path

from .checkpoint import Checkpoint
from .curves import Curves
from .folder import RunFolder, write_whole
from .signals import uninterrupted
from .training import Row, Training
from .video import Film, film

_FILMING_SEED = 2**30  # far from any seed that people train on


class Archive:
    def __init__(self, folder: RunFolder, training: Training) -> None:
        self.video: Path | None = None  # the latest
        self._folder, self._training = folder, training
        run = training.config.run
        self._saves = _Timer(run.save_frequency, seconds=180)
        self._videos = _Timer(run.video_frequency, seconds=600)
        self._can_film = run.video_seconds > 0
        self._live: Film | None = None
        self._best: Checkpoint | None = None  # not yet written
        with uninterrupted():
            write_whole(folder.config, training.config.as_yaml().encode())
            self.save()
        updates = {behavior: it.updates for behavior, it in training.learners.items()}
        self._curves = Curves(folder.path, updates, self._frames())

    def tick(self, rows: list[Row]) -> None:
        if self._live:
            self._film_live(self._live)
        if not rows:
            return
        with uninterrupted():
            for row in rows:
                self._curves.add(row, self._frames())
            self._note_best()
            updates = int(self._training.total("updates"))
            if self._saves.due(updates):
                self.save(self._folder.checkpoint(self._frames()))
        if self._videos.due(updates) and not self._live and not self._training.finished():
            self.film(while_training=True)

    def save(self, *also: Path) -> None:
        checkpoint = self._training.checkpoint()
        if self._best:
            self._best.write(self._folder.checkpoint("best"))
            self._best = None
        checkpoint.write(self._folder.checkpoint(), *also)

    def film(self, while_training: bool = False) -> None:
        if not self._can_film:
            return
        env, seconds = self._training.env, self._training.config.run.video_seconds
        path = self._folder.video(self._frames())
        with self._forgiving():
            twin = env.twin(_FILMING_SEED)
            if twin is None and while_training:  # the only scene there is: watch, do not reset
                self._live = Film(env, path, seconds)
                return
            with twin or contextlib.nullcontext(env) as stage:
                film(self._training.policies(), stage, path, seconds)
            self.video = path

    def close(self) -> None:
        self._curves.close()
        if self._live:
            self._live.discard()
        with uninterrupted():
            if self._training.sound:
                self.save(self._folder.checkpoint(self._frames()))
            elif self._best:
                self._best.write(self._folder.checkpoint("best"))

    def _frames(self) -> int:
        return int(self._training.total("frames"))

    def _note_best(self) -> None:
        """Until the score has settled the latest counts as best, so that early luck cannot win."""
        training, score = self._training, self._training.score()
        if score is None or training.best_score is None or score > training.best_score:
            training.best_score = score if training.settled() else None
            self._best = training.checkpoint()

    def _film_live(self, reel: Film) -> None:
        with self._forgiving():
            if not reel.tick():
                reel.finish()
                self.video, self._live = reel.path, None

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        """No failure to film is worth a run."""
        try:
            yield
        except Exception as error:
            logging.getLogger("troupe").warning("No video. %s", " ".join(str(error).split()))
            if self._live:
                self._live.discard()
            self._can_film, self._live = False, None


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
