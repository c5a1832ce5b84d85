"""Matrix products and convolutions as instructions, by rules like those of `lowering`.

A convolution is the product of its filters with a strided view of the image's patches. With the
channels last, no patch is copied.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import pairs
from .graph import Graph, Product, TensorView, Unsupported, temporary
from .kernels import jit

_CHANNELS_LAST = 0, 2, 3, 1


def _is_paired(left: TensorView, right: TensorView) -> bool:
    is_matrix = len(left.shape) == 2 and min(*left.shape, *right.shape) > 1
    return left.dtype == torch.bfloat16 and is_matrix and jit.processor().multiplies_pairs


def _multiply(graph: Graph, out: TensorView, left: TensorView, right: TensorView) -> None:
    if _is_paired(left, right):
        graph.assign(out, pairs.multiply(graph, left, right))
        return
    if {left.dtype, right.dtype} != {torch.float32} or not out.size * left.size:
        raise Unsupported
    if len(left.shape) == 2 and 1 in (shape := (*left.shape, right.shape[1])):
        terms = left.unsqueeze(2) * right  # which a plain loop sums faster
        graph.assign(
            out,
            left * right if shape[1] == 1 else graph.reduce("sum", terms, shape, {1}).select(1, 0),
        )
        return
    if right.shape[1] > 1 and 1 not in right.strides:
        right = graph.contiguous(right)
    is_direct = out.strides[-1] == 1 and out.memory not in (left.memory, right.memory)
    graph.instructions.append(
        Product(target := out if is_direct else temporary(out.shape), left, right)
    )
    if not is_direct:
        graph.assign(out, target)


def _addmm(
    graph: Graph,
    out: TensorView,
    bias: TensorView,
    left: TensorView,
    right: TensorView,
    beta: float = 1,
    alpha: float = 1,
) -> None:
    if (beta, alpha) != (1, 1) or out.memory is bias.memory:
        raise Unsupported
    if _is_paired(left, right):  # which rounds once
        graph.assign(out, pairs.multiply(graph, left, right) + bias)
        return
    _multiply(graph, out, left, right)
    graph.assign(out, out + bias)


def _require_plain(
    filters: TensorView,
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    groups: int,
) -> None:
    if len(filters.shape) != 4 or any(padding) or {*dilation} != {1} or transposed or groups != 1:
        raise Unsupported


def _patches(
    images: TensorView, filters: TensorView, out: TensorView, stride: Sequence[int]
) -> TensorView:
    """[B, height, width] of `out`, by [height, width, channels] of a filter."""
    batch, channel, row, column = images.strides
    shape = (out.shape[0], *out.shape[2:], *filters.shape[2:], filters.shape[1])
    return images.strided(
        shape, (batch, stride[0] * row, stride[-1] * column, row, column, channel)
    )


def _matrix(graph: Graph, x: TensorView, *dims: int) -> TensorView:
    """`x` with its dimensions in this order, and all but the last flattened."""
    x = graph.contiguous(x.permute(*dims))
    return x.strided((math.prod(x.shape[:-1]), x.shape[-1]), (x.shape[-1], 1))


def _convolution(
    graph: Graph,
    out: TensorView,
    images: TensorView,
    filters: TensorView,
    bias: TensorView | None,
    stride: Sequence[int],
    *geometry: Any,
) -> None:
    padding, dilation, transposed, _, groups = geometry
    _require_plain(filters, padding, dilation, transposed, groups)
    patches, weights = _patches(images, filters, out, stride), _matrix(graph, filters, 2, 3, 1, 0)
    _multiply(graph, out.permute(*_CHANNELS_LAST), patches, weights)
    if bias:
        graph.assign(out, out + bias.unsqueeze(1).unsqueeze(1))


def _convolution_backward(
    graph: Graph,
    outs: Sequence[TensorView | None],
    gradient: TensorView,
    images: TensorView,
    filters: TensorView,
    *rest: Any,
) -> None:
    _, stride, padding, dilation, transposed, _, groups, _ = rest
    _require_plain(filters, padding, dilation, transposed, groups)
    of_images, of_filters, of_bias = outs
    if gradient.dtype != torch.float32 or not gradient.size:
        raise Unsupported
    if of_images:
        _spread_to_images(graph, of_images, gradient, filters, stride)
    if of_filters:
        patches = _patches(images, filters, gradient, stride).permute(3, 4, 5, 0, 1, 2)
        rows = _matrix(graph, gradient, *_CHANNELS_LAST)
        _multiply(graph, of_filters.permute(2, 3, 1, 0), patches, rows)
    if of_bias:
        graph.assign(of_bias, graph.reduce("sum", gradient, gradient.shape, {0, 2, 3}).permute(1))


def _spread_to_images(
    graph: Graph, out: TensorView, gradient: TensorView, filters: TensorView, stride: Sequence[int]
) -> None:
    """Adds each output's gradient to its patch, one row of the filters at a time."""
    target = out.permute(*_CHANNELS_LAST)
    total = temporary(target.shape)
    if is_direct := total.strides == target.strides:
        total = target
    graph.assign(total, 0)
    patches = _patches(total.permute(0, 3, 1, 2), filters, gradient, stride)
    weights = graph.contiguous(filters.permute(2, 0, 3, 1))
    (height, count, width, channels), left = (
        weights.shape,
        _matrix(graph, gradient, *_CHANNELS_LAST),
    )
    for row in range(height):
        run = width * channels  # a patch's row is contiguous
        rows = patches.select(3, row).strided((*patches.shape[:3], run), (*patches.strides[:3], 1))
        right = weights.select(0, row).strided((count, run), (run, 1))
        graph.instructions.append(Product(rows, left, right, accumulates=True))
    if not is_direct:
        graph.assign(target, total)


RULES: dict[str, Callable[..., None]] = {
    "mm": _multiply,
    "addmm": _addmm,
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
}
