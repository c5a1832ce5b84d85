"""Training, testing and exporting as the command line does them, with what it prints."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import logging
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm.contrib.logging import logging_redirect_tqdm

from .. import plugins
from ..demonstrations import npz
from ..demonstrations.episodes import Demonstrations, Flaw
from ..demonstrations.recorder import Recorder
from ..errors import UserError
from ..files import write_whole
from ..reports.workbook import write_workbook
from ..session import demos, hardware, saves
from ..session.checkpoint import Checkpoint
from ..session.episodes import Scores
from ..session.evaluation import play_episodes
from ..session.folder import RunFolder, Store, file_name
from ..session.library import Result, conduct, open_run
from ..session.offline import Remembered, Still
from ..session.run_settings import UNITY
from ..session.stage import Local, Stage
from ..session.training import Training
from ..session.video import film
from ..signals import interruptible
from .flags import Flags
from .plan import Plan, checkpoint_path

if TYPE_CHECKING:
    from envs.batch import Env

Make = Callable[..., "Env"]
Say = Callable[[str], None]
_notice = logging.getLogger("troupe").warning
_SUMMARY = ("frames", "seconds", "episodes", "return_mean", "return_std", "length_mean")


@contextlib.contextmanager
def quiet_stdout() -> Iterator[Say]:
    """Keep standard output for results. What an environment prints goes with the progress."""
    results = sys.stdout

    def say(line: str) -> None:
        with contextlib.suppress(OSError):  # the terminal may have gone
            print(line, file=results, flush=True)

    with contextlib.redirect_stdout(sys.stderr), logging_redirect_tqdm():
        yield say


def train(plan: Plan, make: Make, say: Say) -> None:
    with stage_for(plan, make) as stage, started(plan, stage) as (training, folder):
        try:
            result = conduct(training, folder, command=plan.flags.command)
        except BaseException as error:
            if _worth_keeping(plan, training, folder, error) and training.has_begun:
                _say_saved(folder, training, say)
                say_how_to_go_on(folder)
            raise
    if training.stopped_early():
        _notice("Stopped early, since the held-out episodes became no likelier.")
    _say_saved(folder, training, say)
    if result.video:
        say(f"Video: {result.video}")
    if plan.flags.json:
        say(json.dumps(summary(result)))


@contextlib.contextmanager
def stage_for(plan: Plan, make: Make) -> Iterator[Stage]:
    offline, scene = plan.config.is_offline, Remembered(plan.config, plan.demos)
    if offline and plan.config.player and scene.specs:
        yield Still(scene)
        return
    if offline or not plan.flags.ray:
        with make(**plan.environment()) as env:
            yield Still(env) if offline else Local(env)
        return
    from ..cluster.connection import connected

    with connected(plan.flags.ray) as environ, interruptible():
        from ..cluster.tour import Tour

        underway = plan.start.underway if plan.start and plan.folder else None
        saved = isinstance(underway, dict) and underway["stage"]
        tour = Tour(make, plan.environment(), plan.config.run, environ, saved or {})
        with contextlib.closing(tour):
            yield tour


@contextlib.contextmanager
def started(plan: Plan, stage: Stage) -> Iterator[tuple[Training, RunFolder]]:
    """The training, and its folder, which is locked."""
    flags = plan.flags
    training = Training(stage, plan.config, plan.start, flags.resume, plan.demos)
    folder = plan.folder or open_run(Store(Path(flags.store_dir)), flags.name, training)
    try:
        with contextlib.nullcontext() if plan.folder else folder.claimed():
            _announce(plan, training, folder)
            if training.finished() and plan.start:
                _repair(folder, plan.start)
            yield training, folder
    except BaseException as error:
        if not _worth_keeping(plan, training, folder, error):
            shutil.rmtree(folder.path, ignore_errors=True)  # which frees its name
        raise


def summary(result: Result) -> dict[str, Any]:
    return {name: getattr(result, name) for name in _SUMMARY}


def say_how_to_go_on(folder: RunFolder) -> None:
    store = folder.path.parent.as_posix()
    place = ["--store-dir", store] if store != Flags.store_dir else []
    _notice("Continue with --resume %s", shlex.join(["-n", folder.path.name, *place]))


def test(plan: Plan, make: Make, say: Say) -> None:
    assert plan.start
    flags, policies = plan.flags, plan.start.policies()
    video = None if flags.video is None else Path(flags.video)
    chosen = hardware.choose(plan.config.run, policies.values())
    policies = {behavior: policy.to(chosen.device) for behavior, policy in policies.items()}
    figures = {}
    with make(**plan.environment()) as env, chosen.in_use():
        if flags.plays:
            began, recorders = time.perf_counter(), dict[str, Recorder]() if flags.record else None
            played = play_episodes(policies, env, flags.iter, recorders=recorders)
            for behavior, episodes in played.items():
                say(f"{behavior}: {Scores.of(episodes)}")
            pooled = Scores.of([episode for each in played.values() for episode in each])
            figures = {"seconds": time.perf_counter() - began, **dataclasses.asdict(pooled)}
            if recorders:
                _record(plan, env, {behavior: recorders[behavior] for behavior in played}, say)
        if video:
            with env.twin(plan.environment()["seed"]) or contextlib.nullcontext(env) as stage:
                film(policies, stage, video, plan.config.run.video_seconds)
            say(f"Video: {video}")
    if flags.json:
        say(json.dumps(dict.fromkeys(_SUMMARY) | figures))


def _record(plan: Plan, env: Env, recorders: Mapping[str, Recorder], say: Say) -> None:
    assert plan.flags.record
    settings = plan.config.as_data()
    task = {it: settings[it] for it in demos.TASK}
    task = {"env": "unity"} if env.kind in UNITY else task
    for behavior, path in _paths(Path(plan.flags.record), recorders).items():
        episodes, layout = recorders[behavior].episodes(), recorders[behavior].layout
        try:
            npz.write(path, Demonstrations(str(path), episodes, layout, behavior, task))
        except Flaw as flaw:
            raise UserError(f"The recording {flaw}. Lower --iter.") from None
        say(f"Demonstrations: {path}")


def _paths(path: Path, behaviors: Collection[str]) -> dict[str, Path]:
    """With several, each file's name ends in its behavior."""
    return {
        it: path.with_stem(f"{path.stem}-{file_name(it)}") if len(behaviors) > 1 else path
        for it in behaviors
    }


def export(flags: Flags) -> None:
    """Write the checkpoint's brains."""
    from ..networks.export import to_onnx  # onnx is slow to import

    assert flags.export
    source, store = checkpoint_path(flags), Store(Path(flags.store_dir))
    checkpoint = saves.trusted(
        saves.read(source), source, store, plugins.named_in(flags.assignments)
    )
    policies = checkpoint.policies()
    for behavior, path in _paths(Path(flags.export), policies).items():
        write_whole(path, to_onnx(policies[behavior]))
        print(f"Brain: {path}")


def _announce(plan: Plan, training: Training, folder: RunFolder) -> None:
    if training.finished():
        flag = "--train-step" if plan.config.is_offline else "--train-frame"
        flag = "--set patience=100" if training.stopped_early() else flag
        _notice("%s has met its budget. To go on, raise it, as with %s.", folder.path, flag)
        return
    verb = "Resuming" if plan.flags.resume else "Training"
    names = dict.fromkeys(plan.config.brain(name).algorithm for name in training.learners)
    _notice("%s %s on %s, in %s", verb, " and ".join(names), plan.config.run.env, folder.path)
    for behavior, learner in training.learners.items():
        _notice("%s: %s", behavior, learner.algorithm.policy.layout)
    _notice("Learning on %s.", training.hardware)


def _repair(folder: RunFolder, start: Checkpoint) -> None:
    """A run with nothing left to learn may still have lost a file, or been killed before one."""
    if not saves.is_whole(folder.checkpoint()):
        start.write(folder.checkpoint())
    if folder.table.exists():
        write_workbook(folder.table)


def _worth_keeping(plan: Plan, training: Training, folder: RunFolder, error: BaseException) -> bool:
    failed = isinstance(error, Exception)
    return bool(
        not failed or plan.folder or training.total("updates") or [*folder.path.glob("*.log")]
    )


def _say_saved(folder: RunFolder, training: Training, say: Say) -> None:
    say(f"Checkpoint: {folder.checkpoint()}")
    for path in map(folder.brain, training.learners):
        if path.exists():
            say(f"Brain: {path}")
