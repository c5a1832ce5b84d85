"""The rule by which every run of the race stops."""

import statistics
from collections.abc import Sequence

TARGETS = {"Hopper-v5": 2000, "HalfCheetah-v5": 3000}
FRAMES = 1_000_000  # the budget, over which learning rates anneal
EPISODES = 100


def is_reached(task: str, returns: Sequence[float]) -> bool:
    """Whether the mean return of the last training episodes meets the task's target."""
    return len(returns) >= EPISODES and statistics.fmean(returns[-EPISODES:]) >= TARGETS[task]
