"""Loss-adjusted prioritized replay (arXiv 2007.06049), and the episodes that assess a policy."""

import math
from collections.abc import Iterator
from typing import Literal

import numpy as np

from ...batches import Transitions
from ...contract import Step
from ...experience.buffer import BufferSpec, InputPipeline, Relabel, total_rewards
from ...experience.expert import ExpertBuffer
from ...experience.priorities import Priorities
from ...experience.replay import ReplayBuffer
from ...experience.tape import grown
from ...state_keys import state_keys
from .settings import TD7Settings

# What becomes of the candidate, which is the copy of the actor that collects experience.
Verdict = Literal["hold", "replace", "accept"]


class Assessment:
    """A candidate is accepted if its worst episode is no worse than that of the last one accepted.

    Only episodes that it played from their start count.
    """

    STATE = state_keys("has_begun", "returns", "episodes", "worst", "best")

    def __init__(self) -> None:
        self.has_begun = False
        self.returns = np.zeros(0)  # by slot, or infinite if the episode does not count
        self.episodes, self.worst, self.best = 0, math.inf, -math.inf

    def add(self, step: Step) -> None:
        endings, rewards = len(step.terminated), total_rewards(step)
        self.returns = grown(self.returns, int(step.slots.max(initial=0)) + 1, math.inf)
        ended = self.returns[step.slots[:endings]] + rewards[:endings]
        self.episodes += int(np.isfinite(ended).sum())
        self.worst = float(ended.min(initial=self.worst))
        self.returns[step.slots[:endings]] = 0
        self.returns[step.slots[endings:]] += rewards[endings:]

    def verdict(self, episodes: int) -> Verdict:
        verdict: Verdict = "replace"
        if self.has_begun and self.worst >= self.best:
            if self.episodes < episodes:
                return "hold"
            verdict, self.best = "accept", self.worst
        self.episodes, self.worst, self.returns[:] = 0, math.inf, math.inf
        return verdict


class AssessingReplayBuffer(ReplayBuffer):
    """Each batch's `extras` have the `verdict`, and whether any candidate `was_accepted`."""

    STATE = state_keys("assessment")
    _settings: TD7Settings

    def __init__(
        self,
        columns: BufferSpec,
        pipeline: InputPipeline,
        settings: TD7Settings,
        expert: ExpertBuffer | None = None,
    ) -> None:
        super().__init__(columns, pipeline, settings, expert)
        self.assessment = Assessment()

    def add(self, step: Step, memory: np.ndarray | None = None) -> None:
        super().add(step, memory)
        self.assessment.add(step)

    def abandon(self, slots: slice) -> None:
        super().abandon(slots)
        self.assessment.returns[slots] = math.inf

    def batches(
        self, progress: float, limit: float, relabel: Relabel | None
    ) -> Iterator[Transitions]:
        settings, assessment = self._settings, self.assessment
        if self.priorities and self.frames % settings.target_period < self.new_frames:
            self.priorities.highest = max(float(self.priorities.levels[0].max()), 1.0)
        for batch in super().batches(progress, limit, relabel):
            verdict = assessment.verdict(settings.assessment_episodes)
            assessment.has_begun = progress >= settings.assessment_start
            was_accepted = assessment.has_begun and assessment.best > -math.inf
            yield batch._replace(extras={"verdict": verdict, "was_accepted": was_accepted})

    def _sample(self, count: int, progress: float) -> tuple[np.ndarray, np.ndarray]:
        """The Huber loss takes the place of importance weights."""
        return super()._sample(count, progress)[0], np.ones(count, np.float32)

    def _prioritize(self, priorities: Priorities, rows: np.ndarray, errors: np.ndarray) -> None:
        """Rows in the quadratic part of the loss are all sampled alike."""
        super()._prioritize(priorities, rows, np.maximum(errors / self._settings.huber, 1))

    def _update_normalizer(self) -> None:
        """New statistics would change a policy that has been assessed."""
        if not (self.assessment.has_begun and self._pipeline.has_statistics()):
            super()._update_normalizer()
