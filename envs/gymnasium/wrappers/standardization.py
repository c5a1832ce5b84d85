"""Finding out whether NormalizeObservation, and the wrappers around it, can be part of a model."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import wrappers
from gymnasium.vector import VectorObservationWrapper

from ...batch import Array
from ...wrapper_state import Standardization

_NORMALIZERS = (wrappers.NormalizeObservation, wrappers.vector.NormalizeObservation)
_HUGE = 1e9  # beyond any bound that a standardized value is clipped to


def find(layers: Sequence[Any]) -> Standardization | None:
    """`layers` begin with the outermost. Those around the normalizer may clip, reshape and stack.

    Stacking and reshaping commute with it, so a model can standardize their result.
    """
    found = [index for index, layer in enumerate(layers) if type(layer) in _NORMALIZERS]
    if len(found) != 1:
        return None
    low, high = -math.inf, math.inf
    for layer in reversed(layers[: found[0]]):
        if (bounds := _bounds(layer)) is None:
            return None
        low, high = np.clip([low, high], *bounds).tolist()
    return Standardization(float(layers[found[0]].epsilon), low, high)


def _bounds(layer: Any) -> tuple[float, float] | None:
    """What a wrapper clips observations to, or None if it changes them in another way."""
    if type(layer) is wrappers.FrameStackObservation:
        return (-math.inf, math.inf) if layer.padding_type == "reset" else None
    if isinstance(layer, gymnasium.ObservationWrapper):
        return _probe(layer, "observation", layer.env.observation_space.shape)
    if isinstance(layer, VectorObservationWrapper):
        return _probe(layer, "observations", layer.env.observation_space.shape)
    if isinstance(layer, gymnasium.vector.SyncVectorEnv):
        return -math.inf, math.inf
    keeps_space = layer.observation_space == layer.env.observation_space
    return (-math.inf, math.inf) if keeps_space else None


def _probe(layer: Any, method: str, shape: Any) -> tuple[float, float] | None:
    """It is a function of the user's, so only its results can tell."""

    def apply(values: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(transform(values.astype(np.float32)), np.float32).reshape(shape)

    try:
        kept = {id(layer.env): layer.env}  # a copy takes the probes, since it may learn from them
        transform = getattr(copy.deepcopy(layer, kept), method)
        low, high = (float(apply(np.full(shape, end)).flat[0]) for end in (-_HUGE, _HUGE))
        random = np.random.default_rng(0)
        probes = [scale * random.normal(size=shape) for scale in (0.1, 1, 10, 1000) * 8]
        if not all(np.allclose(apply(probe), probe.clip(low, high)) for probe in probes):
            return None
    except Exception:  # it changes the size, or needs an episode to have begun
        return None
    return -math.inf if low <= -_HUGE else low, math.inf if high >= _HUGE else high
