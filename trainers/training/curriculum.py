"""The current lesson of each environment parameter, and sending its value to the environment."""

import statistics
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from ..config.parameters import CompletionCriteria, Lesson, Value
from ..config.schema import Config, covers
from ..contract import UserError, draw, warn
from .collector import EnvInfo
from .learners import Learners
from .scores.summary import MAX_INCOMPLETE


@dataclass
class LessonState:
    """Checkpoints store these fields by name."""

    lesson: int = 0
    # Each behavior's count of episodes when any lesson last changed.
    began: dict[str, int] = field(default_factory=dict)
    reward: float | None = None  # smoothed

    def meets(
        self, goal: CompletionCriteria, learners: Learners, progress: Callable[[str], float]
    ) -> bool:
        """Check the goal, and update the smoothed reward."""
        names = [name for name in learners if not goal.behavior or covers(goal.behavior, name)]
        counts = {name: learners[name].episodes - self.began.get(name, 0) for name in names}
        if not names or sum(counts.values()) < goal.min_lesson_length:
            return False
        if goal.measure == "progress":
            return min(map(progress, names)) > goal.threshold
        scores = [*filter(None, (learners.scores(name, goal.episodes, own=True) for name in names))]
        if not scores or any(own.incomplete > MAX_INCOMPLETE for own in scores):
            return False
        mean = statistics.fmean(
            [own.return_mean for own in scores], [own.episodes for own in scores]
        )
        # The first mean has nothing to be blended with.
        blend = 0.25 if goal.signal_smoothing and self.reward is not None else 0.0
        self.reward = blend * (self.reward or 0.0) + (1 - blend) * mean
        return self.reward > goal.threshold


class Curriculum:
    def __init__(self, config: Config, saved: Mapping[str, Any] | None = None) -> None:
        """`saved` is the result of an earlier call to `state`."""
        saved = saved or {"drawn_at": 0, "places": {}}
        self._lessons, self._seed = config.parameters, config.run.seed
        self._interval = config.run.resampling_interval
        self._drawn_at: int = saved["drawn_at"]  # episodes
        self._states = {key: LessonState(**saved["places"].get(key, {})) for key in self._lessons}
        for name, state in self._states.items():  # the user may have removed lessons
            state.lesson = min(state.lesson, len(self._lessons[name]) - 1)

    def values(self) -> dict[str, Value]:
        """The current value of each parameter."""
        values = {name: self._lesson(name).value for name in self._lessons}
        if not self._interval:  # the Unity player samples, each time that the game reads one
            return values
        return {
            name: draw(value, np.random.default_rng([self._seed, self._drawn_at, index]))
            for index, (name, value) in enumerate(values.items())
        }

    def send(self, env: EnvInfo, restart: bool = False) -> None:
        if self._lessons:
            env.set_parameters(self.values(), restart)

    def resample(self, env: EnvInfo, learners: Learners) -> None:
        """With a resampling interval, draw new values once each agent has reset that often."""
        if self._interval:
            episodes = sum(learner.episodes for learner in learners.values())
            agents = max(sum(learner.agents for learner in learners.values()), 1)
            if episodes - self._drawn_at >= self._interval * agents:
                self._drawn_at = episodes
                self.send(env)

    def advance(self, env: EnvInfo, learners: Learners, progress: Callable[[str], float]) -> None:
        """Move on from each lesson whose goal is met."""
        met = {
            name: goal
            for name, state in self._states.items()
            if (goal := self._lesson(name).goal) and state.meets(goal, learners, progress)
        }
        if not met:
            return
        # The task has changed for every parameter, so no earlier episode counts for any.
        episodes = {behavior: learner.episodes for behavior, learner in learners.items()}
        for name, state in self._states.items():
            self._states[name] = LessonState(state.lesson + (name in met), episodes)
        learners.forget_scores()
        self.send(env, restart=any(goal.require_reset for goal in met.values()))
        for name in met:
            warn("%s is at %s.", name, self._lesson(name).name)

    def lessons(self) -> dict[str, int]:
        """The number of the current lesson, for each parameter that has several."""
        names = [name for name, lessons in self._lessons.items() if len(lessons) > 1]
        return {name: self._states[name].lesson for name in names}

    def is_complete(self) -> bool:
        """Whether every parameter is at its last lesson."""
        return all(at == len(self._lessons[name]) - 1 for name, at in self.lessons().items())

    def state(self) -> dict[str, Any]:
        states = {name: asdict(state) for name, state in self._states.items()}
        return {"drawn_at": self._drawn_at, "places": states}

    def _lesson(self, name: str) -> Lesson:
        return self._lessons[name][self._states[name].lesson]


def require_budget(config: Config) -> None:
    run = config.run
    own = (behavior.frames for behavior in config.behaviors.values())
    if any([run.frames, run.updates, run.episodes, run.seconds, *own]):
        return
    for name, lessons in config.parameters.items():
        if any(lesson.goal and lesson.goal.measure == "progress" for lesson in lessons):
            raise UserError(
                f"The curriculum of {name} advances by progress, and the run has no budget. "
                "Give one, as with --train-frame."
            )
