"""Rotations over any leading axes. Quaternions have w first, as in MuJoCo."""

import numpy as np

from ...batch import Array

_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])
# Hamilton's product: entry k is the sum of a[_OWN[k]] * b * _SIGNS[k].
_OWN = np.array([[0, 1, 2, 3], [1, 0, 3, 2], [2, 3, 0, 1], [3, 2, 1, 0]])
_SIGNS = np.array([[1.0, -1, -1, -1], [1, 1, -1, 1], [1, 1, 1, -1], [1, -1, 1, 1]])


def product(first: Array, second: Array) -> Array:
    return np.asarray(np.einsum("...kj,...j->...k", first[..., _OWN] * _SIGNS, second))


def vector(quaternions: Array) -> Array:
    """Return each rotation's axis times its angle, which is at most pi."""
    real, axes = quaternions[..., :1], quaternions[..., 1:]
    sines = np.sqrt(np.einsum("...i,...i->...", axes, axes))[..., None] + 1e-12
    return np.asarray(axes * (np.copysign(2, real) * np.arctan2(sines, np.abs(real)) / sines))


def difference(start: Array, end: Array) -> Array:
    """Return the rotation vectors that turn `start` into `end`, in the frame of `start`."""
    return vector(product(start * _CONJUGATE, end))
