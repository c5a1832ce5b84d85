"""torch's reductions, losses and rearrangements as instructions.

A rule takes the graph and the view of its result, and then the arguments of its aten schema.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .graph import (
    Expression,
    Graph,
    Operand,
    TensorView,
    Unsupported,
    apply,
    cast,
    constant,
    temporary,
    where,
)
from .pointwise import clamp, exp, is_nan, log, sqrt

Dims = Sequence[int] | int | None
_MEAN = 1  # of a loss's `reduction`. 0 is none, and 2 is the sum.
_MAX_CHOICES = 64  # `gather` compares each index with every position, up to so many


def _dims(x: TensorView, dims: Dims) -> set[int]:
    listed = [dims] if isinstance(dims, int) else dims or range(len(x.shape))
    return {dim % len(x.shape) for dim in listed} if x.shape else set()


def _reduction(
    name: str,
    before: Callable[[Expression], Expression] = lambda x: x,
    after: Callable[[Expression, int], Expression] = lambda total, count: total,
) -> Callable[..., None]:
    def rule(
        graph: Graph,
        out: TensorView,
        x: TensorView,
        dim: Dims = None,
        keepdim: bool = False,
        dtype: Any = None,
    ) -> None:
        dims = _dims(x, dim)
        total = graph.reduce(name, before(cast(x, dtype or x.dtype)), x.shape, dims)
        count = math.prod(x.shape[dim] for dim in dims)
        graph.assign(out, after(total if keepdim else _squeezed(total, dims), count))

    return rule


def _squeezed(x: TensorView, dims: set[int]) -> TensorView:
    return x.permute(*(dim for dim in range(len(x.shape)) if dim not in dims))


def _norm(
    graph: Graph, out: TensorView, x: TensorView, order: float = 2, *rest: Any, **options: Any
) -> None:
    if order != 2:
        raise Unsupported
    _reduction("sum", lambda x: x * x, lambda total, _: sqrt(total))(
        graph, out, x, *rest, **options
    )


def _positions(x: TensorView, dim: int) -> TensorView:
    """0, 1, 2 and so on along `dim`, to broadcast with `x`."""
    size, later = x.shape[dim], len(x.shape[dim:]) - 1
    return constant(torch.arange(size, dtype=torch.int32).view(size, *[1] * later))


def _argmax(
    graph: Graph, out: TensorView, x: TensorView, dim: int | None = None, keep: bool = False
) -> None:
    if dim is None or not x.shape or x.shape[dim] > 2**24:
        raise Unsupported
    dims, positions = _dims(x, dim), cast(_positions(x, dim), torch.float32)
    largest = graph.reduce("max", x, x.shape, dims)
    candidates = where(where(is_nan(x), 1, apply("eq", x, largest)), positions, math.inf)
    first = graph.reduce("min", candidates, x.shape, dims)
    graph.assign(out, first if keep else _squeezed(first, dims))


def _softmax(
    graph: Graph, out: TensorView, x: TensorView, dim: int, _: bool, in_logs: bool = False
) -> None:
    shifted = x - graph.reduce("max", x, x.shape, _dims(x, dim))
    total = graph.reduce("sum", exp(shifted), x.shape, _dims(x, dim))
    graph.assign(
        out, shifted - graph.assign(total, log(total)) if in_logs else exp(shifted) / total
    )


def _softmax_backward(
    graph: Graph, out: TensorView, gradient: TensorView, y: TensorView, dim: int, _: Any
) -> None:
    graph.assign(out, y * (gradient - graph.reduce("sum", gradient * y, y.shape, _dims(y, dim))))


def _log_softmax_backward(
    graph: Graph, out: TensorView, gradient: TensorView, y: TensorView, dim: int, _: Any
) -> None:
    graph.assign(out, gradient - exp(y) * graph.reduce("sum", gradient, y.shape, _dims(y, dim)))


def _loss(of_error: Callable[..., Expression]) -> Callable[..., None]:
    def rule(
        graph: Graph,
        out: TensorView,
        x: TensorView,
        y: TensorView,
        reduction: int = _MEAN,
        *rest: Any,
    ) -> None:
        losses = of_error(x - y, *rest)
        if x.shape != y.shape:
            raise Unsupported
        if reduction:
            losses = graph.reduce("sum", losses, x.shape, _dims(x, None))
        graph.assign(out, losses / x.size if reduction == _MEAN else losses)

    return rule


def _loss_backward(slope: Callable[..., Expression]) -> Callable[..., None]:
    def rule(
        graph: Graph,
        out: TensorView,
        gradient: TensorView,
        x: TensorView,
        y: TensorView,
        reduction: int,
        *rest: Any,
    ) -> None:
        scale = 1 / max(x.size, 1) if reduction == _MEAN else 1
        graph.assign(out, slope(x - y, *rest) * scale * gradient)

    return rule


def _huber(error: Expression, delta: float = 1.0) -> Expression:
    size = apply("abs", error)
    return where(size < delta, 0.5 * size * size, delta * (size - 0.5 * delta))


def _cat(graph: Graph, out: TensorView, parts: Sequence[TensorView], dim: int = 0) -> None:
    start = 0
    for part in parts:
        if part.size:
            graph.assign(out.narrow(dim, start, part.shape[dim]), part)
            start += part.shape[dim]


def _stack(graph: Graph, out: TensorView, parts: Sequence[TensorView], dim: int = 0) -> None:
    for index, part in enumerate(parts):
        graph.assign(out.select(dim, index), part)


def _select_backward(
    graph: Graph, out: TensorView, x: TensorView, _: Any, dim: int, index: int
) -> None:
    graph.assign(graph.assign(out, 0).select(dim, index % out.shape[dim]), x)


def _slice_backward(
    graph: Graph, out: TensorView, x: TensorView, _: Any, dim: int, *bounds: int
) -> None:
    start, _, step = slice(*bounds).indices(out.shape[dim])
    graph.assign(graph.assign(out, 0).narrow(dim, start, x.shape[dim], step), x)


def _pad(
    graph: Graph, out: TensorView, x: TensorView, widths: Sequence[int], value: float = 0
) -> None:
    """A negative width crops."""
    inside = graph.assign(out, value) if max(widths, default=0) > 0 else out
    for dim, before in enumerate(widths[::2], 1):
        cropped, padded = max(-before, 0), max(before, 0)
        length = max(min(x.shape[-dim] - cropped, out.shape[-dim] - padded), 0)
        inside, x = inside.narrow(-dim, padded, length), x.narrow(-dim, cropped, length)
    graph.assign(inside, x)


def _hits(x: TensorView, dim: int, index: TensorView) -> tuple[int, Expression, tuple[int, ...]]:
    """Whether each index is each position of `x`, which get a new dimension after `dim`."""
    if not (x.shape and index.size and x.dtype.is_floating_point) or x.shape[dim] > _MAX_CHOICES:
        raise Unsupported
    dim %= len(x.shape)
    shape = (*index.shape[: dim + 1], x.shape[dim], *index.shape[dim + 1 :])
    if shape[:dim] + shape[dim + 1 :] != x.shape:
        raise Unsupported
    return dim, apply("eq", index.unsqueeze(dim + 1), _positions(x, dim)), shape


def _if_in_range(index: TensorView, size: int, value: Operand) -> Expression:
    """Where torch would raise an error, this gives NaN, which stops the run."""
    return where(where(index < 0, 0, index < size), value, math.nan)


def _gather(
    graph: Graph, out: TensorView, x: TensorView, dim: int, index: TensorView, **_: Any
) -> None:
    dim, hits, shape = _hits(x, dim, index)
    taken = graph.reduce("sum", where(hits, x.unsqueeze(dim), 0), shape, {dim + 1})
    graph.assign(out, _if_in_range(index, x.shape[dim], taken.select(dim + 1, 0)))


def _scatter_add(
    graph: Graph, out: TensorView, x: TensorView, dim: int, index: TensorView, values: TensorView
) -> None:
    dim, hits, shape = _hits(x, dim, index)
    used = values.strided(index.shape, values.strides)
    missed = graph.assign(temporary(index.shape), _if_in_range(index, x.shape[dim], 0.0))
    added = where(hits, used.unsqueeze(dim + 1), missed.unsqueeze(dim + 1))
    graph.assign(out, x + graph.reduce("sum", added, shape, {dim}).select(dim, 0))


def _dot(graph: Graph, out: TensorView, a: TensorView, b: TensorView) -> None:
    graph.assign(out, graph.reduce("sum", a * b, a.shape, {0}))


def _addmv(
    graph: Graph,
    out: TensorView,
    x: TensorView,
    matrix: TensorView,
    vector: TensorView,
    beta: float = 1,
    alpha: float = 1,
) -> None:
    total = graph.reduce("sum", matrix * vector, matrix.shape, {1}).select(1, 0) * alpha
    graph.assign(out, total + x * beta if beta else total)


RULES: dict[str, Callable[..., None]] = {
    "sum": _reduction("sum"),
    "mean": _reduction("sum", after=lambda total, count: total / count),
    "amax": _reduction("max"),
    "amin": _reduction("min"),
    "linalg_vector_norm": _norm,
    "dot": _dot,
    "addmv": _addmv,
    "mv": lambda graph, out, matrix, vector: _addmv(graph, out, out, matrix, vector, beta=0),
    "argmax": _argmax,
    "_softmax": _softmax,
    "_log_softmax": functools.partial(_softmax, in_logs=True),
    "_softmax_backward_data": _softmax_backward,
    "_log_softmax_backward_data": _log_softmax_backward,
    "mse_loss": _loss(lambda error: error * error),
    "mse_loss_backward": _loss_backward(lambda error: 2 * error),
    "huber_loss": _loss(_huber),
    "huber_loss_backward": _loss_backward(lambda error, delta: clamp(error, -delta, delta)),
    "cat": _cat,
    "stack": _stack,
    "select_backward": _select_backward,
    "slice_backward": _slice_backward,
    "constant_pad_nd": _pad,
    "gather": _gather,
    "scatter_add": _scatter_add,
}
