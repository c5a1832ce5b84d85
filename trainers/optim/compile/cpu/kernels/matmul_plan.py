"""Choosing how a `Product` runs: its kernel, and how threads share it."""

import functools
import math

import numpy as np

from ..graph import Product
from . import Launch, split
from .jit import Processor
from .matmul import BLOCK_ROWS, DenseKernel, SparseKernel, TransposedKernel

_MAX_TILE_ROWS = 8
_MIN_SHARED_ROWS = 32
_MIN_PANELS = 8  # for which packing a transposed left matrix pays
_MIN_SHARED_FLOPS = 4e5


def launch(product: Product, processor: Processor, threads: int) -> Launch:
    target, left, right = product.target, product.left, product.right
    (inner, columns), rank = right.shape, len(target.shape) - 1
    rows = math.prod(target.shape[:-1])
    unit = rows // target.shape[0] if product.accumulates else 1  # rows that may overlap
    kernel = _kernel(product, rows, unit, processor)
    parameters: list[int | np.ndarray] = [
        *(4 * right.strides[kernel.is_right_transposed], inner, product.accumulates),
        _offsets(target.shape[:rank], target.strides[:rank]),
    ]
    if isinstance(kernel, SparseKernel):
        parameters.append(4 * left.strides[kernel.is_left_transposed])
    elif isinstance(kernel, TransposedKernel):
        parameters.append(4 * left.strides[1])
    else:
        outer = 1 if len(left.shape) == 2 else rank
        parameters.append(_offsets(left.shape[:outer], left.strides[:outer]))
        parameters.append(_offsets(left.shape[outer:], left.strides[outer:]))
    # A last tile or panel that is partly empty costs as much as a whole one.
    flops = 2 * inner * max(rows, _MAX_TILE_ROWS) * max(columns, kernel.width)
    parts = max(min(int(flops / _MIN_SHARED_FLOPS), threads), 1)
    # Each thread keeps to its own rows from layer to layer, since they are in its own cache.
    sharing = max(min(parts, rows // _MIN_SHARED_ROWS), 1)
    most = max(BLOCK_ROWS // unit, 1) * unit
    blocks = split(rows, sharing * math.ceil(rows / sharing / most), unit)
    # Where it accumulates, a row's columns overlap those of the next row.
    spans = split(columns, 1 if product.accumulates else parts // sharing, kernel.width)
    chunks = [(*block, *span) for block in blocks for span in spans]
    return Launch(kernel, [target, left, right], parameters, chunks)


def _kernel(
    product: Product, rows: int, unit: int, processor: Processor
) -> DenseKernel | SparseKernel | TransposedKernel:
    """Its tile has at least 8 registers of sums, which hides the latency of a multiply-add."""
    left, columns, lanes = product.left, product.right.shape[1], processor.lanes
    is_transposed = columns > 1 and product.right.strides[1] != 1
    is_plain = len(left.shape) == 2 and 1 in left.strides and min(left.shape) >= 32
    is_plain &= unit <= BLOCK_ROWS
    is_sparse = left.memory.is_sparse and not product.is_paired
    if is_sparse and is_plain and columns % (width := max(8 * lanes, 64)) == 0:
        return SparseKernel(width, lanes, left.strides[1] != 1, is_transposed)
    vectors = min(processor.registers // 8, math.ceil(columns / lanes))
    if product.is_paired:
        vectors += vectors == 3  # `multiply_add_pairs` joins them two by two
    height = _MAX_TILE_ROWS if vectors == 1 else 4 if rows <= 32 and rows % 6 else 6
    if is_plain and left.strides[0] == 1 and columns >= _MIN_PANELS * vectors * lanes:
        return TransposedKernel(height, vectors * lanes, lanes, is_transposed, product.is_paired)
    return DenseKernel(height, vectors * lanes, lanes, is_transposed, product.is_paired)


@functools.lru_cache(256)
def _offsets(shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
    """Of each index, in bytes. The last is repeated, for a tile that reaches past the end."""
    steps = (4 * stride * np.arange(size) for size, stride in zip(shape, strides, strict=True))
    return np.pad(functools.reduce(np.add.outer, steps).ravel(), (0, _MAX_TILE_ROWS), "edge")
