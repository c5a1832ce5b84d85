"""Converting what an environment returns to its sensor's type and shape, without losing any."""

import functools
from typing import Any

import numpy as np

from ...batch import Array, Sensor
from ...errors import warn

_MAX_SCALED = 8  # fractions up to here are pixels that were scaled or standardized


class WrongValue(Exception):
    """What is wrong, as the rest of a sentence that begins with the observation's name."""


class ValueReader:
    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self._dtype = np.dtype(sensor.dtype)
        self._is_plain = sensor.is_flat and sensor.dtype == "float32"
        self._is_scaled = sensor.is_picture and sensor.full_scale < 255
        self._is_bright = False  # whether it has ever had a pixel that cannot be a scaled one
        ranges = sensor.ranges or sensor.categories or (0, 0)
        self._firsts, self._stops = np.array(ranges).T

    def read(self, value: Any, rows: tuple[int, ...]) -> Array:
        """Return a copy [*rows, *shape]. Axes of length 1 may be missing from `value`, or spare."""
        if value is None:  # numpy would read it as NaN
            raise TypeError("it is None")
        array = np.array(value, self._dtype if self._is_plain else None)
        if self._is_scaled or array.dtype != self._dtype:
            array = self._checked(array)
        if array.shape == (shape := rows + self.sensor.shape):
            return array
        if array.squeeze().shape == tuple(size for size in shape if size != 1):
            return array.reshape(shape)
        # Two habits that lose nothing: one number for all, and gray in a space of colors.
        is_gray = self.sensor.is_picture and array.shape == (*shape[:-1], 1)
        if rows or not (is_gray or array.shape == ()):
            raise WrongValue(f"has shape {array.shape}, not {shape}")
        _warn_of_repeating(array.shape, shape)
        return np.broadcast_to(array, shape).copy()

    def require_in_range(self, values: Array) -> None:
        """Check the categories of any number of observations."""
        if values.ndim == 0 and self._firsts.item() <= values.item() < self._stops.item():
            return  # in a fraction of the time
        entries = values.reshape(-1, self._firsts.size)
        if (outside := (entries < self._firsts) | (entries >= self._stops)).any():
            row, entry = np.argwhere(outside)[0]
            first, stop = self._firsts.flat[entry], self._stops.flat[entry]
            place = f" in entry {entry}" if self.sensor.ranges else ""
            raise WrongValue(f"is {entries[row, entry]}{place}, outside {first} to {stop - 1}")

    def _checked(self, given: Array) -> Array:
        sensor = self.sensor
        if given.dtype.kind not in "biuf":
            given = given.astype(np.float64)
        # Nothing normalizes an image. Some noise beyond its bounds does no harm.
        if self._is_scaled and (top := given.max(initial=0)) > _MAX_SCALED * sensor.full_scale:
            raise WrongValue(f"has the value {top:g}, in an image up to {sensor.full_scale:g}")
        if given.dtype == self._dtype or self._dtype.kind == "f":
            return given.astype(self._dtype, copy=False)
        with np.errstate(invalid="ignore"):
            converted = given.astype(self._dtype)
        if sensor.is_picture and not (self._is_scaled or self._is_bright):
            self._is_bright = given.max(initial=0) > _MAX_SCALED
        # A gray level such as 127.5 loses nothing that matters.
        kept = np.trunc(given) if self._is_bright else given
        if (lost := given[converted != kept]).size:
            if sensor.categories:
                raise WrongValue(f"is {lost[0]:g}, which is not a whole number")
            raise WrongValue(
                f"has the value {lost[0]:g} in a space of bytes, which holds whole numbers from 0 "
                "to 255. Scaled pixels need a space such as Box(0, 1, shape, np.float32)"
            )
        return converted


@functools.cache  # so that it warns once
def _warn_of_repeating(given: tuple[int, ...], shape: tuple[int, ...]) -> None:
    warn(f"An observation has shape {given}, so it is repeated to fill its space's, {shape}.")
