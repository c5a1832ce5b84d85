"""Scoring frozen policies on whole episodes."""

import contextlib
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from ..contract import Env, Step, UserError, warn
from ..demonstrations.recorder import Recorder
from ..policies import wrappers
from ..policies.policy import Policy
from .playing import action_random, play, policy_name
from .scores.episodes import EpisodeResult, EpisodeTracker
from .scores.groups import GroupTracker
from .scores.summary import Scores, mean_or_none

MAX_STEPS = 100_000  # of an episode in a test


def score_policies(
    policies: Mapping[str, Policy],
    env: Env,
    episodes: int,
    sample: bool | None = None,
    seed: int = 0,
    recorders: dict[str, Recorder] | None = None,
) -> Scores:
    """Test `episodes` of each behavior, or warn and score as many as were possible."""
    evaluation = Evaluation(policies, env, action_random(env.kind, sample, seed))
    problem = evaluation.play(episodes, MAX_STEPS, recorders)
    if not any(each.is_complete for own in evaluation.episodes.values() for each in own):
        raise UserError(problem)
    if problem:
        warn("%s The scores are of the episodes so far.", problem)
    return evaluation.scores()


def score_until_stopped(
    policies: Mapping[str, Policy], env: Env, sample: bool | None = None, seed: int = 0
) -> Scores | None:
    """Play until a person stops the game or presses Ctrl-C, and score the episodes that ended."""
    trackers: dict[str, EpisodeTracker] = defaultdict(EpisodeTracker)
    episodes: dict[str, list[EpisodeResult]] = defaultdict(list)
    with contextlib.suppress(EOFError, KeyboardInterrupt):
        for steps in play(policies, env, action_random(env.kind, sample, seed)):
            for name, step in steps.items():
                episodes[name] += trackers[name].add(step)
    behaviors = {name: Scores.of(own) for name, own in episodes.items() if own}
    return Scores.of_behaviors(behaviors, {}) if behaviors else None


class Evaluation:
    """The episodes of one or more calls to `play`."""

    def __init__(
        self, policies: Mapping[str, Policy], env: Env, random: np.random.Generator | None
    ) -> None:
        self._policies, self._env, self._random = policies, env, random
        self.episodes: dict[str, list[EpisodeResult]] = defaultdict(list)  # by behavior
        self.frames = 0  # all that were played, including those beyond the quotas
        self._wanted = 0
        self._group_returns: dict[str, list[float]] = defaultdict(list)
        self._final_info: dict[str, list[float]] = defaultdict(list)  # of the episodes that count
        env.statistics()  # to discard those of earlier steps

    def play(
        self,
        count: int,
        max_steps: int,
        recorders: dict[str, Recorder] | None = None,
        on_tick: Callable[[], None] = lambda: None,
    ) -> str | None:
        """Play `count` episodes of each behavior. Returns why not, if that was impossible.

        Each agent has a quota, since taking the first episodes to end would favor short ones.
        For the same reason, an episode that outlasts `max_steps` counts as far as it has come.
        If `recorders` is given, it gets a recorder for each behavior, with the episodes that count.
        """
        with wrappers.frozen([policy.spec for policy in self._policies.values()], self._env):
            return self._play(count, max_steps, recorders, on_tick)

    def _play(
        self,
        count: int,
        max_steps: int,
        recorders: dict[str, Recorder] | None,
        on_tick: Callable[[], None],
    ) -> str | None:
        self._wanted += count
        quotas: dict[str, _Quotas] = {}
        groups, awaited = GroupTracker(), set[int]()
        last_counted, problem = 0, None
        frozen = None if recorders is None else self._env.wrapper_state()
        try:
            for tick, steps in enumerate(play(self._policies, self._env, self._random, recorders)):
                on_tick()
                for name, step in steps.items():
                    if name not in quotas:
                        quotas[name] = _Quotas(count)
                        if recorders is not None:
                            spec = self._env.specs[name]
                            recorders[name] = Recorder(replace(spec, wrappers=frozen))
                    self.frames += len(step.slots)
                    if counted := quotas[name].add(step):
                        last_counted = tick
                        self.episodes[name] += counted
                        self._add_final_info(step, counted)
                    if recorders:
                        recorders[name].add(step, [episode.slot for episode in counted])
                for behaviors, episode in groups.add(steps):
                    for name in behaviors if episode.slot in awaited else ():
                        self._group_returns[name].append(episode.total)
                    awaited.discard(episode.slot)
                unfinished = {name: quota for name, quota in quotas.items() if quota.missing}
                if unfinished:
                    awaited.update(groups.groups)
                    if tick - last_counted < MAX_STEPS and (
                        tick < max_steps
                        or not all(quota.outlasts(max_steps) for quota in unfinished.values())
                    ):
                        continue
                    for name, quota in unfinished.items():
                        self.episodes[name] += quota.open_episodes()
                    amount = "Not every" if last_counted else "No"
                    return (
                        f"{amount} episode of {', '.join(unfinished)} ended in {max_steps:,} "
                        "steps. Limit them with --max-step."
                    )
                seen = {policy_name(self._policies, name) for name in quotas}
                unseen = self._policies.keys() - seen if len(self._policies) > 1 else set()
                problem = f"{', '.join(sorted(unseen))} never appeared." if unseen else None
                # Wait for an unseen behavior, or a group, as long again as the rest took.
                if not (unseen or awaited) or tick > 2 * last_counted + 100:
                    break
        except EOFError as stop:  # a person stopped the game
            return str(stop)
        return problem

    def return_scores(self) -> Scores:
        """The scores so far, without the environment's statistics, which can be read only once."""
        return self._scores({})

    def scores(self) -> Scores:
        final = {f"info/{name}": mean_or_none(own) for name, own in self._final_info.items()}
        known = {name: mean for name, mean in final.items() if mean is not None}
        return self._scores({**self._env.statistics(), **known})

    def _add_final_info(self, step: Step, counted: list[EpisodeResult]) -> None:
        rows = np.isin(step.slots[: len(step.terminated)], [episode.slot for episode in counted])
        for name, values in (step.final_info or {}).items():
            self._final_info[name] += filter(math.isfinite, values[rows].tolist())

    def _scores(self, info: Mapping[str, float]) -> Scores:
        behaviors = {
            name: replace(
                Scores.of(episodes),
                incomplete=1 - sum(episode.is_complete for episode in episodes) / self._wanted,
                group_return_mean=mean_or_none(self._group_returns[name]),
            )
            for name, episodes in self.episodes.items()
            if episodes
        }
        if not behaviors:
            raise UserError("No agent played an episode.")
        return Scores.of_behaviors(behaviors, {k: v for k, v in info.items() if math.isfinite(v)})


class _Quotas:
    def __init__(self, count: int) -> None:
        self.missing, self._tracker = count, EpisodeTracker()
        self._remaining: dict[int, int] = {}  # by slot

    def add(self, step: Step) -> list[EpisodeResult]:
        """Return the episodes that the step ended, and that are within their quotas."""
        ended = self._tracker.add(step)
        counted = [episode for episode in ended if self._remaining.get(episode.slot)]
        for episode in counted:
            self._remaining[episode.slot] -= 1
        self.missing -= len(counted)
        if ended or not self._remaining:
            playing = np.flatnonzero(self._tracker.lengths).tolist()
            # Assign quotas at the start, and again if all agents that have one have left the scene.
            if not any(self._remaining.get(slot) for slot in playing):
                each, extra = divmod(self.missing, max(len(playing), 1))
                self._remaining = {slot: each + (rank < extra) for rank, slot in enumerate(playing)}
        return counted

    def open_episodes(self) -> list[EpisodeResult]:
        return [each for each in self._tracker.open_episodes() if self._remaining.get(each.slot)]

    def outlasts(self, steps: int) -> bool:
        """Whether all the episodes that it waits for have taken so many steps."""
        lengths = self._tracker.lengths
        awaited = [
            lengths[slot] for slot, left in self._remaining.items() if left and lengths[slot]
        ]
        return min(awaited, default=0) > steps
