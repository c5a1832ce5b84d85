"""One score for several tasks, with its interval (Agarwal et al. 2021, arXiv 2108.13264)."""

import numpy as np

from trainers.reports.bootstrap import RESAMPLES, interquartile_mean


def normalized(scores: np.ndarray, random: np.ndarray) -> np.ndarray:
    """Scores [tasks, seeds, contestants], with 0 for a random policy and 1 for a task's best run.

    On a task where no run beats the random policy, every run scores 0.
    """
    gains = np.maximum(scores - random[:, None, None], 0)
    best = gains.max((1, 2), keepdims=True)
    return np.asarray(gains / np.where(best, best, 1))


def stratified_iqm(scores: np.ndarray) -> tuple[float, float, float]:
    """The IQM of [tasks, seeds], and a 95% interval from resampling each task's seeds."""
    random = np.random.default_rng(0)
    resamples = np.hstack([random.choice(seeds, (RESAMPLES, len(seeds))) for seeds in scores])
    low, high = np.percentile(interquartile_mean(resamples), [2.5, 97.5]).tolist()
    return float(interquartile_mean(scores.ravel())), low, high
