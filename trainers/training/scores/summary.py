"""`Scores`: how well a policy does, from a set of episodes."""

import math
import statistics
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from .episodes import EpisodeResult

EVALUATION, TRAINING = "evaluation", "training"
MAX_INCOMPLETE = 0.1  # the fraction of unfinished episodes beyond which a score is only a bound
# A score is checked many times in a run, so luck alone would soon carry a few episodes over a
# target. So many episodes are trusted as they are, and fewer must clear it by a margin.
TRUSTED_EPISODES, MIN_EPISODES, STANDARD_ERRORS = 100, 20, 4
_MEANS = ["return_mean", "length_mean", "ended_early", "incomplete", "success_rate"]
_MEANS += ["group_return_mean", "elo"]


@dataclass(frozen=True)
class Scores:
    """The scores of one behavior, or the mean of those in `behaviors`."""

    episodes: int
    frames: int
    return_mean: float
    return_std: float
    return_min: float
    length_mean: float
    ended_early: float  # the fraction of episodes that ended before any time limit
    incomplete: float = 0.0  # the fraction that had not ended, and count with their return so far
    success_rate: float | None = None
    group_return_mean: float | None = None
    elo: float | None = None
    source: str = EVALUATION
    info: Mapping[str, float] = field(default_factory=dict)  # the environment's own means
    behaviors: Mapping[str, "Scores"] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, episodes: Sequence[EpisodeResult], weights: np.ndarray | None = None) -> Self:
        _, totals, lengths, terminated, _, successes, complete = zip(*episodes, strict=True)
        weights = np.ones(len(episodes)) if weights is None else weights

        def mean(values: Any) -> float:
            values = np.asarray(values, float)  # centered, so that equal values give just that
            return float(values[0] + weights.dot(values - values[0]) / weights.sum())

        average = mean(totals)
        # Some environments report success only where there is one.
        has_successes = any(success is not None for success in successes)
        return cls(
            episodes=len(episodes),
            frames=sum(lengths),
            return_mean=average,
            return_std=math.sqrt(max(mean(np.square(np.subtract(totals, average))), 0)),
            return_min=min(totals),
            length_mean=mean(lengths),
            ended_early=mean(terminated),
            incomplete=mean(np.logical_not(complete)),
            success_rate=mean([*map(bool, successes)]) if has_successes else None,
        )

    @classmethod
    def of_behaviors(cls, behaviors: Mapping[str, Self], info: Mapping[str, float]) -> Self:
        """Every behavior counts equally, however many episodes it has."""
        parts = [*behaviors.values()]

        def mean(name: str) -> Any:
            return mean_or_none([own for part in parts if (own := getattr(part, name)) is not None])

        average = mean("return_mean")
        squares = [part.return_std**2 + (part.return_mean - average) ** 2 for part in parts]
        return replace(
            parts[0],
            episodes=sum(part.episodes for part in parts),
            frames=sum(part.frames for part in parts),
            return_std=math.sqrt(statistics.fmean(squares)),
            return_min=min(part.return_min for part in parts),
            info={name.removeprefix("info/"): value for name, value in info.items()},
            behaviors=dict(behaviors),
            **{name: mean(name) for name in _MEANS},
        )

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild the result of `dataclasses.asdict`."""
        behaviors = {name: cls.from_data(own) for name, own in data["behaviors"].items()}
        return cls(**{**data, "behaviors": behaviors})

    @property
    def standard_error(self) -> float:
        return self.return_std / math.sqrt(max(self.episodes - 1, 1))

    @property
    def may_be_too_high(self) -> bool:
        return may_be_too_high(self.return_mean, self.incomplete)

    def confirms(self, target: float) -> bool:
        """Whether the mean return is at least `target`, and not by luck."""
        margin = 0 if self.episodes >= TRUSTED_EPISODES else STANDARD_ERRORS * self.standard_error
        return self.episodes >= MIN_EPISODES and self.return_mean - margin >= target

    def __str__(self) -> str:
        parts = [
            f"{self.episodes} episodes: return {self.return_mean:.2f} +- {self.return_std:.2f}",
            f"worst {self.return_min:.2f}",
            f"length {self.length_mean:.1f}",
            f"{self.ended_early:.0%} ended early",
        ]
        if self.success_rate is not None:
            parts.append(f"{self.success_rate:.0%} succeeded")
        if self.group_return_mean is not None:
            parts.append(f"group return {self.group_return_mean:.2f}")
        if self.elo is not None:
            parts.append(f"Elo {self.elo:.0f}")
        if self.incomplete:
            parts.append(f"{math.ceil(100 * round(self.incomplete, 9))}% incomplete")
        return ", ".join(parts)


def mean_or_none(values: Collection[float]) -> float | None:
    return statistics.fmean(values) if values else None


def may_be_too_high(return_mean: float, incomplete: float) -> bool:
    """Whether many episodes are unfinished, in a task where playing on seems to cost reward."""
    return incomplete > MAX_INCOMPLETE and return_mean <= 0
