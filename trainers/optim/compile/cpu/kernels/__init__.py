"""Machine code for a graph's instructions.

A kernel takes its sizes and addresses at run time, so one serves any batch size and any network.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple, Protocol

import numpy as np

from ..graph import TensorView
from .llvm import Function, Value


class Kernel(Hashable, Protocol):
    """All that its code depends on."""

    def emit(self) -> Function: ...


class Launch(NamedTuple):
    """One instruction, as a kernel and its parameters."""

    kernel: Kernel
    views: list[TensorView]
    parameters: list[int | np.ndarray]  # an array is passed by its address
    chunks: list[tuple[int, int, int, int]]  # two ranges of each. Threads may run them at once.


Parameters = Callable[[], Value]  # gives the next one


def begin(views: int) -> tuple[Function, list[Value], Parameters, list[Value], Value]:
    """A kernel's function, and in it the views' addresses, the parameters, the chunk and scratch.

    A view is stored as an index into the call's base addresses, and an offset from that base.
    """
    function = Function("void", ["ptr"] * 4)
    words, bases, chunk, scratch = function.arguments
    pointers = [
        bases.at(words.at(2 * index), "ptr") + words.at(2 * index + 1) for index in range(views)
    ]
    indices = iter(range(2 * views, 2**31))
    return function, pointers, lambda: words.at(next(indices)), [*map(chunk.at, range(4))], scratch


def split(size: int, parts: int, multiple: int = 1) -> list[tuple[int, int]]:
    """At most so many even ranges, that start at a `multiple`."""
    step = -(-size // (max(parts, 1) * multiple)) * multiple
    return [(start, min(start + step, size)) for start in range(0, size, step)]
