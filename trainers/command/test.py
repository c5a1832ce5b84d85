"""The commands that use a trained policy: testing, videos and demonstrations."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Mapping
from pathlib import Path

from ..config import demos
from ..config.run_settings import UNITY
from ..contract import Env, UserError, make
from ..demonstrations import npz
from ..demonstrations.episodes import Demonstrations, InvalidFile
from ..demonstrations.recorder import Recorder
from ..policies.policy import on_cpu
from ..training import hardware
from ..training.episodes import Scores
from ..training.evaluation import play_episodes, record_video, resolve_layouts
from .export import behavior_paths, need_player, write_onnx
from .plan import Plan
from .report import SUMMARY, Output


def test(plan: Plan, output: Output) -> None:
    assert plan.start
    flags, policies = plan.flags, plan.start.policies()
    video = None if flags.video is None else Path(flags.video)
    placement = hardware.choose(plan.config.run, policies.values())
    policies = {behavior: policy.to(placement.device) for behavior, policy in policies.items()}
    metrics, exports = {}, flags.export and need_player(policies)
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
            write_onnx(flags, {name: on_cpu(policies[name]) for name in policies}, output)
    if flags.json:
        output(json.dumps(dict.fromkeys(SUMMARY) | metrics))


def _record(plan: Plan, env: Env, recorders: Mapping[str, Recorder], output: Output) -> None:
    assert plan.flags.record
    settings = plan.config.as_data()
    task = {"env": "unity"} if env.kind in UNITY else {key: settings[key] for key in demos.TASK}
    for behavior, path in behavior_paths(Path(plan.flags.record), recorders).items():
        episodes, spec = recorders[behavior].episodes(), recorders[behavior].spec
        try:
            npz.write(path, Demonstrations(str(path), episodes, spec, behavior, task))
        except InvalidFile as error:
            raise UserError(f"The recording {error}. Lower --iter.") from None
        output(f"Demonstrations: {path}")
