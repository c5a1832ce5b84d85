"""`evaluate`, which scores a policy as the command's test does."""

import contextlib
import os
from dataclasses import replace
from typing import Any

from ..checkpoint import provenance
from ..checkpoint.format import Checkpoint
from ..config.baselines import unknown_setting
from ..config.run_settings import RunSettings
from ..config.values import convert
from ..contract import Env, UserError, is_unnamed, torch_defaults
from ..plan import planning
from ..plan.request import Request, is_ready
from ..setting_fields import fields
from ..training import hardware
from ..training.evaluation import score_policies
from ..training.playing import samples
from ..training.scores.gap import warn_of_gap
from ..training.scores.record import task_of
from ..training.scores.summary import Scores
from . import arguments
from .arguments import Policies, StrPath
from .loading import load_all
from .messages import with_keywords

_NO_RUN = Checkpoint({"env": "", "algorithm": "ppo"}, {}, {"lessons": None})


@with_keywords()
@torch_defaults()
def evaluate(
    policy: Policies | StrPath,
    env: Any = None,
    episodes: int = 10,
    *,
    deterministic: bool | None = None,
    seed: int | None = None,
    store_dir: StrPath = "save_model",
    **options: Any,
) -> Scores:
    """Score new episodes. `options` are those of `envs.make`, and by default as in training.

    Unless `deterministic` says otherwise, the policy acts as in its run's evaluations.
    """
    store = arguments.text("store_dir", store_dir)
    count = convert(replace(fields(Request)["iter"], high=10**9), episodes, "episodes")
    sample = None if deterministic is None else not arguments.flag("deterministic", deterministic)
    if "sample" in options:
        raise UserError("evaluate takes no `sample`. To sample actions, give deterministic=False.")
    for name in options.keys() - arguments.ENV_OPTIONS:
        known_names = [*arguments.ENV_OPTIONS, "deterministic", "episodes"]
        raise unknown_setting("argument of evaluate:", name, known_names)
    if seed is not None:
        seed = convert(fields(RunSettings)["seed"], seed, "seed")
        options = options if is_ready(env) else {"seed": seed, "env_seed": None, **options}
    if isinstance(policy, str | os.PathLike):
        policy = load_all(policy, store)
    policies = arguments.policies("policy", policy)
    request = Request(
        inference=True, iter=count, **arguments.request_fields(env, options, policies)
    )
    known = provenance.of(next(iter(policies.values())))
    run = known.read() if known else _NO_RUN

    opened: contextlib.AbstractContextManager[Env]
    if request.has_ready_env:
        seed = env.options.get("env_seed", 0) if seed is None else seed
        opened, seed = contextlib.nullcontext(env), planning.seed_of_test(seed)
        is_trained_task = request.is_same_object
        env.reseed(seed)
    else:
        if not known and env is None:
            raise UserError("That policy has no run behind it. Give an env to evaluate it in.")
        plan = planning.make(request, run)
        opened, seed = plan.opened_env(), plan.environment()["seed"]
        is_trained_task = task_of(run.config) == task_of(plan.config.as_data())
        is_trained_task &= request.is_same_object or not is_unnamed(run.config["env"])
    sample = run.config.get("sample") if sample is None else sample
    with opened as made, hardware.choose(RunSettings(device="cpu"), policies.values()).in_use():
        scores = score_policies(policies, made, count, sample, seed)
    training = run.run.get("training_scores")
    if training and is_trained_task and not samples(made.kind, sample):
        warn_of_gap(scores, Scores.from_data(training), policies, fix="`deterministic=False`")
    return scores
