"""Which lesson each environment parameter is at, and telling the game."""

from __future__ import annotations

import logging
import statistics
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ..config.parameters import Goal, Lesson, Value, draw
from ..config.schema import Config, covers
from ..contract import UserError
from .learner import Learner

if TYPE_CHECKING:
    from .collector import EnvInfo


@dataclass
class Place:
    lesson: int = 0
    began: dict[str, int] = field(default_factory=dict)  # episodes by the last change of any lesson
    reward: float | None = None  # smoothed


class Curriculum:
    def __init__(self, config: Config, saved: Mapping[str, Any] | None = None) -> None:
        """`saved` is an earlier `state`."""
        saved = saved or {"drawn_at": 0, "places": {}}
        self._lessons, self._seed = config.parameters, config.run.seed
        self._interval = config.run.resampling_interval
        self._drawn_at: int = saved["drawn_at"]  # episodes
        self._places = {name: Place(**saved["places"].get(name, {})) for name in self._lessons}
        for name, place in self._places.items():  # the file may have been edited
            place.lesson = min(place.lesson, len(self._lessons[name]) - 1)

    def values(self) -> dict[str, Value]:
        """What the game should have now."""
        values = {name: self._lesson(name).value for name in self._lessons}
        if not self._interval:  # the player draws, each time that the game asks
            return values
        return {
            name: draw(value, np.random.default_rng([self._seed, self._drawn_at, index]))
            for index, (name, value) in enumerate(values.items())
        }

    def tell(self, env: EnvInfo, restart: bool = False) -> None:
        if self._lessons:
            env.set_parameters(self.values(), restart)

    def resample(self, env: EnvInfo, learners: Mapping[str, Learner]) -> None:
        """With a resampling interval, draw anew once the agents have each reset that often."""
        if self._interval:
            episodes = sum(it.episodes for it in learners.values())
            agents = max(sum(it.agents for it in learners.values()), 1)
            if episodes - self._drawn_at >= self._interval * agents:
                self._drawn_at = episodes
                self.tell(env)

    def advance(
        self, env: EnvInfo, learners: Mapping[str, Learner], progress: Callable[[str], float]
    ) -> None:
        """Move on from each lesson whose goal is met."""
        met = {
            name: goal
            for name, place in self._places.items()
            if (goal := self._lesson(name).goal) and _is_met(goal, place, learners, progress)
        }
        if not met:
            return
        # The task has changed for every parameter, so no earlier episode counts for any.
        began = {behavior: it.episodes for behavior, it in learners.items()}
        for name, place in self._places.items():
            self._places[name] = Place(place.lesson + (name in met), began)
        self.tell(env, restart=any(goal.require_reset for goal in met.values()))
        for name in met:
            logging.getLogger("troupe").warning("%s is at %s.", name, self._lesson(name).name)

    def lessons(self) -> dict[str, int]:
        """The lesson's number, for each parameter that has several."""
        return {name: it.lesson for name, it in self._places.items() if self._lessons[name][1:]}

    def state(self) -> dict[str, Any]:
        places = {name: asdict(place) for name, place in self._places.items()}
        return {"drawn_at": self._drawn_at, "places": places}

    def _lesson(self, name: str) -> Lesson:
        return self._lessons[name][self._places[name].lesson]


def require_budget(config: Config) -> None:
    run = config.run
    own = (brain.frames for brain in config.behaviors.values())
    if any([run.frames, run.updates, run.episodes, run.seconds, *own]):
        return
    for name, lessons in config.parameters.items():
        if any(it.goal and it.goal.measure == "progress" for it in lessons):
            raise UserError(
                f"The curriculum of {name} goes by progress, and the run has no budget. "
                "Give one, as with --train-frame."
            )


def _is_met(
    goal: Goal, place: Place, learners: Mapping[str, Learner], progress: Callable[[str], float]
) -> bool:
    judged = [name for name in learners if not goal.behavior or covers(goal.behavior, name)]
    counts = {name: learners[name].episodes - place.began.get(name, 0) for name in judged}
    if not judged or sum(counts.values()) < goal.min_lesson_length:
        return False
    if goal.measure == "progress":
        return min(map(progress, judged)) > goal.threshold
    recent = {name: min(count, goal.episodes) for name, count in counts.items() if count}
    returns = [it for name, n in recent.items() for it in [*learners[name].own_returns][-n:]]
    if not returns:
        return False
    reward = statistics.fmean(returns)
    # The first mean has nothing to be blended with.
    blend = 0.25 if goal.signal_smoothing and place.reward is not None else 0.0
    place.reward = blend * (place.reward or 0.0) + (1 - blend) * reward
    return place.reward > goal.threshold
