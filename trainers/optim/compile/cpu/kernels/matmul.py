"""The code of a `Product`, after Goto and van de Geijn 2008 (doi 10.1145/1356052.1356053).

A panel of the right matrix is packed so that it stays in the first cache. A tile of the result
then accumulates in registers. The left matrix is read in place, through tables of offsets, so it
may have any strides. Each sum is taken in the same order however the work is split among threads.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..graph import Product
from . import Launch, begin, split
from .jit import Processor
from .llvm import Function, Value, Variable

_DEPTH = 256  # rows of a packed panel
_MAX_VECTORS, _MAX_LANES, _MAX_ROWS = 4, 16, 8  # of a tile
SCRATCH_BYTES = 4 * _DEPTH * _MAX_VECTORS * _MAX_LANES
_BLOCK_ROWS = 264  # of the left matrix, which stay in the second cache while panels pass
_CHUNK_FLOPS = 3e6


def launch(product: Product, processor: Processor, threads: int) -> Launch:
    target, left, right = product.target, product.left, product.right
    (inner, columns), rank = right.shape, len(target.shape) - 1
    rows, lanes = math.prod(target.shape[:-1]), processor.lanes
    vectors = min(processor.registers // 8, math.ceil(columns / lanes))
    is_transposed = columns > 1 and right.strides[1] != 1
    kernel = MatmulKernel(6 if vectors > 1 else 8, vectors, lanes, is_transposed)
    parameters: list[int | np.ndarray] = [
        *(inner, 4 * right.strides[is_transposed], product.accumulates),
        _offsets(left.shape[:rank], left.strides[:rank]),
        _offsets(left.shape[rank:], left.strides[rank:]),
        _offsets(target.shape[:rank], target.strides[:rank]),
    ]
    # A last tile or panel that is partly empty costs as much as a whole one.
    flops = 2 * inner * max(rows, kernel.rows) * max(columns, kernel.width)
    parts = min(int(flops / _CHUNK_FLOPS), 4 * threads) if threads > 1 else 1
    unit = rows // target.shape[0] if product.accumulates else kernel.rows
    panels = math.ceil(columns / kernel.width)
    blocks = split(rows, max(math.ceil(rows / _BLOCK_ROWS), math.ceil(parts / panels)), unit)
    spans = split(columns, math.ceil(parts / len(blocks)), kernel.width)
    chunks = [(*block, *span) for block in blocks for span in spans]
    if product.accumulates:  # a row's columns overlap those of the next row
        chunks = [
            (*block, 0, columns) for block in split(rows, math.ceil(rows / _BLOCK_ROWS), unit)
        ]
    return Launch(kernel, [target, left, right], parameters, chunks)


@functools.lru_cache(256)
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """Of each index, in bytes. The last is repeated, for a tile that reaches past the end."""
    steps = (4 * stride * np.arange(size) for size, stride in zip(shape, strides, strict=True))
    return np.pad(functools.reduce(np.add.outer, steps).ravel(), (0, _MAX_ROWS), "edge")


class MatmulKernel(NamedTuple):
    rows: int  # of a tile
    vectors: int  # in each of those rows
    lanes: int
    is_transposed: bool  # whether the right matrix's columns are contiguous, and not its rows

    @property
    def width(self) -> int:
        return self.vectors * self.lanes

    def emit(self) -> Function:
        return _Writer(self).function


class _Writer:
    def __init__(self, kernel: MatmulKernel) -> None:
        self._kernel = kernel
        self.function, pointers, parameter, chunk, self._panel = begin(3)
        self._target, self._left, self._right = pointers
        inner, self._stride, accumulates = (parameter() for _ in range(3))
        self._left_rows, left_columns, self._target_rows = (
            parameter().convert("inttoptr", "ptr") for _ in range(3)
        )
        first_row, self._end_row, first_column, end_column = chunk
        with self.function.loop(0, inner, _DEPTH) as start:
            depth, adds = (inner - start).at_most(_DEPTH), start + accumulates > 0
            with self.function.loop(first_column, end_column, kernel.width) as column:
                width = (end_column - column).at_most(kernel.width)
                pack = self._pack_columns if kernel.is_transposed else self._pack_rows
                pack(start, depth, column, width)
                with self.function.loop(first_row, self._end_row, kernel.rows) as row:
                    tile = self._tile(row, left_columns + start * 8, depth)
                    self._store(tile, row, column, width, adds)

    def _whole_or_masked(
        self, count: Value, lanes: int, body: Callable[[Value | None], None]
    ) -> None:
        with self.function.when(count > lanes - 1):
            body(None)
        with self.function.when(count < lanes):
            body(self.function.mask(count, lanes))

    def _pack_rows(self, start: Value, depth: Value, column: Value, width: Value) -> None:
        source, lanes = self._right + (start * self._stride + column * 4), self._kernel.width

        def copy(mask: Value | None) -> None:
            with self.function.loop(0, depth) as k:
                values = (source + k * self._stride).load("float", lanes, mask)
                (self._panel + k * (4 * lanes)).store(values)

        self._whole_or_masked(width, lanes, copy)

    def _pack_columns(self, start: Value, depth: Value, column: Value, width: Value) -> None:
        """In squares, which are transposed in registers. The last column fills the panel."""
        function, lanes, row_bytes = (
            self.function,
            min(self._kernel.lanes, 8),
            4 * self._kernel.width,
        )
        with function.loop(0, width.like(self._kernel.width), lanes) as first:
            columns = [column + (first + lane).at_most(width - 1) for lane in range(lanes)]
            sources = [self._right + (each * self._stride + start * 4) for each in columns]
            with function.loop(0, depth, lanes) as k:

                def copy(mask: Value | None) -> None:
                    square = [(source + k * 4).load("float", lanes, mask) for source in sources]
                    corner = self._panel + (k * row_bytes + first * 4)
                    for lane, values in enumerate(_transposed(square)):
                        (corner + lane * row_bytes).store(values)

                self._whole_or_masked(depth - k, lanes, copy)

    def _tile(self, row: Value, columns: Value, depth: Value) -> list[Value]:
        function, width = self.function, self._kernel.width
        sources = [self._left + self._left_rows.at(row + i) for i in range(self._kernel.rows)]
        totals = [Variable(function.constant(0, "float", width)) for _ in sources]
        with function.loop(0, depth) as k:
            right, offset = (self._panel + k * (4 * width)).load("float", width), columns.at(k)
            for source, total in zip(sources, totals, strict=True):
                left = (source + offset).load("float").broadcast(width)
                total.set(left.multiply_add(right, total.get()))
        return [total.get() for total in totals]

    def _store(
        self, tile: list[Value], row: Value, column: Value, width: Value, adds: Value
    ) -> None:
        function, target = self.function, self._target + column * 4

        def store(mask: Value | None) -> None:
            for i, values in enumerate(tile):
                with function.when(row + i < self._end_row):
                    pointer, total = target + self._target_rows.at(row + i), Variable(values)
                    with function.when(adds):
                        total.set(values + pointer.load("float", values.lanes, mask))
                    pointer.store(total.get(), mask)

        self._whole_or_masked(width, self._kernel.width, store)


def _transposed(square: list[Value]) -> list[Value]:
    """Swaps the off-diagonal blocks of size 1, then those of size 2, and so on."""
    size, block = len(square), 1
    while block < size:
        upper = [size + j - block if j & block else j for j in range(size)]
        lower = [size + j if j & block else j + block for j in range(size)]
        square = [
            square[i & ~block].shuffle(square[i | block], lower if i & block else upper)
            for i in range(size)
        ]
        block *= 2
    return square
