"""The arrays of an episode, whose size is known before any of them is read."""

import io
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..episodes import InvalidFile
from .metadata import Leaf


class Column(NamedTuple):
    size: int  # in bytes, once it is decompressed
    read: Callable[[], np.ndarray]


def is_image(leaf: Leaf) -> bool:
    """Whether Minari may have stored each of its rows as a JPEG."""
    return len(leaf.shape or ()) in (2, 3)


def jpeg_column(leaf: Leaf, rows: int, stored: int, files: Callable[[], Iterable[bytes]]) -> Column:
    """`stored` is how many bytes it takes to read the `files`."""
    from PIL import Image

    shape = leaf.shape or ()

    def read() -> np.ndarray:
        frames = np.empty((rows, *shape), np.uint8)
        for row, data in zip(range(rows), files(), strict=True):
            with Image.open(io.BytesIO(data), formats=["JPEG"]) as image:
                if (image.height, image.width) != shape[:2]:
                    raise InvalidFile(f"has an image of another size than {[*shape]}")
                frames[row] = np.asarray(image)
        return frames

    return Column(max(rows * math.prod(shape), stored), read)


def not_numbers(leaf: Leaf) -> InvalidFile:
    return InvalidFile(f"has {leaf.path[0]} that are not plain numbers")
