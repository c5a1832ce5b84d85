"""From an observation space to the sensor that reads it. docs/reference/spaces.md has the rules."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from ...sensor import Sensor
from ..nesting import shape_of, unsupported

_MAX_COLORS = 4
_MIN_PIXEL_HIGH = 128  # bytes that stay below this are tiles or counts
# The shortest side of an array that is taken for an image, by what it holds. Convolutions with
# strides lose a board's edges and its exact positions, so tiles need the longest.
_PIXEL_SIDE, _FLOAT_SIDE, _TILE_SIDE = 16, 32, 64


def sensor_for(name: str, space: object) -> Sensor:
    match space:
        case spaces.Box():
            return _byte_sensor(space) if space.dtype == np.uint8 else _number_sensor(space)
        case spaces.MultiBinary():
            return Sensor(shape_of(space))
        case spaces.Discrete():
            return _category_sensor((), space.start, space.n)
        case spaces.MultiDiscrete():
            return _category_sensor(shape_of(space), space.start, space.nvec)
    raise unsupported(f"{name} observes", space, "read")


def _byte_sensor(space: spaces.Box) -> Sensor:
    shape, high = shape_of(space), int(space.high.max(initial=1))
    is_pixels = high >= _MIN_PIXEL_HIGH
    image = Sensor(shape, "uint8", high=None if is_pixels else high)
    if len(shape) == 3 and shape[2] <= _MAX_COLORS:
        is_image = is_pixels or min(shape[:2]) >= _TILE_SIDE
        return image if is_image else Sensor(shape, "uint8", form="tiles")
    return _if_large(image, _PIXEL_SIDE if is_pixels else _TILE_SIDE)


def _number_sensor(space: spaces.Box) -> Sensor:
    """Images are not normalized, so one must have the bounds of pixels, and no looser ones."""
    shape, dtype = shape_of(space), space.high.dtype
    bounds = (*np.unique(space.low).tolist(), *np.unique(space.high).tolist())
    if len(shape) >= 3 and bounds in ((0, 1), (-1, 1), (0, 255)):
        image = Sensor(shape, form="grid", high=255 if space.high.max() > 1 else None)
        return _if_large(image, _FLOAT_SIDE if image.high or dtype.kind == "f" else _TILE_SIDE)
    return Sensor(shape)


def _if_large(image: Sensor, min_side: int) -> Sensor:
    """The image with its axes, or else plain numbers."""
    shape = image.shape
    if len(shape) < 2:
        return Sensor(shape)
    is_last = len(shape) > 2 and (
        shape[-1] <= _MAX_COLORS
        or shape[-3] == shape[-2]
        or (shape[-1] <= shape[-3] and shape[-1] != shape[-2])
    )
    image = replace(image, axes="HWC" if is_last else "CHW")
    return image if min(image.image_shape[:2]) >= min_side else Sensor(shape)


def _category_sensor(shape: tuple[int, ...], start: Any, sizes: Any) -> Sensor:
    entries = zip(np.ravel(start).tolist(), np.ravel(sizes).tolist(), strict=True)
    ranges = tuple((first, first + size) for first, size in entries)
    span = min(first for first, _ in ranges), max(stop for _, stop in ranges)
    return Sensor(shape, "int64", span, ranges=ranges if len({*ranges}) > 1 else ())
