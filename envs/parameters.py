"""Drawing the value of an environment parameter."""

import numpy as np

from .batch import Parameter


def draw(value: Parameter, random: np.random.Generator) -> float:
    """Draw one number from a sampler. Intervals are weighted by their lengths."""
    if not isinstance(value, tuple):
        return value
    kind, *numbers = value
    if kind == "gaussian":
        return float(random.normal(*numbers))
    intervals = np.reshape(numbers, (-1, 2))
    lengths = intervals[:, 1] - intervals[:, 0]
    low, high = random.choice(intervals, p=lengths / lengths.sum() if lengths.any() else None)
    return float(random.uniform(low, high))
