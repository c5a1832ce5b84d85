"""The commands that use a trained policy: testing, videos, demonstrations and ONNX export."""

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
from ..config.run_settings import UNITY
from ..config.values import spelling
from ..contract import Env, UserError, make
from ..demonstrations import npz
from ..demonstrations.episodes import Demonstrations, InvalidFile
from ..demonstrations.recorder import Recorder
from ..export import target_version
from ..files import print_result, write_atomic
from ..policies.policy import Policy, on_cpu
from ..training import hardware
from ..training.episodes import Scores
from ..training.evaluation import play_episodes, record_video, resolve_layouts
from .flags import Flags
from .plan import Plan, checkpoint_path
from .train import SUMMARY, Output


def test(plan: Plan, output: Output) -> None:
    assert plan.start
    flags, policies = plan.flags, plan.start.policies()
    video = None if flags.video is None else Path(flags.video)
    placement = hardware.choose(plan.config.run, policies.values())
    policies = {behavior: policy.to(placement.device) for behavior, policy in policies.items()}
    metrics, exports = {}, flags.export and _need_player(policies)
    with make(**plan.environment()) as env, placement.in_use():
        resolve_layouts(policies, env)
        if flags.plays:
            start_time = time.perf_counter()
            recorders: dict[str, Recorder] | None = {} if flags.record else None
            played = play_episodes(policies, env, flags.iter, recorders=recorders)
            for behavior, episodes in played.items():
                output(f"{behavior}: {Scores.of(episodes)}")
            pooled = Scores.of(*played.values())
            metrics = {"seconds": time.perf_counter() - start_time, **dataclasses.asdict(pooled)}
            if recorders:
                _record(plan, env, {behavior: recorders[behavior] for behavior in played}, output)
        if video:
            eval_env = env.make_eval_env(plan.environment()["seed"])
            with eval_env or contextlib.nullcontext(env) as recorded:
                record_video(policies, recorded, video, plan.config.run.video_seconds)
            output(f"Video: {video}")
        if exports:
            resolve_layouts(policies, env)  # a behavior may have appeared late
            _write_onnx(flags, {name: on_cpu(policies[name]) for name in policies}, output)
    if flags.json:
        output(json.dumps(dict.fromkeys(SUMMARY) | metrics))


def export(flags: Flags) -> None:
    """Export the policies, unless they need the Unity player of the test that follows."""
    source, store = checkpoint_path(flags), Store(Path(flags.store_dir))
    named = plugins.named_in(flags.assignments)
    policies = trust.with_named_code(recovery.read(source), source, store, named).policies()
    if not (flags.tests and _need_player(policies)):
        _write_onnx(flags, policies, print_result)


def _need_player(policies: Mapping[str, Policy]) -> bool:
    return any(target_version.needs_player(policy.spec) for policy in policies.values())


def _write_onnx(flags: Flags, policies: Mapping[str, Policy], output: Output) -> None:
    from ..export.unity_model import to_onnx

    assert flags.export
    settings = {spelling(key): value for key, value in flags.assignments.items()}
    for policy in policies.values():
        policy.spec = target_version.for_export(policy.spec, settings)
    for behavior, path in _paths(Path(flags.export), policies).items():
        write_atomic(path, to_onnx(policies[behavior]))
        output(f"Brain: {path}")


def _record(plan: Plan, env: Env, recorders: Mapping[str, Recorder], output: Output) -> None:
    assert plan.flags.record
    settings = plan.config.as_data()
    task = {"env": "unity"} if env.kind in UNITY else {key: settings[key] for key in demos.TASK}
    for behavior, path in _paths(Path(plan.flags.record), recorders).items():
        episodes, spec = recorders[behavior].episodes(), recorders[behavior].spec
        try:
            npz.write(path, Demonstrations(str(path), episodes, spec, behavior, task))
        except InvalidFile as error:
            raise UserError(f"The recording {error}. Lower --iter.") from None
        output(f"Demonstrations: {path}")


def _paths(path: Path, behaviors: Collection[str]) -> dict[str, Path]:
    """With several behaviors, each file's name ends in its behavior."""
    if len(behaviors) == 1:
        return dict.fromkeys(behaviors, path)
    return {name: path.with_stem(f"{path.stem}-{file_name(name)}") for name in behaviors}
