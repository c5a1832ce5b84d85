"""A shaping reward that makes the Walker's gait look human. Reported returns leave it out.

The task's own reward is best met by a backward-leaning scurry of eight steps a second. Here the
ragdoll also earns a little for keeping time with a stride clock, which it can observe.
"""

import numpy as np

from ...batch import Array

STRIDE = 14  # decisions for a left step and a right step: 2.9 steps a second
BOUNCE = 8  # physics steps; a foot that lands again this soon has bounced or scuffed
_STANCE = 0.45  # the share of a stride that a foot spends on the ground
_LIFT = 0.1  # metres, at the top of a swing
_PACE = 3.0  # metres a second


def gait_bonus(
    phase: Array,
    feet: Array,
    hands: Array,
    lift: Array,
    planted: Array,
    trunk: Array,
    bounces: Array,
    speed: Array,
) -> Array:
    """Return a bonus [N] of at most 0.4 per decision.

    phase [N] is the clock in strides; the left foot should land at 0 and the right at 1/2.
    feet and hands [N, 2, 3] are offsets from the hips, left then right, and trunk [N, 3] is the
    head's. lift and planted [N, 2] are each foot's clearance and contact. speed [N] is forward,
    and bounces [N] counts those of both feet in this decision.
    """
    foot_phase = (phase[:, None] + (0, 0.5)) % 1
    swing = np.maximum(foot_phase - _STANCE, 0) / (1 - _STANCE)
    in_time = (planted == (foot_phase < _STANCE)).mean(1)
    # A foot that leaves the ground slowly scuffs its toe.
    lifted = _closeness(lift - _LIFT * np.sqrt(np.sin(np.pi * swing)), 0.05).mean(1)
    # Each foot leads as it lands, and the hand on the other side swings with it.
    lead = np.cos(2 * np.pi * (phase + 0.05))
    striding = _closeness(feet[:, 0, 0] - feet[:, 1, 0] - 0.7 * lead, 0.4)
    swinging = _closeness(hands[:, 1, 0] - hands[:, 0, 0] - 0.35 * lead, 0.25)
    narrow = _closeness(feet[:, 0, 1] - feet[:, 1, 1] - 0.18, 0.15)
    upright = _closeness(np.hypot(trunk[:, 0] - 0.05, trunk[:, 1]), 0.12)
    style = 0.2 * (in_time + lifted + striding + upright) + 0.1 * (swinging + narrow)
    # Neither marching on the spot nor sprinting should earn the bonus.
    pace = np.minimum(speed, 3 * _PACE - 2 * speed) / _PACE
    return np.asarray(style * (0.2 + 0.2 * pace) - 0.15 * bounces * pace.clip(0), np.float32)


def _closeness(error: Array, tolerance: float) -> Array:
    """Return 1 at no error and 1/2 at the tolerance, with a tail that still slopes far away."""
    return np.asarray(1 / (1 + np.square(error / tolerance)))
