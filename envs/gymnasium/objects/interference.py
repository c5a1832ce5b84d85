"""Testing whether one copy of an environment changes another's episodes.

The one plays an episode alone, and then the same episode while the other plays.
"""

import time
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import Any

import numpy as np

from ...batch import Array, Env, Spec, Step
from ...errors import UserError
from ...runtime.watchdog import NoAnswer

_MIN_STEPS, _MAX_STEPS, _SECONDS = 3, 50, 0.25  # the length of a trial
_CONFIRMATIONS = 5  # of a difference, since an environment that is not seeded may repeat by luck

Steps = Mapping[str, Step]


class Finding(Enum):
    INDEPENDENT = auto()
    SHARED = auto()
    UNREPEATABLE = auto()
    BROKEN = auto()  # it fails even alone, which training will report


class _OtherFailed(Exception):
    """Not a UserError, which would pass for a failure of the copy that is measured."""


def compare(measured: Env, other: Env) -> tuple[Finding, str | None]:
    """Each has one copy. Return the finding, and the other's error if only that one fails."""
    try:
        # The second reset's snapshot also holds the generators that a seed does not reach.
        for _ in range(2):
            trial = _Trial(measured)
            if trial.play() == trial.expected:
                return _confirm(trial, other), None
        _Player(other).reset()
    except _OtherFailed as failure:
        return Finding.SHARED, str(failure)
    except NoAnswer:
        raise
    except UserError:
        return Finding.BROKEN, None
    return Finding.UNREPEATABLE, None


def _confirm(trial: "_Trial", other: Env) -> Finding:
    player = _Player(other)

    def differs() -> bool:
        try:
            return trial.play(player) != trial.expected
        except UserError:  # which it did not raise alone
            return True

    if not differs():
        return Finding.INDEPENDENT
    differences = 0
    for _ in range(_CONFIRMATIONS):
        if trial.play() != trial.expected:
            return Finding.UNREPEATABLE
        differences += differs()
    return Finding.SHARED if 2 * differences > _CONFIRMATIONS else Finding.UNREPEATABLE


class _Trial:
    """The same random actions, from the same start."""

    def __init__(self, env: Env) -> None:
        self._env, self._first = env, env.reset()
        self._start = env.snapshot()
        self.expected: list[bytes] = []
        deadline = time.perf_counter() + _SECONDS
        for result in self._results(_MAX_STEPS, None):
            self.expected.append(result)
            if len(self.expected) >= _MIN_STEPS and time.perf_counter() > deadline:
                break

    def play(self, other: "_Player | None" = None) -> list[bytes] | None:
        if not self._env.rewind(self._start):
            return None
        return [*self._results(len(self.expected), other)]

    def _results(self, count: int, other: "_Player | None") -> Iterator[bytes]:
        random, steps = np.random.default_rng(0), self._first
        for tick in range(count):
            if other and tick.bit_count() <= 1:  # a reset may be all that writes the shared state
                other.reset()
            if other:
                other.step()
            steps = self._env.step(_random_actions(self._env, steps, random))
            yield b"".join(part.tobytes() for step in steps.values() for part in _parts(step))


class _Player:
    """Plays the other copy."""

    def __init__(self, env: Env) -> None:
        self._env, self._random = env, np.random.default_rng(1)
        self._steps: Steps = {}

    def reset(self) -> None:
        self._call(self._env.reset)

    def step(self) -> None:
        self._call(self._env.step, _random_actions(self._env, self._steps, self._random))

    def _call(self, method: Any, *arguments: object) -> None:
        try:
            self._steps = method(*arguments)
        except UserError as error:
            raise _OtherFailed(error) from None


def _parts(step: Step) -> list[Array]:
    return [step.slots, *step.observations.values(), step.rewards, step.terminated]


def _random_actions(env: Env, steps: Steps, random: np.random.Generator) -> dict[str, Array]:
    return {name: _sample(env.specs[name], step, random) for name, step in steps.items()}


def _sample(spec: Spec, step: Step, random: np.random.Generator) -> Array:
    """Return an allowed action for each waiting row. An unbounded one stays near 0."""
    waiting = slice(len(step.terminated), None)
    rows, center = len(step.slots[waiting]), np.clip(0, spec.low, spec.high)
    low, high = np.maximum(spec.low, center - 1), np.minimum(spec.high, center + 1)
    columns = [random.uniform(low, high, (rows, spec.continuous))]
    scores = random.random((rows, sum(spec.branches)))
    if step.masks is not None:
        scores += step.masks[waiting]
    branches = np.split(scores, np.cumsum(spec.branches, dtype=int), axis=1)[:-1]
    columns += [branch.argmax(1)[:, None] for branch in branches]
    return np.hstack(columns).astype(np.float32)
