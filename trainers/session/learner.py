"""One behavior's brain in training: it acts, remembers and learns."""

from __future__ import annotations

import math
import zlib
from collections import deque
from typing import TYPE_CHECKING

import numpy as np
import torch

from .. import algorithms
from ..errors import UserError
from ..layout import Layout
from ..networks.actor import Actor
from .config import Config
from .episodes import Tally

if TYPE_CHECKING:
    from envs.batch import Step

WINDOW = 100  # episodes in the running score


class Learner:
    def __init__(self, behavior: str, layout: Layout, config: Config) -> None:
        brain = config.brain(behavior)
        _require_support(brain.algorithm, behavior, layout)
        kind = algorithms.find(brain.algorithm)
        self.random = np.random.default_rng([config.run.seed, zlib.crc32(behavior.encode())])
        generator = torch.Generator().manual_seed(int(self.random.integers(2**63)))
        self.algorithm = kind(layout, brain.settings, generator)
        self.frames = self.updates = self.episodes = 0
        self.returns: deque[float] = deque(maxlen=WINDOW)
        self.lengths: deque[int] = deque(maxlen=WINDOW)
        self._behavior = behavior
        self._experience = kind.feeds_on(self.algorithm.policy, brain.settings)
        self._tally = Tally()
        self._actor: Actor | None = None

    @property
    def agents(self) -> int:
        """The most that have been in play at once."""
        return len(self._tally.lengths)

    def observe(self, step: Step) -> bool:
        """Take in a step, and say whether it is time to learn."""
        for episode in self._tally.add(step):
            self.episodes += 1
            self.returns.extend([episode.total] * math.isfinite(episode.total))
            self.lengths.append(episode.length)
        self._experience.add(step)
        return self._experience.ready()

    def act(self, step: Step) -> np.ndarray:
        """Actions for the step's waiting agents."""
        self._actor = self._actor or Actor(self.algorithm.policy, self.random)
        endings = len(step.terminated)
        choices, actions = self._actor(step.observations, step.masks, endings)
        self._experience.tape.record(step.slots[endings:], choices)
        self.frames += len(actions)
        return actions

    def forget(self) -> None:
        """Drop what it would have learned from."""
        self._experience.tape.clear()

    def require_finite(self) -> None:
        if column := self._experience.tape.not_finite():
            raise UserError(
                f"The environment gave '{self._behavior}' NaN or infinity in {column}. "
                "Fix that, then --resume from the last checkpoint."
            )

    def learn(self, progress: float) -> dict[str, float]:
        with self._experience.batch() as batch:
            metrics = self.algorithm.update(batch, progress)
        if not all(map(math.isfinite, metrics.values())):
            raise UserError(
                f"Learning diverged for '{self._behavior}' at update {self.updates + 1}. "
                "Lower lr, then --resume from the last checkpoint."
            )
        self.updates += 1
        self._actor = None
        return metrics


def _require_support(algorithm: str, behavior: str, layout: Layout) -> None:
    kinds = layout.action_kinds
    if not kinds:
        raise UserError(f"'{behavior}' has no actions to learn. Give it at least one.")
    if 0 in layout.branches:
        raise UserError(
            f"Discrete branch {layout.branches.index(0)} of '{behavior}' has size 0. "
            "Give it some choices, or remove it."
        )
    if not any(math.prod(sensor.shape) for sensor in layout.observations.values()):
        raise UserError(f"'{behavior}' has no observations. Give it at least one sensor.")
    if missing := kinds - set(algorithms.find(algorithm).actions):
        able = [name for name in algorithms.CLASSES if kinds <= set(algorithms.find(name).actions)]
        raise UserError(
            f"{algorithm} cannot learn the {missing.pop()} actions of '{behavior}'. "
            f"Choose {', '.join(able)}."
        )
