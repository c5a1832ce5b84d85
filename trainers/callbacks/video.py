"""A run's videos. Another process records them, so they neither delay training nor change it."""

import contextlib
import copy
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ..contract import BackgroundCall, Env, warn
from ..files import WriteError
from ..policies.policy import Policy
from ..reports import Row
from ..reports.mp4 import encode
from ..training.hardware import Hardware
from ..training.playing import record_video
from .base import FolderCallback, TrainingRun
from .timer import Timer

SEED = 2**30  # far from any seed that people train with
MAX_QUEUED = 16  # videos; beyond this, training waits for them
_Job = Callable[[], None]  # records one video


class _NoEvalEnv(Exception):
    """The other process cannot build the environment, as when a script registered its id."""


class VideoRecorder(FolderCallback):
    def on_start(self, run: TrainingRun) -> None:
        self._queued: list[_Job] = []
        self._running: list[_Job] = []
        self._child: BackgroundCall | None = None
        self._warnings: set[str] = set()
        self._run, settings = run, run.trainer.config.run
        self._timer = Timer(run, settings.video_frequency, seconds=600)
        self._seconds, self._enabled = settings.video_seconds, settings.video_seconds > 0
        self._make_env = run.env.eval_env_factory(SEED)
        self._in_background = run.is_unity or bool(self._make_env)
        # Unity has no second scene to record in, so its videos show the latest ticks of training.
        self._images: deque[np.ndarray] = deque(maxlen=math.ceil(self._seconds * run.env.fps))
        run.resources.callback(lambda: self._child.stop() if self._child else None)

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if run.is_unity and self._enabled:
            with self._tolerating_errors():
                self._images.append(run.env.render())
        if not rows:
            return
        if self._timer.is_due():
            self._enqueue(is_final=False)
        self._poll()
        while self._child and len(self._queued) >= MAX_QUEUED and not run.stop_request.requested:
            self._poll(wait=0.1)

    def on_end(self, run: TrainingRun) -> None:
        """Record the final video, and wait for all that are queued."""
        self._enqueue(is_final=True)
        # Starting a process takes seconds, which is only worth it if a task's renderer may crash.
        self._in_background &= run.env.kind == "gymnasium"
        self._poll()
        while self._child:
            self._poll(wait=0.1)
        if (path := self._folder.video(run.trainer.step())).exists():
            run.video = path

    def _enqueue(self, is_final: bool) -> None:
        """Queue a video of the policies as they are now."""
        if not self._enabled:
            return
        run, path = self._run, self._folder.video(self._run.trainer.step()).absolute()
        if run.is_unity:
            self._queued.append(partial(encode, [*self._images], path, run.env.fps))
            return
        arguments = copy.deepcopy(run.policies), path, self._seconds
        if self._make_env:
            self._queued.append(partial(_record_in_eval_env, self._make_env, *arguments))
        elif (env := run.trainer.collector.local_env) is not None:  # a user's own Env
            self._queued.append(partial(_record_locally, env, is_final, *arguments))

    def _poll(self, wait: float = 0.0) -> None:
        """Collect the result of the videos in progress, and start on those that are queued."""
        if (child := self._child) and child.done(wait):
            self._child = None
            for line in child.lines():
                self._warn_once(line)
            with self._tolerating_errors():
                try:
                    child.result()
                except _NoEvalEnv:
                    self._in_background, self._queued = False, self._running + self._queued
                except KeyboardInterrupt:  # the child got the signal that is stopping this run
                    pass
        if self._enabled and self._queued and not self._child:
            self._running, self._queued = self._queued, []
            with self._tolerating_errors():
                if self._in_background:
                    self._child = BackgroundCall(partial(_run_on_one_thread, self._running))
                else:
                    _run_all(self._running)

    def _warn_once(self, message: str) -> None:
        if message and message not in self._warnings:
            self._warnings.add(message)
            warn("%s", message)

    @contextlib.contextmanager
    def _tolerating_errors(self) -> Iterator[None]:
        """No error here stops training, and only a failed write makes the run fail at its end."""
        try:
            with self._run.failures.deferred("a video"):
                yield
        except Exception as error:
            if self._enabled:
                self._warn_once(f"No video. {' '.join(str(error).split())}")
            self._enabled = False


def _run_all(jobs: Sequence[_Job]) -> None:
    failure = None
    for job in jobs:
        try:
            job()
        except WriteError as error:  # the disk may have room for the next
            failure = error
    if failure:
        raise failure


def _run_on_one_thread(jobs: Sequence[_Job]) -> None:
    with Hardware("cpu", 1).in_use():
        _run_all(jobs)


def _record_in_eval_env(
    make_env: Callable[[], Env], policies: Mapping[str, Policy], path: Path, seconds: float
) -> None:
    try:
        eval_env = make_env()
    except Exception as error:
        raise _NoEvalEnv(str(error)) from None
    with eval_env:
        record_video(policies, eval_env, path, seconds)


def _record_locally(
    env: Env, is_final: bool, policies: Mapping[str, Policy], path: Path, seconds: float
) -> None:
    """Without a second environment, only the final video is made, in the one that trained."""
    if (eval_env := env.make_eval_env(SEED)) or is_final:
        with eval_env or contextlib.nullcontext(env) as recorded:
            record_video(policies, recorded, path, seconds)
