"""The running statistics of an environment's wrappers, which a policy is stored with."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Moments:
    mean: tuple[float, ...]
    variance: tuple[float, ...]
    count: float  # the samples of one copy

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """The moments of all the parts' samples together."""
        if all(part == parts[0] for part in parts):
            return parts[0]
        counts = np.array([part.count for part in parts])
        weights = counts + 1e-12  # every count may still be 0
        means = np.array([part.mean for part in parts])
        mean = np.average(means, 0, weights)
        squares = np.array([part.variance for part in parts]) + np.square(means - mean)
        variance = np.average(squares, 0, weights)
        return cls(tuple(mean.tolist()), tuple(variance.tolist()), float(counts.mean()))


@dataclass(frozen=True)
class Standardization:
    """Observations are clip((x - mean) / sqrt(variance + epsilon), low, high)."""

    epsilon: float
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class WrapperState:
    moments: Mapping[str, Moments] = field(default_factory=dict)  # by the attribute that has them
    # What the wrappers do to observations, if that is all that they do with their moments.
    standardization: Standardization | None = None

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Rebuild it from the result of `dataclasses.asdict`."""
        moments = {name: Moments(**each) for name, each in data["moments"].items()}
        return cls(moments, data["standardization"] and Standardization(**data["standardization"]))

    @classmethod
    def pooled(cls, copies: Sequence[Self]) -> Self | None:
        if not copies:
            return None
        moments = {
            name: Moments.pooled([copy.moments[name] for copy in copies if name in copy.moments])
            for name in copies[0].moments
        }
        return replace(copies[0], moments=moments)

    @property
    def observation_moments(self) -> dict[str, Moments]:
        """All but those of rewards and returns, which no policy depends on."""
        moments = self.moments.items()
        return {name: each for name, each in moments if not name.startswith(("ret", "rew"))}

    @property
    def scales_rewards(self) -> bool:
        return len(self.observation_moments) < len(self.moments)

    def with_plain_rewards(self) -> Self:
        """With the moments of rewards and returns as they begin, when they scale nothing."""
        initial = {
            name: Moments((0.0,) * len(each.mean), (1.0,) * len(each.mean), 1e-4)
            for name, each in self.moments.items()
        }
        return replace(self, moments=initial | self.observation_moments)

    def mean_and_std(self, shape: tuple[int, ...]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Those of the `standardization`, as float32, and repeated for any stacked observations."""
        assert self.standardization
        [moments] = self.observation_moments.values()
        std = np.sqrt(np.array(moments.variance) + self.standardization.epsilon)
        mean, std = (np.resize(each, shape).astype(np.float32) for each in (moments.mean, std))
        return mean, std
