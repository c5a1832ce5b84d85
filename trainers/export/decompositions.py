"""Operators written as simpler ones, where torch's own decompositions lead to no ONNX node."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table


def decomposition(op: Any, name: str) -> Callable[..., Any] | None:
    """A function of the operator's arguments, if there is one. It may return NotImplemented."""
    if op.namespace == "prims":
        return getattr(op, "impl_aten", None)
    if op.namespace == "aten" and name in _OWN and not op._schema.is_mutable:
        return _OWN[name]
    return op.decompose if op._can_decompose() else decomposition_table.get(op)


def _variance(x: Tensor, dim: Any = None, *old: bool, correction: Any = None, **keep: bool) -> Any:
    """`old` is `unbiased` and `keepdim`, in the overload that has no `correction`."""
    unbiased, keepdim = (*old, *(True, keep.get("keepdim", False))[len(old) :])
    squares = (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim=keepdim)
    return squares / (
        x.numel() // squares.numel() - (unbiased if correction is None else correction)
    )


def _layer_norm(
    x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    axes = [*range(-len(shape), 0)]
    x = x - x.mean(axes, keepdim=True)
    x = x / ((x * x).mean(axes, keepdim=True) + eps).sqrt()
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


def _group_norm(
    x: Tensor, groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5, *_: Any
) -> Tensor:
    by_channel = -1, *[1] * (x.ndim - 2)
    x = torch.nn.functional.instance_norm(x.reshape(len(x), groups, -1), eps=eps).reshape(x.shape)
    x = x if weight is None else x * weight.reshape(by_channel)
    return x if bias is None else x + bias.reshape(by_channel)


def _picked(x: Tensor, places: dict[int, Tensor]) -> Tensor:
    for axis, index in places.items():
        x = x.index_select(axis, index)
    return x


def _pad(x: Tensor, pads: Sequence[int], mode: str = "constant", *value: Any) -> Any:
    if mode != "circular":
        return torch.ops.aten.pad.default.decompose(x, pads, mode, *value)
    sides = zip(range(x.ndim - 1, 0, -1), pads[::2], pads[1::2], strict=False)
    return _picked(x, {at: torch.arange(-a, x.shape[at] + b) % x.shape[at] for at, a, b in sides})


def _attention(*arguments: Any, **options: Any) -> Any:
    return torch.ops.aten._scaled_dot_product_attention_math(*arguments, **options)[0]


_OWN: dict[str, Callable[..., Any]] = {
    "var": _variance,
    "std": lambda *arguments, **options: _variance(*arguments, **options).sqrt(),
    "layer_norm": _layer_norm,
    "group_norm": _group_norm,
    "pad": _pad,
    "flip": lambda x, axes: _picked(x, {at: torch.arange(x.shape[at] - 1, -1, -1) for at in axes}),
    "one_hot": lambda x, count: (x[..., None] == torch.arange(count)).long(),
    "log2": lambda x: x.log() / math.log(2),
    "log10": lambda x: x.log() / math.log(10),
    "remainder": lambda x, y: x - y * (x / y).floor().to(x.dtype),
    "scaled_dot_product_attention": _attention,
}
