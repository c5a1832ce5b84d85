"""Copying a block of a matrix to contiguous memory, which then stays in the first cache."""

from collections.abc import Callable
from typing import NamedTuple

from .llvm import Value


class Matrix(NamedTuple):
    """Of float32. Its rows are contiguous, or if it `is_transposed`, its columns are."""

    pointer: Value
    stride: Value  # in bytes, of the other dimension
    is_transposed: bool

    def block(self, row: Value, column: Value) -> "Matrix":
        far, near = (column, row) if self.is_transposed else (row, column)
        return self._replace(pointer=self.pointer + (far * self.stride + near * 4))


def pack(
    source: Matrix, rows: Value, columns: Value, target: Value, width: int, lanes: int
) -> None:
    """To `width` values for each row. Any beyond `columns`, and up to 7 more rows, are filler."""
    function = rows.function
    if not source.is_transposed:

        def copy_rows(mask: Value | None) -> None:
            with function.loop(0, rows) as row:
                values = (source.pointer + row * source.stride).load("float", width, mask)
                (target + row * (4 * width)).store(values)

        whole_or_masked(columns, width, copy_rows)
        return
    side = min(lanes, 8)
    with function.loop(0, rows.like(width), side) as first:
        indices = [(first + lane).at_most(columns - 1) for lane in range(side)]
        starts = [source.pointer + index * source.stride for index in indices]
        with function.loop(0, rows, side) as row:

            def copy_square(mask: Value | None) -> None:
                square = [(start + row * 4).load("float", side, mask) for start in starts]
                corner = target + (row * width + first) * 4
                for lane, values in enumerate(_transposed(square)):
                    (corner + lane * 4 * width).store(values)

            whole_or_masked(rows - row, side, copy_square)


def prefetch(source: Matrix, index: Value, rows: int, columns: int) -> None:
    """Starts to fetch one contiguous run of a block, which may be in another core's cache."""
    function = index.function
    runs, length = (columns, rows) if source.is_transposed else (rows, columns)
    with function.when(index < runs):
        for offset in range(0, 4 * length + 1, 64):
            to_second_cache = [function.constant(flag, "i32") for flag in (0, 2, 1)]
            address = source.pointer + (index * source.stride + offset)
            function.call("llvm.prefetch.p0", [address, *to_second_cache])


def whole_or_masked(count: Value, lanes: int, body: Callable[[Value | None], None]) -> None:
    """Writes `body` twice: for a whole vector, and for only its first `count` lanes."""
    with count.function.when(count > lanes - 1):
        body(None)
    with count.function.when(count < lanes):
        body(count.function.mask(count, lanes))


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
