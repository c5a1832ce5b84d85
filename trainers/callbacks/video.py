"""A run's videos. Another process records them, so they neither delay training nor change it."""

import contextlib
import copy
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..contract import BackgroundCall, Env, Parameter, UserError, warn
from ..files import WriteError
from ..policies.attention_view import AttentionView, Panel
from ..reports import Row
from ..reports.mp4 import Video, as_gif, encode
from ..training.hardware import Hardware
from ..training.playing import record_video
from .base import FolderCallback, TrainingRun
from .logging import MetricsLogger
from .timer import Timer

SEED = 2**30  # far from any seed that people train with
MAX_QUEUED = 16  # videos; beyond this, training waits for them
_Tick = tuple[np.ndarray, Panel | None]
_Outcomes = list[Video | Exception]
_Play = Callable[[Env, Path], None]  # records the policies in an environment


class _Job(NamedTuple):
    step: int
    path: Path
    record: Callable[[Path], None]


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
        self._loggers = [each for each in run.callbacks if isinstance(each, MetricsLogger)]
        self._make_env = run.env.eval_env_factory(SEED)
        self._in_background = run.is_unity or bool(self._make_env)
        # Unity has no second scene to record in, so its videos show the latest ticks of training.
        self._images = deque[_Tick](maxlen=math.ceil(self._seconds * run.env.fps))
        self._view = AttentionView()
        run.resources.callback(lambda: self._child.stop() if self._child else None)

    def on_tick(self, run: TrainingRun, rows: list[Row]) -> None:
        if run.is_unity and self._enabled:
            with self._tolerating_errors():
                self._film_tick(run)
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

    def _film_tick(self, run: TrainingRun) -> None:
        for behavior, step in run.trainer.collector.last_steps().items():
            own = run.trainer.learners[behavior]
            self._view.watch(behavior, own.acting_policy, step, own.in_flight.recurrent_state)
        self._images.append((run.env.render(), self._view.panel))

    def _enqueue(self, is_final: bool) -> None:
        """Queue a video of the policies as they are now."""
        if not self._enabled:
            return
        run, step = self._run, self._run.trainer.step()
        job = partial(_Job, step, self._folder.video(step).absolute())
        if run.is_unity:
            self._queued.append(job(partial(_encode_ticks, [*self._images], run.env.fps)))
            return
        policies, sample = copy.deepcopy(run.policies), run.trainer.config.run.sample
        play = partial(record_video, policies, seconds=self._seconds, sample=sample)
        if self._make_env:
            values = run.trainer.curriculum.values()
            self._queued.append(job(partial(_record_in_eval_env, self._make_env, values, play)))
        elif (env := run.trainer.collector.local_env) is not None:
            self._queued.append(job(partial(_record_locally, env, is_final, play)))

    def _poll(self, wait: float = 0.0) -> None:
        """Collect the result of the videos in progress, and start on those that are queued."""
        if (child := self._child) and child.done(wait):
            self._child = None
            for line in child.lines():
                self._warn_once(line)
            with self._tolerating_errors():
                self._log(self._outcomes_of(child))
        if self._enabled and self._queued and not self._child:
            self._running, self._queued = self._queued, []
            if self._in_background:
                try:
                    self._child = BackgroundCall(partial(_run_on_one_thread, self._running))
                except Exception:  # pickle raises many types, for a lambda or what it refers to
                    self._in_background = False
            if not self._in_background:
                with self._tolerating_errors():
                    self._log(_run_all(self._running))

    def _outcomes_of(self, child: BackgroundCall) -> _Outcomes:
        try:
            return list(child.result())
        except KeyboardInterrupt:  # the child got the signal that is stopping this run
            pass
        except UserError:  # it crashed, as this process might
            raise
        except Exception:  # it could not load or build the environment, so this process will
            self._in_background, self._queued = False, self._running + self._queued
        return []

    def _log(self, outcomes: _Outcomes) -> None:
        for outcome in outcomes:
            with self._tolerating_errors():
                if isinstance(outcome, Exception):
                    raise outcome
                for logger in self._loggers:
                    logger.add_video(self._run, outcome)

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


def _encode_ticks(ticks: Sequence[_Tick], fps: float, path: Path) -> None:
    has_panels = any(panel for _, panel in ticks)
    encode(((own or Panel()).beside(x) if has_panels else x for x, own in ticks), path, fps)


def _run_all(jobs: Sequence[_Job]) -> _Outcomes:
    """An error is returned with the videos before it, so that those are still logged."""
    outcomes: _Outcomes = []
    for step, path, record in jobs:
        try:
            record(path)
            if path.exists():
                outcomes.append(Video(step, path, as_gif(path)))
        except WriteError as error:  # the disk may have room for the next
            outcomes.append(error)
        except _NoEvalEnv:
            raise
        except Exception as error:
            return [*outcomes, error]
    return outcomes


def _run_on_one_thread(jobs: Sequence[_Job]) -> _Outcomes:
    with Hardware("cpu", 1).in_use():
        return _run_all(jobs)


def _record_in_eval_env(
    make_env: Callable[[], Env], parameters: Mapping[str, Parameter], play: _Play, path: Path
) -> None:
    try:
        eval_env = make_env()
    except Exception as error:
        raise _NoEvalEnv(str(error)) from None
    with eval_env:
        if parameters:
            eval_env.set_parameters(parameters)
        play(eval_env, path)


def _record_locally(env: Env, is_final: bool, play: _Play, path: Path) -> None:
    """Without a second environment, only the final video is made, in the one that trained."""
    if (eval_env := env.make_eval_env(SEED)) or is_final:
        with eval_env or contextlib.nullcontext(env) as recorded:
            play(recorded, path)
