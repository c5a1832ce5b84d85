"""Running policies without learning, and with frozen normalizers."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from .. import unity
from ..checkpoint.format import for_behavior
from ..checkpoint.policies import require_fit
from ..config.run_settings import UNITY
from ..contract import Env, Step, without_team
from ..demonstrations.recorder import Recorder
from ..experience.recurrent_state import RecurrentState
from ..export import target_version
from ..policies import wrappers
from ..policies.actor import Actor
from ..policies.attention_view import AttentionView, Panel
from ..policies.policy import Policy
from ..reports.mp4 import encode

_MAX_FPS = 30


def play(
    policies: Mapping[str, Policy],
    env: Env,
    random: np.random.Generator | None = None,
    recorders: Mapping[str, Recorder] | None = None,
    view: AttentionView | None = None,
) -> Iterator[Mapping[str, Step]]:
    """Reset the environment, and yield the steps of each tick. `recorders` get the actions.

    Actions are sampled with `random`. Without it they are deterministic.
    """
    actors: dict[str, Actor] = {}
    states: dict[str, RecurrentState] = {}
    playing: dict[str, Policy] = {}
    unwrapped = set[str]()  # those that stand in for a wrapper that `env` lacks
    steps = env.reset()
    while True:
        for behavior in sorted(steps.keys() - actors.keys()):  # an actor may draw its seed
            policy = copy.copy(for_behavior(policies, policy_name(policies, behavior)))
            spec = env.specs[behavior]
            require_fit(stored := policy.spec_for(behavior, spec), behavior, spec)
            policy.spec = unity.in_scene(stored, spec)  # for this environment's action bounds
            if wrappers.must_stand_in(policy.spec, env):
                unwrapped.add(behavior)
            playing[behavior] = policy
            actors[behavior] = policy.test_actor(random)
            states[behavior] = RecurrentState(policy.memory_width)
        seen = dict(steps)
        for behavior, step in steps.items():
            states[behavior].observe(step)
            if behavior in unwrapped:
                seen[behavior] = wrappers.standardized_step(playing[behavior].spec, step)
            if view:
                view.watch(behavior, playing[behavior], seen[behavior], states[behavior])
        yield steps
        actions = {}
        for behavior, step in seen.items():
            if len(step.slots) > len(step.terminated):
                slots, choices, actions[behavior] = actors[behavior].act(step, states[behavior])
                states[behavior].store(slots, choices)
                if recorders:
                    recorders[behavior].add_actions(step, actions[behavior])
        steps = env.step(actions)


def samples(kind: str, sample: bool | None) -> bool:
    """Whether a test samples its actions. By default Unity's agents do, as in the game."""
    return kind in UNITY if sample is None else sample


def action_random(kind: str, sample: bool | None, seed: int) -> np.random.Generator | None:
    return np.random.default_rng(seed) if samples(kind, sample) else None


def record_video(
    policies: Mapping[str, Policy], env: Env, path: Path, seconds: float, sample: bool | None = None
) -> None:
    """Reset the environment and record a video of the policies."""
    stride, view = math.ceil(env.fps / _MAX_FPS), AttentionView()
    steps = play(policies, env, action_random(env.kind, sample, seed=0), view=view)
    ticks = itertools.islice(steps, 0, max(math.ceil(seconds * env.fps), 1), stride)
    with wrappers.frozen([policy.spec for policy in policies.values()], env):
        frames = (env.render() for _ in ticks)
        if any(policy.has_attention for policy in policies.values()):
            frames = ((view.panel or Panel()).beside(frame) for frame in frames)
        encode(frames, path, env.fps / stride)


def resolve_layouts(policies: Mapping[str, Policy], env: Env) -> None:
    """Fill in what stored policies do not know of their sensors' layouts, from a Unity scene."""
    for behavior, spec in env.specs.items():
        policy = for_behavior(policies, policy_name(policies, behavior))
        if target_version.needs_player(policy.spec) and policy.spec.fits(spec):
            policy.spec = unity.in_scene(policy.spec, spec)


def policy_name(policies: Mapping[str, Policy], behavior: str) -> str:
    """A policy that self-play trained has no team in its name, and serves on every team."""
    return behavior if behavior in policies else without_team(behavior)
