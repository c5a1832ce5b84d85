"""The commands that play a trained policy: tests, videos and demonstrations."""

import contextlib
import json
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..checkpoint.format import Checkpoint
from ..checkpoint.mlagents import scene
from ..checkpoint.run_folder import RunFolder
from ..checkpoint.store import Store
from ..config import demos
from ..config.run_settings import UNITY
from ..contract import Env, UserError, warn, without_warnings
from ..demonstrations import npz
from ..demonstrations.episodes import Demonstrations, InvalidFile
from ..demonstrations.recorder import Recorder
from ..plan import planning
from ..policies.policy import Policy, on_cpu
from ..training import hardware
from ..training.evaluation import score_policies, score_until_stopped
from ..training.playing import policy_name, record_video, resolve_layouts, samples
from ..training.scores.gap import warn_of_gap
from ..training.scores.record import task_of
from ..training.scores.summary import Scores
from . import report
from .export import behavior_paths, need_player, write_onnx
from .flags import Flags
from .plan import Plan
from .report import Output, Summary


def test(plan: Plan, output: Output) -> None:
    summary = _test(plan, output)
    if plan.flags.json:
        output(json.dumps(summary))


def plan_seeds(flags: Flags) -> dict[RunFolder, Plan]:
    """If it is a test of a seed group, plan one for each seed, all on the same episodes."""
    if not (flags.may_test_group and (name := flags.load or flags.name)) or flags.print_config:
        return {}
    try:
        group = Store(Path(flags.store_dir)).find(name)
    except UserError:  # it may be a pretrained name
        return {}
    plans: dict[RunFolder, Plan] = {}
    for seed in group.seeds() if isinstance(group, RunFolder) and group.is_group() else ():
        with without_warnings() if plans else contextlib.nullcontext():
            plans[seed] = planning.make(replace(flags, load=str(seed.path.absolute())))
        flags = replace(flags, settings=flags.settings | {"seed": plans[seed].config.run.seed})
    return plans


def test_seeds(plans: Mapping[RunFolder, Plan], output: Output) -> None:
    def of_seed(seed: RunFolder, line: str) -> None:
        output(f"{seed.path.name}: {line}")

    results = {seed: _test(plan, partial(of_seed, seed)) for seed, plan in plans.items()}
    report.group(results, output, next(iter(plans.values())).flags.json)


def _test(plan: Plan, output: Output) -> Summary:
    assert plan.start
    flags, run, needs_scene = plan.flags, plan.config.run, scene.is_converted(plan.start)
    policies: Mapping[str, Policy] = {} if needs_scene else plan.start.policies()
    placement = hardware.choose(run, policies.values())

    def ready(behavior: str, policy: Policy) -> Policy:
        if plan.config.behavior(behavior).settings.greedy:
            policy.settings = replace(policy.settings, greedy=True)
        return policy.to(placement.device)

    policies = {behavior: ready(behavior, policy) for behavior, policy in policies.items()}
    exports, options = flags.export and (needs_scene or need_player(policies)), plan.environment()
    scores, seconds, training = None, None, _training_scores(plan.start)
    with plan.opened_env() as env, placement.in_use():
        policies = scene.ScenePolicies(plan.start, env, ready) if needs_scene else policies
        resolve_layouts(policies, env)
        if _is_watched(plan):
            warn("Playing until you stop it. To end after some episodes, give --iter.")
            scores = score_until_stopped(policies, env, run.sample, options["seed"])
            for behavior, own in scores.behaviors.items() if scores else ():
                output(f"{behavior}: {own}")
        elif flags.plays:
            start_time = time.perf_counter()
            recorders: dict[str, Recorder] | None = {} if flags.record else None
            scores = score_policies(
                policies, env, flags.iter, run.sample, options["seed"], recorders
            )
            seconds = time.perf_counter() - start_time
            scores = _with_elo(scores, training, policies)
            for behavior, own in scores.behaviors.items():
                output(f"{behavior}: {own}")
            if training and _is_trained_task(plan) and not samples(env.kind, run.sample):
                warn_of_gap(scores, training, policies)
            if recorders:
                ended = [name for name, own in scores.behaviors.items() if own.incomplete < 1]
                _record(plan, env, {behavior: recorders[behavior] for behavior in ended}, output)
        if flags.video is not None:
            with env.make_eval_env(options["seed"]) or contextlib.nullcontext(env) as recorded:
                record_video(policies, recorded, Path(flags.video), run.video_seconds, run.sample)
            output(f"Video: {Path(flags.video)}")
        if exports:
            resolve_layouts(policies, env)  # a behavior may have appeared late
            write_onnx(flags, {name: on_cpu(policies[name]) for name in policies}, output)
    return report.test_summary(scores, training, seconds)


def _is_watched(plan: Plan) -> bool:
    """Like that of `mlagents-learn`, a test that someone can see goes on until they stop it."""
    flags, player = plan.flags, plan.config.player
    if not (player and flags.is_mlagents and flags.may_test_group) or "--iter" in flags.typed:
        return False
    return plan.config.run.env == "unity" or player.monitor or flags.graphic


def _training_scores(checkpoint: Checkpoint) -> Scores | None:
    stored = checkpoint.run.get("training_scores")
    return Scores.from_data(stored) if stored else None


def _is_trained_task(plan: Plan) -> bool:
    assert plan.start
    return task_of(plan.start.config) == task_of(plan.config.as_data())


def _with_elo(scores: Scores, training: Scores | None, policies: Mapping[str, Policy]) -> Scores:
    """A rating comes from the games of training, against earlier policies."""
    ratings = {name: own.elo for name, own in training.behaviors.items()} if training else {}
    behaviors = {
        name: replace(own, elo=ratings.get(policy_name(policies, name)))
        for name, own in scores.behaviors.items()
    }
    return Scores.of_behaviors(behaviors, scores.info)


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
