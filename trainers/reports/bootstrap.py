"""Aggregate scores over seeds, with interval estimates (Agarwal et al. 2021, arXiv 2108.13264)."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

RESAMPLES = 10_000
Statistic = Callable[[np.ndarray], np.ndarray]  # reduces the last axis, which is of seeds


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # None for one seed, which shows no spread


def mean(scores: np.ndarray) -> np.ndarray:
    return np.asarray(scores.mean(-1))


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """The mean without the lowest and the highest quarter of the scores, each rounded down."""
    count = scores.shape[-1]
    return mean(np.sort(scores)[..., count // 4 : count - count // 4])


def estimate(statistic: Statistic, scores: Sequence[float]) -> Estimate:
    """With a 95% percentile bootstrap interval. The same scores, in any order, give the same."""
    ordered = np.sort(scores)
    if len(ordered) == 1:
        return Estimate(float(ordered[0]), None)
    resamples = np.random.default_rng(0).choice(ordered, (RESAMPLES, len(ordered)))
    low, high = np.percentile(statistic(resamples), [2.5, 97.5]).tolist()
    return Estimate(float(statistic(ordered)), (low, high))
