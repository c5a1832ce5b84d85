"""Training, testing and exporting as the command line does them, with what it prints."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import json
import logging
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tqdm.contrib.logging import logging_redirect_tqdm

from ..session.checkpoint import Checkpoint
from ..session.episodes import Scores
from ..session.evaluation import play_episodes
from ..session.folder import RunFolder, Store, file_name, write_whole
from ..session.library import conduct
from ..session.threads import threads_for
from ..session.training import Training
from ..session.video import film
from .flags import Flags
from .plan import Plan, checkpoint_path

if TYPE_CHECKING:
    from envs.batch import Env

Say = Callable[[str], None]
_notice = logging.getLogger("troupe").warning
_SUMMARY = ("frames", "seconds", "episodes", "return_mean", "return_std", "length_mean")


@contextlib.contextmanager
def quiet_stdout() -> Iterator[Say]:
    """Keep standard output for results. What an environment prints goes with the progress."""
    say = functools.partial(print, file=sys.stdout, flush=True)
    with contextlib.redirect_stdout(sys.stderr), logging_redirect_tqdm():
        yield say


def train(plan: Plan, env: Env, say: Say) -> None:
    flags, run = plan.flags, plan.config.run
    training = Training(env, plan.config, plan.start, flags.resume)
    if flags.resume and plan.start_path:
        folder = RunFolder(plan.start_path.parent.parent)
    else:
        folder = Store(Path(flags.store_dir)).create(flags.name, run.algorithm, run.env)
    if training.finished():
        _notice("%s has met its budget. To go on, raise it, as with --train-frame.", folder.path)
    else:
        verb = "Resuming" if flags.resume else "Training"
        brains = {name: plan.config.brain(name).algorithm for name in training.learners}
        names = " and ".join(dict.fromkeys(brains.values()))
        _notice("%s %s on %s, in %s", verb, names, run.env, folder.path)
        for behavior, policy in training.policies().items():
            _notice("%s: %s", behavior, policy.layout)
    try:
        result = conduct(training, folder)
    except BaseException as error:
        worth_keeping = flags.resume or training.total("updates") or any(folder.path.glob("*.log"))
        if isinstance(error, Exception) and not worth_keeping:
            shutil.rmtree(folder.path, ignore_errors=True)  # which frees its name
        elif folder.checkpoint().exists() and training.spent["acting"]:
            _say_saved(folder, training, say)
            store = str(folder.path.parent)
            place = ["--store-dir", store] if store != Flags.store_dir else []
            _notice("Continue with --resume %s", shlex.join(["-n", folder.path.name, *place]))
        raise
    _say_saved(folder, training, say)
    if result.video:
        say(f"Video: {result.video}")
    if flags.json:
        say(json.dumps({name: getattr(result, name) for name in _SUMMARY}))


def test(plan: Plan, env: Env, say: Say) -> None:
    assert plan.start
    flags, policies = plan.flags, plan.start.policies()
    video = None if flags.video is None else Path(flags.video)
    summary = {}
    with threads_for(policies.values()):
        if flags.inference:
            began = time.perf_counter()
            played = play_episodes(policies, env, flags.iter)
            for behavior, episodes in played.items():
                say(f"{behavior}: {Scores.of(episodes)}")
            pooled = Scores.of([episode for each in played.values() for episode in each])
            summary = {"seconds": time.perf_counter() - began, **dataclasses.asdict(pooled)}
        if video:
            with env.twin(plan.environment()["seed"]) or contextlib.nullcontext(env) as stage:
                film(policies, stage, video, plan.config.run.video_seconds)
            say(f"Video: {video}")
    if flags.json:
        say(json.dumps(dict.fromkeys(_SUMMARY) | summary))


def export(flags: Flags) -> None:
    """Write the checkpoint's brain. With several, each file's name ends in its behavior."""
    from ..networks.export import to_onnx  # onnx is slow to import

    assert flags.export
    path = Path(flags.export)
    policies = Checkpoint.read(checkpoint_path(flags)).policies()
    for behavior, policy in policies.items():
        own = path.with_stem(f"{path.stem}-{file_name(behavior)}") if len(policies) > 1 else path
        write_whole(own, to_onnx(policy))
        print(f"Brain: {own}")


def _say_saved(folder: RunFolder, training: Training, say: Say) -> None:
    say(f"Checkpoint: {folder.checkpoint()}")
    for path in map(folder.brain, training.learners):
        if path.exists():
            say(f"Brain: {path}")
