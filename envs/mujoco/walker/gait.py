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

# What the clock asks for at each of its beats. The left foot lands at phase 0 and the right at 1/2.
PHASES = np.arange(STRIDE) / STRIDE
_FOOT_PHASES = (PHASES[:, None] + (0, 0.5)) % 1
_SHOULD_STAND = _FOOT_PHASES < _STANCE
_SWING = np.maximum(_FOOT_PHASES - _STANCE, 0) / (1 - _STANCE)
_LIFTS = _LIFT * np.sqrt(np.sin(np.pi * _SWING))  # a foot that rises slowly scuffs its toe
_LEAD = np.cos(2 * np.pi * (PHASES + 0.05))  # each foot leads as it lands
_TERMS = (  # each has a target for every beat, a tolerance and a weight
    (_LIFTS[:, 0], 0.05, 0.1),  # the left foot's clearance
    (_LIFTS[:, 1], 0.05, 0.1),  # the right foot's
    (0.7 * _LEAD, 0.4, 0.2),  # how far the left foot is ahead of the right
    (np.full(STRIDE, 0.18), 0.15, 0.1),  # how far it is to its left
    (0.35 * _LEAD, 0.25, 0.1),  # how far the right hand is ahead of the left
    (np.zeros(STRIDE), 0.12, 0.2),  # how far the head is from upright
)
_TARGETS, _TOLERANCES, _WEIGHTS = (np.array(column).T for column in zip(*_TERMS, strict=True))
_TIMING_WEIGHTS = np.array([0.1, 0.1])  # for each foot that is down or up when it should be


def gait_bonus(
    beat: Array,
    feet: Array,
    hands: Array,
    lift: Array,
    planted: Array,
    trunk: Array,
    bounces: Array,
    speed: Array,
) -> Array:
    """Return a bonus [N] of at most 0.4 per decision.

    beat [N] is the clock, in decisions since the stride began. feet and hands [N, 2, 3] are offsets
    from the hips, left then right, and trunk [N, 3] is the head's. lift and planted [N, 2] are each
    foot's clearance and contact. speed [N] is forward, and bounces [N] counts those of both feet in
    this decision.
    """
    measured = np.empty((len(beat), len(_TERMS)))
    measured[:, :2] = lift
    measured[:, 2:4] = feet[:, 0, :2] - feet[:, 1, :2]
    measured[:, 4] = hands[:, 1, 0] - hands[:, 0, 0]
    measured[:, 5] = np.hypot(trunk[:, 0] - 0.05, trunk[:, 1])
    # It is 1 at no error and 1/2 at the tolerance, with a tail that still slopes far away.
    closeness = 1 / (1 + np.square((measured - _TARGETS.take(beat, 0)) / _TOLERANCES))
    in_time = planted == _SHOULD_STAND.take(beat, 0)
    style = closeness.dot(_WEIGHTS) + in_time.dot(_TIMING_WEIGHTS)
    # Neither marching on the spot nor sprinting should earn the bonus.
    pace = np.minimum(speed, 3 * _PACE - 2 * speed) / _PACE
    return np.asarray(style * (0.2 + 0.2 * pace) - 0.15 * bounces * np.maximum(pace, 0), np.float32)
