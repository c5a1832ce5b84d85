"""The ONNX nodes for each of torch's basic operators, in the forms that Unity's importers take.

A rule gets the graph and then the operator's arguments, and returns the names of the results.
"""

import itertools
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .graph import OnnxGraph, Operand, UnsupportedError, element_type

Axes = Sequence[int] | int | None


def _elementwise(operator: str, graph: OnnxGraph, *operands: Operand) -> str:
    return graph.node(operator, *map(graph.cast, operands))


def _sum(operator: str, graph: OnnxGraph, x: Operand, y: Operand, alpha: float) -> str:
    return _elementwise(operator, graph, x, y if alpha == 1 else _product(graph, y, alpha))


def _product(graph: OnnxGraph, x: Operand, y: Operand) -> str:
    return _elementwise("And" if graph.result.dtype == torch.bool else "Mul", graph, x, y)


def _quotient(graph: OnnxGraph, x: Operand, y: Operand, rounding: str | None = None) -> str:
    if rounding:
        raise UnsupportedError("division with rounding")
    return _elementwise("Div", graph, x, y)


def _comparison(operator: str, graph: OnnxGraph, x: Tensor, y: Any) -> str:
    dtype = torch.result_type(x, y)
    return graph.node(operator, graph.cast(x, dtype), graph.cast(y, dtype))


def _negated(operator: str, graph: OnnxGraph, x: Tensor, y: Any) -> str:
    return graph.node("Not", _comparison(operator, graph, x, y))


def _clamp(graph: OnnxGraph, x: Tensor, low: Any, high: Any) -> str:
    if x.is_floating_point() and not any(isinstance(limit, Tensor) for limit in (low, high)):
        low, high = (None if limit is None else float(limit) for limit in (low, high))
        return graph.node("Clip", x, min=low, max=high)
    raised = graph.cast(x) if low is None else _elementwise("Max", graph, x, low)
    return raised if high is None else _elementwise("Min", graph, raised, high)


def _elu(graph: OnnxGraph, x: Tensor, alpha: float, scale: float, input_scale: float) -> str:
    if input_scale != 1:
        return graph.node("Celu", x, alpha=float(alpha))
    result = graph.node("Elu", x, alpha=float(alpha))
    return result if scale == 1 else _product(graph, result, scale)


def _softplus(graph: OnnxGraph, x: Tensor, beta: float, threshold: float) -> str:
    if threshold < 15:  # above that, it is the identity to within rounding
        raise UnsupportedError("softplus with a low threshold")
    if beta == 1:
        return graph.node("Softplus", x)
    return _quotient(graph, graph.node("Softplus", _product(graph, x, beta)), beta)


def _log_sigmoid(graph: OnnxGraph, x: Tensor) -> str:
    """min(x, 0) + log sigmoid |x|, which cannot underflow. Unity's own models have no Abs."""
    low = _clamp(graph, x, None, 0)
    size = graph.node("Sub", graph.node("Sub", x, low), low)
    return graph.node("Add", low, graph.node("Log", graph.node("Sigmoid", size)))


def _softmax(operator: str, graph: OnnxGraph, x: Tensor, axis: int, *_: Any) -> str:
    """Along the last axis, since before opset 13 it also spans all the axes after its own."""
    order = _swapped(x, axis, -1)
    result = graph.node(operator, _permute(graph, graph.cast(x), order), axis=x.ndim - 1)
    return _permute(graph, result, order)


def _axes(x: Tensor, axes: Axes) -> list[int]:
    """Counted from the front, as opset 9 needs. None and no axes both mean all of them."""
    listed = [axes] if isinstance(axes, int) else axes or range(x.ndim)
    return [axis % x.ndim for axis in listed]


def _reduce(
    operator: str, graph: OnnxGraph, x: Tensor, axes: Axes = None, keep: bool = False, *_: Any
) -> str:
    return graph.node(operator, graph.cast(x), axes=_axes(x, axes), keepdims=int(keep))


def _position(operator: str, graph: OnnxGraph, x: Tensor, axis: int | None, keep: bool) -> str:
    if axis is None:
        raise UnsupportedError(f"{operator} over all rows")
    return graph.node(operator, x, axis=axis % x.ndim, keepdims=int(keep))


def _extreme(kind: str, graph: OnnxGraph, x: Tensor, other: Any = None, keep: bool = False) -> Any:
    """`max` and `min`: of two tensors, of all elements, or along an axis with the positions."""
    if isinstance(other, Tensor):
        return _elementwise(kind, graph, x, other)
    values = _reduce(f"Reduce{kind}", graph, x, other, keep)
    return values if other is None else [values, _position(f"Arg{kind}", graph, x, other, keep)]


def _largest(
    graph: OnnxGraph, x: Tensor, count: int, axis: int, largest: bool, _sorted: bool
) -> list[str]:
    options = {"k": count} if graph.opset < 10 else {"K": [count]}
    name = graph.node("TopK", x, axis=axis % x.ndim, largest=None if largest else 0, **options)
    return [name, graph.second_output()]


def _reshape(graph: OnnxGraph, x: Tensor, *_: Any) -> str:
    if x.dtype != graph.result.dtype:
        raise UnsupportedError("viewing a tensor as another type")
    if np.count_nonzero(graph.growth) > 1 or not graph.result.numel():
        return graph.node("Reshape", x, graph.result_shape())
    return graph.node("Reshape", x, shape=np.where(graph.growth, -1, graph.result.shape))


def _expand(graph: OnnxGraph, x: Operand, *_: Any) -> str:
    if isinstance(x, Tensor) and x in graph and x.shape == graph.result.shape:
        return graph.cast(x)
    return graph.node("Expand", graph.cast(x), graph.result_shape())


def _swapped(x: Tensor, first: int, second: int) -> list[int]:
    order = [*range(x.ndim)]
    order[first], order[second] = order[second], order[first]
    return order


def _permute(graph: OnnxGraph, x: Operand, order: Sequence[int]) -> str:
    """Two in a row become one or none: Barracuda misreads those that change an image's layout."""
    name, unchanged = graph.name(x), [*range(len(order))]
    source, before = graph.transposes.get(name, (name, unchanged))
    if (order := [before[axis] for axis in order]) == unchanged:
        return source
    graph.transposes[result := graph.node("Transpose", source, perm=order)] = source, order
    return result


def _slice(
    graph: OnnxGraph, x: Tensor, axis: int, start: int | None, end: int | None, step: int = 1
) -> str:
    start, end = start or 0, sys.maxsize if end is None else end
    if (start, end, step) == (0, sys.maxsize, 1):
        return graph.name(x)
    steps = None if step == 1 else [step]
    return graph.node("Slice", x, starts=[start], ends=[end], axes=[axis % x.ndim], steps=steps)


def _split(graph: OnnxGraph, x: Tensor, sizes: Sequence[int], axis: int) -> list[str]:
    edges = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [_slice(graph, x, axis, start, end) for start, end in edges]


def _gather(graph: OnnxGraph, x: Tensor, axis: int, index: Tensor | int) -> str:
    if index not in graph and graph.opset < 11:
        index = torch.as_tensor(index) % x.shape[axis]  # opset 9 has no negative indices
    return graph.node("Gather", x, graph.cast(index, torch.int64), axis=axis % x.ndim)


def _index(graph: OnnxGraph, x: Tensor, indices: Sequence[Tensor | None]) -> str:
    given = [(axis, index) for axis, index in enumerate(indices) if index is not None]
    if len(given) > 1 or given[0][1].dtype == torch.bool:
        raise UnsupportedError("indexing with a mask or with several tensors")
    return _gather(graph, x, *given[0])


def _concatenate(graph: OnnxGraph, parts: Sequence[Tensor], axis: int) -> str:
    names = [graph.cast(part) for part in [part for part in parts if part.numel()] or parts]
    return graph.node("Concat", *names, axis=axis % graph.result.ndim) if names[1:] else names[0]


def _pad(graph: OnnxGraph, x: Tensor, pads: list[int], value: float = 0, *, mode: str) -> str:
    pads = [*pads, *[0] * (2 * x.ndim - len(pads))]  # torch's begin with the last axis
    fill = {"value" if graph.opset < 11 else "constant_value": float(value) if value else None}
    return graph.node("Pad", x, pads=pads[-2::-2] + pads[::-2], mode=mode, **fill)


def _linear(graph: OnnxGraph, x: Tensor, weight: Tensor, bias: Tensor | None) -> str:
    if x.ndim == 2 and bias is not None:
        return graph.node("Gemm", x, weight, bias, alpha=1.0, beta=1.0, transB=1)
    product = graph.node("MatMul", x, _permute(graph, weight, [1, 0]))
    return product if bias is None else graph.node("Add", bias, product)


def _convolution(
    graph: OnnxGraph, x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any
) -> str:
    *windows, transposed, output_padding, groups = rest
    window = _window(x, weight.shape[2:], *windows)
    operands = [x, weight] if bias is None else [x, weight, bias]
    if transposed:
        window["output_padding"] = output_padding
    return graph.node("ConvTranspose" if transposed else "Conv", *operands, group=groups, **window)


def _window(x: Tensor, kernel: Any, stride: Any, padding: Any, dilation: Any = 1) -> dict[str, Any]:
    kernel, stride, padding, dilation = (
        np.broadcast_to(sizes, x.ndim - 2).tolist()
        for sizes in (kernel, stride or kernel, padding, dilation)
    )
    return {"kernel_shape": kernel, "strides": stride, "pads": 2 * padding, "dilations": dilation}


def _pool(operator: str, graph: OnnxGraph, x: Tensor, *window: Any, **options: Any) -> str:
    options |= _window(x, *window)
    if max(options["dilations"]) == 1:
        del options["dilations"]
    return graph.node(operator, x, **options)


def _max_pool(graph: OnnxGraph, x: Tensor, *arguments: Any) -> str:
    *window, ceil = arguments
    return _pool("MaxPool", graph, x, *window, ceil_mode=ceil or None)


def _average_pool(graph: OnnxGraph, x: Tensor, *arguments: Any) -> str:
    window, (ceil, counts_padding, *divisor) = arguments[:3], arguments[3:]
    if any(divisor):
        raise UnsupportedError("pooling with divisor_override")
    options = {"ceil_mode": ceil or None, "count_include_pad": counts_padding}
    return _pool("AveragePool", graph, x, *window, **options)


def _adaptive_pool(operator: str, graph: OnnxGraph, x: Tensor, *_: Any) -> str:
    kernel, remainder = np.divmod(x.shape[2:], graph.result.shape[2:])
    if remainder.any():
        raise UnsupportedError("adaptive pooling to a size that does not divide the input's")
    return _pool(operator, graph, x, kernel.tolist(), None, 0)


def _adaptive_max_pool(graph: OnnxGraph, x: Tensor, *_: Any) -> list[str]:
    return [_adaptive_pool("MaxPool", graph, x), ""]  # ONNX counts the positions differently


def _normalization(
    graph: OnnxGraph, x: Tensor, weight: Any, bias: Any, *rest: Any, kind: str
) -> str:
    mean, variance, own_statistics, _, epsilon, _ = rest
    weight = torch.ones(x.shape[1]) if weight is None else weight
    bias = torch.zeros(x.shape[1]) if bias is None else bias
    if not own_statistics:
        return graph.node("BatchNormalization", x, weight, bias, mean, variance, epsilon=epsilon)
    if kind == "batch":
        raise UnsupportedError("batch normalization without running statistics")
    return graph.node("InstanceNormalization", x, weight, bias, epsilon=epsilon)


def _random(operator: str, graph: OnnxGraph, like: Any, *_: Any) -> str:
    like = like if isinstance(like, Tensor) else _expand(graph, 0)
    return graph.node(operator, like, dtype=element_type(graph.result.dtype))


def _each(names: str, rule: Callable[..., Any]) -> dict[str, Callable[..., Any]]:
    return dict.fromkeys(names.split(), rule)


def _by_operator(rule: Callable[..., Any], **operators: str) -> dict[str, Callable[..., Any]]:
    return {name: partial(rule, operator) for name, operator in operators.items()}


_SAME_NAME = "Abs Atan Ceil Cos Erf Exp Floor Log Neg Pow Reciprocal Relu Round Sigmoid Sign Sin"
# These take their result's shape from the graph, so their lists of sizes may count the rows.
SHAPED = {
    **_each("view reshape unsafe_view squeeze", _reshape),
    **_each("expand", _expand),
    **_each("zeros new_zeros zeros_like", lambda graph, *_: _expand(graph, 0)),
    **_each("empty new_empty empty_like", lambda graph, *_: _expand(graph, 0)),
    **_each("ones new_ones ones_like", lambda graph, *_: _expand(graph, 1)),
    **_each("full full_like fill", lambda graph, _, value, *__: _expand(graph, value)),
    **_each("randn randn_like", partial(_random, "RandomNormalLike")),
    **_each("rand rand_like", partial(_random, "RandomUniformLike")),
}
RULES: dict[str, Callable[..., Any]] = {
    **SHAPED,
    **_by_operator(_elementwise, **{name.lower(): name for name in _SAME_NAME.split()}),
    **_by_operator(_elementwise, sqrt="Sqrt", tan="Tan", tanh="Tanh"),
    **_by_operator(_elementwise, maximum="Max", minimum="Min"),
    **_by_operator(_elementwise, logical_not="Not", logical_and="And", logical_or="Or"),
    **_by_operator(_elementwise, bitwise_not="Not", bitwise_and="And", bitwise_or="Or"),
    **_by_operator(_elementwise, matmul="MatMul", mm="MatMul", bmm="MatMul"),
    **_by_operator(_sum, add="Add", sub="Sub"),
    **_by_operator(_comparison, eq="Equal", lt="Less", gt="Greater"),
    **_by_operator(_negated, ne="Equal", ge="Less", le="Greater"),
    **_by_operator(_softmax, softmax="Softmax", safe_softmax="Softmax", log_softmax="LogSoftmax"),
    **_by_operator(_reduce, sum="ReduceSum", mean="ReduceMean", amax="ReduceMax", amin="ReduceMin"),
    **_by_operator(_reduce, prod="ReduceProd", logsumexp="ReduceLogSumExp"),
    **_by_operator(_position, argmax="ArgMax", argmin="ArgMin"),
    **_by_operator(_extreme, max="Max", min="Min"),
    **_each("to to_copy clone contiguous detach alias", lambda graph, x, *_: graph.cast(x)),
    **_each("clamp hardtanh", _clamp),
    **_each("select index_select", _gather),
    **_each("max_pool1d max_pool2d max_pool3d", _max_pool),
    **_each("avg_pool1d avg_pool2d avg_pool3d", _average_pool),
    **_each("adaptive_avg_pool1d adaptive_avg_pool2d", partial(_adaptive_pool, "AveragePool")),
    **_each("adaptive_max_pool1d adaptive_max_pool2d", _adaptive_max_pool),
    "log_sigmoid": _log_sigmoid,
    "isnan": lambda graph, x: graph.node("IsNaN", x),
    "rsub": lambda graph, x, y, alpha: _sum("Sub", graph, y, x, alpha),
    "mul": _product,
    "div": _quotient,
    "copy": lambda graph, _, source, *__: _expand(graph, source),
    "rsqrt": lambda graph, x: graph.node("Reciprocal", _elementwise("Sqrt", graph, x)),
    "log1p": lambda graph, x: graph.node("Log", _elementwise("Add", graph, x, 1)),
    "expm1": lambda graph, x: _elementwise("Sub", graph, _elementwise("Exp", graph, x), 1),
    "clamp_min": lambda graph, x, low: _clamp(graph, x, low, None),
    "clamp_max": lambda graph, x, high: _clamp(graph, x, None, high),
    "where": lambda graph, chosen, x, y: graph.node("Where", chosen, graph.cast(x), graph.cast(y)),
    "leaky_relu": lambda graph, x, slope: graph.node("LeakyRelu", x, alpha=float(slope)),
    "elu": _elu,
    "softplus": _softplus,
    "cumsum": lambda graph, x, axis, _: graph.node("CumSum", graph.cast(x), axis=axis),
    "unsqueeze": lambda graph, x, axis: graph.node("Unsqueeze", x, axes=[axis % graph.result.ndim]),
    "permute": _permute,
    "transpose": lambda graph, x, *axes: _permute(graph, x, _swapped(x, *axes)),
    "slice": _slice,
    "split_with_sizes": _split,
    "index": _index,
    "embedding": lambda graph, table, index, *_: _gather(graph, table, 0, index),
    "gather": lambda graph, x, axis, index, _: graph.node("GatherElements", x, index, axis=axis),
    "repeat": lambda graph, x, times: graph.node("Tile", x, repeats=times),
    "cat": _concatenate,
    "constant_pad_nd": partial(_pad, mode="constant"),
    **_each("reflection_pad1d reflection_pad2d", partial(_pad, mode="reflect")),
    **_each("replication_pad1d replication_pad2d", partial(_pad, mode="edge")),
    "topk": _largest,
    "linear": _linear,
    "convolution": _convolution,
    "batch_norm": partial(_normalization, kind="batch"),
    "instance_norm": partial(_normalization, kind="instance"),
}
