"""What the steps of an episode would have given, had the goal been one that it achieved later."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"  # the sensors of a goal environment

# A step's shortfall is how much less it earns than a step that lands exactly on its goal. Without
# `compute_terminated`, that tells whether it ends the episode. These two stand for known answers.
ALWAYS_ENDS, NEVER_ENDS = -2.0, float(np.finfo(np.float32).max)
NO_SUCCESS = -1.0  # between `ALWAYS_ENDS` and every true shortfall


class RelabeledSteps(NamedTuple):
    """An agent's last T steps. Each has K goals, and for each goal the outcomes of W steps from it.

    Entries for steps after the last repeat the last.
    """

    slot: int
    goals: NDArray[np.int64]  # [T, K]: the step that achieved the goal, from this one to the last
    rewards: NDArray[np.float32]  # [T, K, W]
    shortfalls: NDArray[np.float32]  # [T, K, W]
    # [T] each, for the goal that the last step achieved. They show how large a return can be.
    final_rewards: NDArray[np.float32]
    final_shortfalls: NDArray[np.float32]
    # Under the real goal:
    ended_at: float  # the shortfall of a success that ended the episode, or else `NO_SUCCESS`
    continued_at: float  # the least of a step that did not end it, or else `NEVER_ENDS`
    is_dense: bool  # whether some steps missed it by more than others
    frame_stack: int
