"""Running policies without learning, with deterministic actions and frozen normalizers."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from .. import unity
from ..checkpoint.format import for_behavior
from ..checkpoint.policies import require_fit
from ..contract import Env, Step, UserError, warn, without_team
from ..demonstrations.recorder import Recorder
from ..experience.recurrent_state import RecurrentState
from ..export import target_version
from ..policies.actor import Actor
from ..policies.policy import Policy
from ..reports.mp4 import encode
from .episodes import EpisodeResult, EpisodeTracker, Scores

_MAX_FPS = 30


def play(
    policies: Mapping[str, Policy], env: Env, recorders: Mapping[str, Recorder] | None = None
) -> Iterator[Mapping[str, Step]]:
    """Reset the environment, and yield the steps of each tick. `recorders` get the actions."""
    actors: dict[str, Actor] = {}
    states: dict[str, RecurrentState] = {}
    steps = env.reset()
    while True:
        for behavior in steps.keys() - actors.keys():
            policy = copy.copy(for_behavior(policies, _policy_name(policies, behavior)))
            spec = env.specs[behavior]
            require_fit(policy.spec, behavior, spec)
            policy.spec = unity.in_scene(policy.spec, spec)  # for this environment's action bounds
            actors[behavior] = policy.actor()
            states[behavior] = RecurrentState(policy.memory_width)
        yield steps
        actions = {}
        for behavior, step in steps.items():
            states[behavior].observe(step)
            if len(step.slots) > len(step.terminated):
                slots, choices, actions[behavior] = actors[behavior].act(step, states[behavior])
                states[behavior].store(slots, choices)
                if recorders:
                    recorders[behavior].add_actions(step, actions[behavior])
        steps = env.step(actions)


def play_episodes(
    policies: Mapping[str, Policy],
    env: Env,
    count: int,
    patience: int = 100_000,
    recorders: dict[str, Recorder] | None = None,
) -> dict[str, list[EpisodeResult]]:
    """Play `count` episodes of each behavior, or warn and return as many as were possible.

    Each agent has a quota, since taking the first episodes to end would favor short ones.
    If `recorders` is given, it gets a recorder for each behavior, with the episodes that count.
    """
    quotas: dict[str, _Quotas] = {}
    last_counted, error = 0, None
    try:
        for tick, steps in enumerate(play(policies, env, recorders)):
            for name, step in steps.items():
                if name not in quotas:
                    quotas[name] = _Quotas(count)
                    if recorders is not None:
                        recorders[name] = Recorder(env.specs[name])
                counted = quotas[name].add(step)
                last_counted = tick if counted else last_counted
                if recorders:
                    recorders[name].add(step, [episode.slot for episode in counted])
            unfinished = [name for name, quota in quotas.items() if len(quota.episodes) < count]
            seen = {_policy_name(policies, name) for name in quotas}
            unseen = policies.keys() - seen if len(policies) > 1 else set()
            if not (unfinished or unseen):
                break
            # Wait for an unseen behavior as long again as the others took.
            if not unfinished and tick > 2 * last_counted + 100:
                error = UserError(f"{', '.join(sorted(unseen))} never appeared.")
                break
            if tick - last_counted >= patience:
                error = UserError(
                    f"No episode of {', '.join(unfinished)} ended in {patience:,} steps. "
                    "Limit them with --max-step."
                )
                break
    except EOFError as stop:  # a person stopped the game
        error = UserError(str(stop))
    played = {behavior: quota.episodes for behavior, quota in quotas.items() if quota.episodes}
    if error and not played:
        raise error
    if error:
        warn("%s The scores are of the episodes so far.", error)
    return played


def score_policies(
    policies: Mapping[str, Policy], env: Env, episodes: int, sample: bool | None = None
) -> Scores:
    """Play `episodes` of each behavior. By default, only Unity's agents `sample` their actions."""
    return Scores.of(*play_episodes(policies, env, episodes).values())


def record_video(policies: Mapping[str, Policy], env: Env, path: Path, seconds: float) -> None:
    """Reset the environment and record a video of the policies."""
    stride = math.ceil(env.fps / _MAX_FPS)
    ticks = itertools.islice(play(policies, env), 0, max(math.ceil(seconds * env.fps), 1), stride)
    encode((env.render() for _ in ticks), path, env.fps / stride)


def resolve_layouts(policies: Mapping[str, Policy], env: Env) -> None:
    """Fill in what stored policies do not know of their sensors' layouts, from a Unity scene."""
    for behavior, spec in env.specs.items():
        policy = for_behavior(policies, _policy_name(policies, behavior))
        if target_version.needs_player(policy.spec) and policy.spec.fits(spec):
            policy.spec = unity.in_scene(policy.spec, spec)


def _policy_name(policies: Mapping[str, Policy], behavior: str) -> str:
    """A policy that self-play trained has no team in its name, and serves on every team."""
    return behavior if behavior in policies else without_team(behavior)


class _Quotas:
    def __init__(self, count: int) -> None:
        self.episodes: list[EpisodeResult] = []
        self._count, self._tracker = count, EpisodeTracker()
        self._remaining: dict[int, int] = {}  # by slot

    def add(self, step: Step) -> list[EpisodeResult]:
        """Return the episodes that the step ended, and that are within their quotas."""
        counted = [ended for ended in self._tracker.add(step) if self._remaining.get(ended.slot)]
        for episode in counted:
            self._remaining[episode.slot] -= 1
        self.episodes += counted
        playing = np.flatnonzero(self._tracker.lengths).tolist()
        # Assign quotas at the start, and again if all agents that have one have left the scene.
        if playing and not any(self._remaining.get(slot) for slot in playing):
            each, extra = divmod(self._count - len(self.episodes), len(playing))
            self._remaining = {slot: each + (rank < extra) for rank, slot in enumerate(playing)}
        return counted
