"""Minari's default storage: one HDF5 file, with a group for each episode."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import h5py

from ..episodes import InvalidFile
from .columns import Column, is_image, jpeg_column, not_numbers
from .metadata import Leaf

_OUTSIDE = "keeps some of its data in another place"


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Callable[[int, Leaf], Column]]:
    """Yield a function that finds a column of the episode with that number."""
    with h5py.File(path, "r") as file:
        yield partial(_column, file)


def _column(file: Any, episode: int, leaf: Leaf) -> Column:
    keys = [f"_index_{key}" if isinstance(key, int) else key for key in leaf.path]
    data = _dataset(file, "/".join([f"episode_{episode}", *keys]))
    size = max(data.size, math.prod(data.chunks or ())) * data.dtype.itemsize
    is_bytes = (h5py.check_vlen_dtype(data.dtype) or data.dtype) == "uint8"
    if is_image(leaf) and is_bytes and data.ndim <= 2:
        return jpeg_column(leaf, len(data), size, lambda: (row.tobytes() for row in data))
    if data.dtype.kind not in "biuf" or not data.ndim:
        raise not_numbers(leaf)
    return Column(size, lambda: data[()])


def _dataset(node: Any, path: str) -> Any:
    """HDF5 has several ways to refer to any other file, and would follow them all."""
    for name in path.split("/"):
        if (link := node.get(name, getlink=True)) is None:
            raise InvalidFile(f"has no {path[:100]!r}")
        if not isinstance(link, h5py.HardLink):
            raise InvalidFile(_OUTSIDE)
        node = node[name]
    if node.external or node.is_virtual:
        raise InvalidFile(_OUTSIDE)
    return node
