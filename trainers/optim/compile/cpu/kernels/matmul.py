"""The code of a `Product`, after Goto and van de Geijn 2008 (doi 10.1145/1356052.1356053).

A panel of the right matrix is packed, and a tile of the result then accumulates in registers.
Each sum is taken in the same order, however the rows and columns are split among threads.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from . import begin
from .arithmetic import multiply_add_pairs
from .llvm import Function, Value, Variable
from .packing import Matrix, pack, prefetch, whole_or_masked

BLOCK_ROWS = 264  # at most, of the left matrix. They stay in the second cache while panels pass.
_DENSE_DEPTH, _SPARSE_DEPTH = 256, 64  # rows of a panel
_PANEL_BYTES = 2**16
_LEFT_BYTES = 4 * BLOCK_ROWS * _SPARSE_DEPTH
SCRATCH_BYTES = _PANEL_BYTES + 4 * BLOCK_ROWS * _DENSE_DEPTH  # a panel, and a packed left block


class DenseKernel(NamedTuple):
    """It reads the left matrix in place, through tables of offsets, so any strides will do."""

    rows: int  # of a tile
    width: int
    lanes: int
    is_right_transposed: bool
    is_paired: bool

    def emit(self) -> Function:
        writer = _Writer(self.width, self.lanes, self.is_right_transposed, self.is_paired)
        left_rows, left_columns = (writer.parameter().convert("inttoptr", "ptr") for _ in range(2))
        with writer.depths(_DENSE_DEPTH) as (start, _):
            offsets = left_columns + start * 8
            with writer.tiles(self.rows) as row:
                sources = [writer.left + left_rows.at(row + i) for i in range(self.rows)]
                writer.multiply(row, sources, offsets.at)
        return writer.function


class TransposedKernel(NamedTuple):
    """It packs a left matrix whose columns are contiguous, as in the gradient of a layer's weights.

    In place, a tile would read a few values from each of many cache lines, for every panel.
    """

    rows: int  # of a tile
    width: int
    lanes: int
    is_right_transposed: bool
    is_paired: bool

    def emit(self) -> Function:
        writer = _Writer(self.width, self.lanes, self.is_right_transposed, self.is_paired)
        function, rows = writer.function, self.rows
        transpose = Matrix(writer.left, writer.parameter(), False)

        def tile(row: Value) -> Value:
            return writer.scratch + _PANEL_BYTES + (row - writer.first_row) * (4 * _DENSE_DEPTH)

        with writer.depths(_DENSE_DEPTH) as (start, depth):
            with function.loop(writer.first_row, writer.end_row, rows) as row:
                block = transpose.block(start, row)
                pack(block, depth, writer.end_row - row, tile(row), rows, self.lanes)
            with writer.tiles(rows) as row:
                packed = tile(row)
                writer.multiply(row, [packed + 4 * i for i in range(rows)], lambda k: k * 4 * rows)
        return function


class SparseKernel(NamedTuple):
    """It skips the left matrix's zeros. After a ReLU, forward or backward, most values are zero."""

    width: int
    lanes: int
    is_left_transposed: bool
    is_right_transposed: bool

    def emit(self) -> Function:
        writer = _Writer(self.width, self.lanes, self.is_right_transposed)
        function, width = writer.function, self.width
        left = Matrix(writer.left, writer.parameter(), self.is_left_transposed)
        packed, masks = writer.scratch + _PANEL_BYTES, writer.scratch + _PANEL_BYTES + _LEFT_BYTES
        rows = writer.end_row - writer.first_row
        with writer.depths(_SPARSE_DEPTH) as (start, depth):
            block = left.block(writer.first_row, start)
            pack(block, rows, depth, packed, _SPARSE_DEPTH, self.lanes)
            in_range = rows.like(-1).binary("lshr", rows.like(_SPARSE_DEPTH) - depth)
            with function.loop(0, rows) as index:
                values = (packed + index * (4 * _SPARSE_DEPTH)).load("float", _SPARSE_DEPTH)
                bits = function.value(f"bitcast {values.compare('ne', 0)} to i64", "i64")
                (masks + index * 8).store(bits.binary("and", in_range))
            with writer.tiles(1) as row:
                index = row - writer.first_row
                source, pending = packed + index * (4 * _SPARSE_DEPTH), Variable(masks.at(index))
                total = Variable(function.constant(0, "float", width))
                with function.loop_while(lambda: pending.get().compare("ne", 0)):
                    bits = pending.get()
                    k = bits.intrinsic("cttz", function.constant(1, "i1"))
                    pending.set(bits.binary("and", bits - 1))
                    value = (source + k * 4).load("float").broadcast(width)
                    total.set(value.multiply_add(writer.panel_row(k), total.get()))
                writer.store(row, [total.get()])
        return function


class _Writer:
    """What the kernels share."""

    def __init__(
        self, width: int, lanes: int, is_right_transposed: bool, is_paired: bool = False
    ) -> None:
        self._width, self._lanes = width, lanes
        self._multiply_add = multiply_add_pairs if is_paired else Value.multiply_add
        self.function, pointers, self.parameter, chunk, self.scratch = begin(3)
        self._target, self.left, right = pointers
        self._right = Matrix(right, self.parameter(), is_right_transposed)
        self._inner, self._accumulates = self.parameter(), self.parameter()
        self._target_rows = self.parameter().convert("inttoptr", "ptr")
        self.first_row, self.end_row, self._first_column, self._end_column = chunk

    @contextmanager
    def depths(self, most: int) -> Iterator[tuple[Value, Value]]:
        """A loop over blocks of the inner dimension. Yields a block's start and its size."""
        self._most = most
        with self.function.loop(0, self._inner, most) as self._start:
            self._depth = (self._inner - self._start).at_most(most)
            yield self._start, self._depth

    @contextmanager
    def tiles(self, rows: int) -> Iterator[Value]:
        """Within that, loops that pack each panel, and yield each tile's first row."""
        function, width = self.function, self._width
        with function.loop(self._first_column, self._end_column, width) as self._column:
            self._columns = (self._end_column - self._column).at_most(width)
            panel = self._right.block(self._start, self._column)
            pack(panel, self._depth, self._columns, self.scratch, width, self._lanes)
            following = self._following_panel()
            with function.loop(self.first_row, self.end_row, rows) as row:
                if rows == 1:
                    prefetch(following, row - self.first_row, self._most, width)
                yield row

    def _following_panel(self) -> Matrix:
        column = self._column + self._width
        is_beside = column < self._end_column
        start = self._start.where(is_beside, self._start + self._most)
        return self._right.block(start, column.where(is_beside, self._first_column))

    def panel_row(self, k: Value) -> Value:
        return (self.scratch + k * (4 * self._width)).load("float", self._width)

    def multiply(self, row: Value, sources: list[Value], offset: Callable[[Value], Value]) -> None:
        """One tile. `sources` point to its left rows, whose value k is `offset(k)` bytes on."""
        totals = [Variable(self.function.constant(0, "float", self._width)) for _ in sources]
        with self.function.loop(0, self._depth) as k:
            right, along = self.panel_row(k), offset(k)
            for source, total in zip(sources, totals, strict=True):
                left = (source + along).load("float").broadcast(self._width)
                total.set(self._multiply_add(left, right, total.get()))
        self.store(row, [total.get() for total in totals])

    def store(self, row: Value, tile: list[Value]) -> None:
        function, target = self.function, self._target + self._column * 4
        adds = self._start + self._accumulates > 0

        def store(mask: Value | None) -> None:
            for i, values in enumerate(tile):
                with function.when(row + i < self.end_row):
                    pointer, total = target + self._target_rows.at(row + i), Variable(values)
                    with function.when(adds):
                        total.set(values + pointer.load("float", values.lanes, mask))
                    pointer.store(total.get(), mask)

        whole_or_masked(self._columns, self._width, store)
