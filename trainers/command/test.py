"""What the command line does with a trained brain: test, film, record and export it."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Collection, Mapping
from pathlib import Path

from .. import plugins
from ..checkpoint import recovery, trust
from ..checkpoint.run_folder import file_name
from ..checkpoint.store import Store
from ..config import demos
from ..config.merge import Layer
from ..config.run_settings import UNITY
from ..contract import Env, UserError
from ..demonstrations import npz
from ..demonstrations.episodes import Demonstrations, InvalidFile
from ..demonstrations.recorder import Recorder
from ..export import target_version
from ..files import print_result, write_atomic
from ..policies.policy import Policy, on_cpu
from ..training import hardware
from ..training.episodes import Scores
from ..training.evaluation import meet, play_episodes, record_video
from .flags import Flags
from .plan import Plan, checkpoint_path
from .train import SUMMARY, Make, Say


def test(plan: Plan, make: Make, say: Say) -> None:
    assert plan.start
    flags, policies = plan.flags, plan.start.policies()
    video = None if flags.video is None else Path(flags.video)
    chosen = hardware.choose(plan.config.run, policies.values())
    policies = {behavior: policy.to(chosen.device) for behavior, policy in policies.items()}
    metrics, exports = {}, flags.export and _wait_for_player(policies)
    with make(**plan.environment()) as env, chosen.in_use():
        meet(policies, env)
        if flags.plays:
            began, recorders = time.perf_counter(), dict[str, Recorder]() if flags.record else None
            played = play_episodes(policies, env, flags.iter, recorders=recorders)
            for behavior, episodes in played.items():
                say(f"{behavior}: {Scores.of(episodes)}")
            pooled = Scores.of([episode for each in played.values() for episode in each])
            metrics = {"seconds": time.perf_counter() - began, **dataclasses.asdict(pooled)}
            if recorders:
                _record(plan, env, {behavior: recorders[behavior] for behavior in played}, say)
        if video:
            with env.twin(plan.environment()["seed"]) or contextlib.nullcontext(env) as collector:
                record_video(policies, collector, video, plan.config.run.video_seconds)
            say(f"Video: {video}")
        if exports:
            meet(policies, env)  # a behavior may have come late
            _write_brains(flags, {name: on_cpu(it) for name, it in policies.items()}, say)
    if flags.json:
        say(json.dumps(dict.fromkeys(SUMMARY) | metrics))


def export(flags: Flags) -> None:
    """Write the checkpoint's brains, unless a test is about to meet a player that they need."""
    source, store = checkpoint_path(flags), Store(Path(flags.store_dir))
    checkpoint = trust.with_named_code(
        recovery.read(source), source, store, plugins.named_in(flags.assignments)
    )
    policies = checkpoint.policies()
    if not (flags.tests and _wait_for_player(policies)):
        _write_brains(flags, policies, print_result)


def _wait_for_player(policies: Mapping[str, Policy]) -> bool:
    return any(target_version.is_in_doubt(it.spec) for it in policies.values())


def _write_brains(flags: Flags, policies: Mapping[str, Policy], say: Say) -> None:
    from ..export.unity_model import to_onnx

    assert flags.export
    for policy in policies.values():
        policy.spec = target_version.for_export(policy.spec, Layer(flags.assignments))
    for behavior, path in _paths(Path(flags.export), policies).items():
        write_atomic(path, to_onnx(policies[behavior]))
        say(f"Brain: {path}")


def _record(plan: Plan, env: Env, recorders: Mapping[str, Recorder], say: Say) -> None:
    assert plan.flags.record
    settings = plan.config.as_data()
    task = {it: settings[it] for it in demos.TASK}
    task = {"env": "unity"} if env.kind in UNITY else task
    for behavior, path in _paths(Path(plan.flags.record), recorders).items():
        episodes, spec = recorders[behavior].episodes(), recorders[behavior].spec
        try:
            npz.write(path, Demonstrations(str(path), episodes, spec, behavior, task))
        except InvalidFile as flaw:
            raise UserError(f"The recording {flaw}. Lower --iter.") from None
        say(f"Demonstrations: {path}")


def _paths(path: Path, behaviors: Collection[str]) -> dict[str, Path]:
    """With several, each file's name ends in its behavior."""
    return {
        it: path.with_stem(f"{path.stem}-{file_name(it)}") if len(behaviors) > 1 else path
        for it in behaviors
    }
