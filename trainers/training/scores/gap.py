"""Pointing out a policy that needs its randomness, as some do in partly observed tasks."""

import math
from collections.abc import Mapping

from ...contract import warn
from ...policies.policy import Policy
from .recent import MIN_WINDOW
from .summary import EVALUATION, MAX_INCOMPLETE, STANDARD_ERRORS, Scores

_LARGE_GAP = 0.25  # as a fraction of the larger score


def warn_of_gap(
    deterministic: Scores, training: Scores, policies: Mapping[str, Policy], fix: str = "--sample"
) -> None:
    """Warn of each behavior that does far worse with its likeliest actions than in training."""
    for behavior, tested in deterministic.behaviors.items():
        trained, policy = training.behaviors.get(behavior), policies.get(behavior)
        if not (trained and policy and policy.is_stochastic and tested.source == EVALUATION):
            continue
        noise = STANDARD_ERRORS * math.hypot(tested.standard_error, trained.standard_error)
        size = max(abs(tested.return_mean), abs(trained.return_mean))
        is_large = trained.return_mean - tested.return_mean > max(noise, _LARGE_GAP * size)
        if is_large and trained.incomplete <= MAX_INCOMPLETE and trained.episodes >= MIN_WINDOW:
            warn(
                f"{behavior} scores {tested.return_mean:,.2f} with its likeliest actions, but "
                f"scored {trained.return_mean:,.2f} in training, where it samples them. If it "
                f"needs that randomness, give {fix}."
            )
