"""A run's videos. Another process makes them, so training neither waits nor is changed by them."""

import contextlib
import copy
import logging
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..checkpoint.run_folder import RunFolder
from ..config.run_settings import UNITY
from ..contract import BackgroundCall, Env
from ..files import DeferredErrors, WriteError
from ..policies.policy import Policy
from ..reports.mp4 import encode
from ..signals import StopRequest
from ..training.collector import LocalCollector
from ..training.evaluation import record_video
from ..training.hardware import Hardware
from ..training.trainer import Trainer

SEED = 2**30  # far from any that people train on
MOST_WAITING = 16
Take = Callable[[], None]  # makes one video


class _NoTwin(Exception):
    """The other process cannot build the environment, as when a script registered its id."""


class VideoRecorder:
    def __init__(self, folder: RunFolder, trainer: Trainer, failures: DeferredErrors) -> None:
        self._failures = failures
        self._folder, self._trainer, self._env = folder, trainer, trainer.collector.env
        self._seconds = trainer.config.run.video_seconds
        self._in_unity = self._env.kind in UNITY
        self._possible = self._seconds > 0
        # An Env need not inherit from the protocol, so an older one may lack the method.
        self._recipe = hasattr(self._env, "twin_recipe") and self._env.twin_recipe(SEED)
        # Unity has no second scene to film in, so its videos show the last moments of training.
        self._pictures: deque[np.ndarray] = deque(maxlen=math.ceil(self._seconds * self._env.fps))
        self._waiting: deque[Take] = deque()
        self._child: BackgroundCall | None = None
        self._handed_over: list[Take] = []
        self._apart = True
        self._said: set[str] = set()

    def watch(self) -> None:
        """Call this on every tick."""
        if self._in_unity and self._possible:
            with self._forgiving():
                self._pictures.append(self._env.render())

    def order(self, stop: StopRequest) -> None:
        """Have the policies filmed as they are now. If videos fall far behind, wait for them."""
        if self._possible and (take := self._take(final=False)):
            self._waiting.append(take)
        while self._child and len(self._waiting) >= MOST_WAITING and not stop.requested:
            self._child.done(wait=0.1)
            self.tend()

    def tend(self) -> None:
        """Hear how the last videos went, and start on the next."""
        if self._child and self._child.done():
            self._collect(self._child)
        if self._possible and self._waiting and not self._child:
            takes = [self._waiting.popleft() for _ in range(len(self._waiting))]
            with self._forgiving():
                if self._apart and (self._in_unity or self._recipe):
                    self._child, self._handed_over = (
                        BackgroundCall(partial(_make_apart, takes)),
                        takes,
                    )
                else:
                    _make(takes)

    def finish(self) -> Path | None:
        """Make the last video, and wait for any that are owed."""
        if self._possible and (last := self._take(final=True)):
            self._waiting.append(last)
        # Starting a process takes seconds. It is worth that only if a task's own drawing may crash.
        self._apart &= self._env.kind == "gymnasium"
        self.tend()
        while self._child:
            self._child.done(wait=0.1)
            self.tend()
        return self._path() if self._path().exists() else None

    def close(self) -> None:
        if self._child:
            self._child.stop()

    def _path(self) -> Path:
        return self._folder.video(self._trainer.step())

    def _take(self, final: bool) -> Take | None:
        path, collector = self._path().absolute(), self._trainer.collector
        if self._in_unity:
            return partial(encode, [*self._pictures], path, self._env.fps)
        policies = copy.deepcopy(self._trainer.policies())
        if self._recipe:
            return partial(_film, policies, self._recipe, path, self._seconds)
        if isinstance(collector, LocalCollector):  # a user's own Env
            return partial(_film_in_twin, policies, collector.env, path, self._seconds, final)
        return None

    def _collect(self, child: BackgroundCall) -> None:
        self._child = None
        for line in child.lines():
            self._say(line)
        with self._forgiving():
            try:
                child.result()
            except _NoTwin:
                self._apart = False
                self._waiting.extendleft(reversed(self._handed_over))
            except KeyboardInterrupt:  # it heard the signal that is stopping this process too
                pass

    def _say(self, notice: str) -> None:
        if notice and notice not in self._said:
            self._said.add(notice)
            logging.getLogger("troupe").warning("%s", notice)

    @contextlib.contextmanager
    def _forgiving(self) -> Iterator[None]:
        """No failure to film is worth a run. An environment that cannot draw has not failed."""
        try:
            with self._failures.deferred("a video"):
                yield
        except Exception as error:
            if self._possible:
                self._say(f"No video. {' '.join(str(error).split())}")
            self._possible = False


def _make(takes: Sequence[Take]) -> None:
    failure = None
    for take in takes:
        try:
            take()
        except WriteError as error:  # there may be room for the next
            failure = error
    if failure:
        raise failure


def _make_apart(takes: Sequence[Take]) -> None:
    with Hardware("cpu", 1).in_use():
        _make(takes)


def _film(
    policies: Mapping[str, Policy], recipe: Callable[[], Env], path: Path, seconds: float
) -> None:
    try:
        twin = recipe()
    except Exception as error:
        raise _NoTwin(str(error)) from None
    with twin:
        record_video(policies, twin, path, seconds)


def _film_in_twin(
    policies: Mapping[str, Policy], env: Env, path: Path, seconds: float, final: bool
) -> None:
    """Where there is no twin, the environment itself is free once training is over."""
    if (twin := env.twin(SEED)) or final:
        with twin or contextlib.nullcontext(env) as collector:
            record_video(policies, collector, path, seconds)
