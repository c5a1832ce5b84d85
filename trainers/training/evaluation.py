"""Playing a policy without learning: likeliest actions, frozen normalizers."""

import copy
import itertools
import logging
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from .. import unity
from ..checkpoint.format import for_behavior
from ..checkpoint.policies import require_fit
from ..contract import Env, Step, UserError, without_team
from ..demonstrations.recorder import Recorder
from ..experience.recurrent_state import RecurrentState
from ..export import target_version
from ..policies.actor import Actor
from ..policies.policy import Policy
from ..reports.mp4 import encode
from .episodes import EpisodeResult, EpisodeTracker

_MOST_FPS = 30


def play(
    policies: Mapping[str, Policy], env: Env, recorders: Mapping[str, Recorder] | None = None
) -> Iterator[Mapping[str, Step]]:
    """Reset the environment, and yield every tick from then on. `recorders` hear the actions."""
    actors: dict[str, Actor] = {}
    recurrent_state: dict[str, RecurrentState] = {}
    steps = env.reset()
    while True:
        for behavior in steps.keys() - actors.keys():
            policy = copy.copy(for_behavior(policies, _brain(policies, behavior)))
            spec = env.specs[behavior]
            require_fit(policy.spec, behavior, spec)
            policy.spec = unity.in_scene(policy.spec, spec)  # with this one's action bounds
            actors[behavior] = policy.actor()
            recurrent_state[behavior] = RecurrentState(policy.memory_width)
        yield steps
        actions = {}
        for behavior, step in steps.items():
            recurrent_state[behavior].observe(step)
            if len(step.slots) > len(step.terminated):
                slots, choices, actions[behavior] = actors[behavior].act(
                    step, recurrent_state[behavior]
                )
                recurrent_state[behavior].store(slots, choices)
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
    """`count` episodes of each behavior, or with a notice as many as can be had.

    Every agent plays its share. Taking the first to finish would favour short episodes.
    If there is a dictionary of `recorders`, each behavior gets one, with the episodes that count.
    """
    shares: dict[str, _Shares] = {}
    last_counted, problem = 0, None
    try:
        for tick, steps in enumerate(play(policies, env, recorders)):
            for name, step in steps.items():
                if name not in shares:
                    shares[name] = _Shares(count)
                    if recorders is not None:
                        recorders[name] = Recorder(env.specs[name])
                counted = shares[name].add(step)
                last_counted = tick if counted else last_counted
                if recorders:
                    recorders[name].add(step, [it.slot for it in counted])
            owing = [name for name, it in shares.items() if len(it.episodes) < count]
            seen = {_brain(policies, name) for name in shares}
            unseen = policies.keys() - seen if len(policies) > 1 else set()
            if not (owing or unseen):
                break
            if not owing and tick > 2 * last_counted + 100:  # as long again as the others took
                problem = UserError(f"{', '.join(sorted(unseen))} never appeared.")
                break
            if tick - last_counted >= patience:
                problem = UserError(
                    f"No episode of {', '.join(owing)} ended in {patience:,} steps. "
                    "Limit them with --max-step."
                )
                break
    except EOFError as stop:  # a person stopped the game
        problem = UserError(str(stop))
    played = {behavior: it.episodes for behavior, it in shares.items() if it.episodes}
    if problem and not played:
        raise problem
    if problem:
        logging.getLogger("troupe").warning("%s The scores are of the episodes so far.", problem)
    return played


def record_video(policies: Mapping[str, Policy], env: Env, path: Path, seconds: float) -> None:
    """Reset the environment and film the policies at play."""
    every = math.ceil(env.fps / _MOST_FPS)
    ticks = itertools.islice(play(policies, env), 0, max(math.ceil(seconds * env.fps), 1), every)
    encode((env.render() for _ in ticks), path, env.fps / every)


def meet(policies: Mapping[str, Policy], env: Env) -> None:
    """Let stored brains learn from a Unity scene what they do not know of their own layouts."""
    for behavior, spec in env.specs.items():
        policy = for_behavior(policies, _brain(policies, behavior))
        if target_version.is_in_doubt(policy.spec) and policy.spec.fits(spec):
            policy.spec = unity.in_scene(policy.spec, spec)


def _brain(policies: Mapping[str, Policy], behavior: str) -> str:
    """One that self-play made serves on every team."""
    return behavior if behavior in policies else without_team(behavior)


class _Shares:
    def __init__(self, count: int) -> None:
        self.episodes: list[EpisodeResult] = []
        self._count, self._tally = count, EpisodeTracker()
        self._owed: dict[int, int] = {}  # by slot

    def add(self, step: Step) -> list[EpisodeResult]:
        """Those that the step ended, and that count."""
        counted = [it for it in self._tally.add(step) if self._owed.get(it.slot)]
        for episode in counted:
            self._owed[episode.slot] -= 1
        self.episodes += counted
        playing = np.flatnonzero(self._tally.lengths).tolist()
        # Deal at the start, and again if all who still owe have left the scene.
        if playing and not any(self._owed.get(slot) for slot in playing):
            each, extra = divmod(self._count - len(self.episodes), len(playing))
            self._owed = {slot: each + (rank < extra) for rank, slot in enumerate(playing)}
        return counted
