"""Minari's Arrow and Parquet storage: a table for each episode, with a row for each observation."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
from pyarrow import dataset

from ..episodes import InvalidFile
from .columns import Column, is_image, jpeg_column, not_numbers
from .metadata import Leaf


@contextlib.contextmanager
def opened(folder: Path, kind: str) -> Iterator[Callable[[int, Leaf], Column]]:
    """Yield a function that finds a column of the episode with that number."""

    @functools.lru_cache(1)
    def table(episode: int) -> tuple[Any, int]:
        if not (path := folder / str(episode) / f"part-0.{kind}").is_file():
            raise InvalidFile(f"has no episode {episode}")
        found = dataset.dataset(path, format=kind)
        return found, found.count_rows()

    yield lambda episode, leaf: _column(*table(episode), leaf)


def _column(table: Any, rows: int, leaf: Leaf) -> Column:
    names = [*map(str, leaf.path)]
    kind = functools.reduce(lambda parent, name: parent.field(name).type, names, table.schema)

    def values() -> Any:
        columns = {"values": dataset.field(*names)}
        return table.to_table(columns=columns, use_threads=False)["values"].combine_chunks()

    if is_image(leaf) and pyarrow.types.is_binary(kind):
        return jpeg_column(leaf, rows, 0, lambda: (row.as_py() for row in values()))
    is_list = pyarrow.types.is_fixed_size_list(kind)
    item, width = (kind.value_type, kind.list_size) if is_list else (kind, 1)
    if not pyarrow.types.is_primitive(item):
        raise not_numbers(leaf)

    def read() -> np.ndarray:
        flat = np.array(values().flatten() if is_list else values())
        if flat.dtype.kind not in "biuf":
            raise not_numbers(leaf)
        array = flat.reshape(rows, *((width,) if leaf.shape is None else leaf.shape))
        return array if leaf.path[0] == "observations" else array[:-1]  # which is padding

    return Column(rows * width * max(item.bit_width // 8, 1), read)
