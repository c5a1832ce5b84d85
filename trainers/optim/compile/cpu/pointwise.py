"""torch's elementwise operators as expressions. Each takes the arguments of its aten schema."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from .graph import Expression, Operand, TensorView, Unsupported, apply, cast, where

exp, log, log1p, sqrt = (functools.partial(apply, name) for name in ("exp", "log", "log1p", "sqrt"))


def is_nan(x: Operand) -> Expression:
    return apply("ne", x, x)


def clamp(x: Expression, min: Operand | None = None, max: Operand | None = None) -> Expression:
    """NaN in any operand gives NaN, so that a run that diverges is noticed."""
    for bound, is_lower in ((min, True), (max, False)):
        if bound is not None:
            x = where(x < bound if is_lower else x > bound, bound, x)
            if isinstance(bound, Expression) or math.isnan(bound):
                x = where(is_nan(bound), bound, x)
    return x


def sigmoid(x: Expression) -> Expression:
    return 1 / (1 + exp(-x))


def _scaled(x: Operand, factor: float) -> Operand:
    return x if factor == 1 else x * factor


def _divide(a: Expression, b: Operand, rounding_mode: str | None = None) -> Expression:
    if rounding_mode:
        raise Unsupported
    return apply("div", a, b)


def _power(x: Operand, exponent: Operand) -> Operand:
    if not (isinstance(x, Expression) and isinstance(exponent, int | float)):
        raise Unsupported
    if exponent < 0:
        return 1 / _power(x, -exponent)
    if exponent > 4 or exponent % 0.5:
        raise Unsupported
    factors = [x] * int(exponent) + ([sqrt(x)] if exponent % 1 else [])
    return functools.reduce(Expression.__mul__, factors) if factors else 1


def _lerp(start: Expression, end: Expression, weight: Operand) -> Expression:
    """From the nearer end, so that both ends are exact."""
    near, far = start + (end - start) * weight, end - (end - start) * (1 - weight)
    if isinstance(weight, Expression):
        return where(weight < 0.5, near, far)
    return near if weight < 0.5 else far


def _sign(x: Expression) -> Expression:
    return where(x > 0, 1, where(x < 0, -1, 0))


def _softplus(x: Expression, beta: float = 1, threshold: float = 20) -> Expression:
    return where(x * beta > threshold, x, log1p(exp(x * beta)) / beta)


def _silu_backward(gradient: Expression, x: Expression) -> Expression:
    gate = sigmoid(x)
    return gradient * gate * (1 + x * (1 - gate))


def _elu(x: Expression, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Operand:
    return _scaled(where(x > 0, x, _scaled(apply("expm1", _scaled(x, input_scale)), alpha)), scale)


def _elu_backward(
    gradient: Expression, alpha: float, scale: float, rate: float, is_result: bool, x: Expression
) -> Expression:
    """`x` is the input, or after an operation in place, the result."""
    below = x + alpha * scale if is_result else _scaled(exp(_scaled(x, rate)), alpha * scale)
    return where(x > 0, _scaled(gradient, scale), gradient * _scaled(below, rate))


def _compare(name: str, *operands: Any) -> Expression:
    """torch first rounds a number, or a tensor with no dimensions, to the other's type."""
    alike = (
        torch.empty((0,) * bool(x.shape), dtype=x.dtype) if isinstance(x, TensorView) else x
        for x in operands
    )
    dtype = torch.result_type(*alike)
    return apply(name, *(cast(x, dtype) if dtype.is_floating_point else x for x in operands))


def _logical(rule: Callable[..., Expression]) -> Callable[..., Expression]:
    return lambda *operands: rule(*(cast(operand, torch.bool) for operand in operands))


def _bitwise(rule: Callable[..., Expression]) -> Callable[..., Expression]:
    def on_flags(*operands: Any) -> Expression:
        if any(getattr(operand, "dtype", None) != torch.bool for operand in operands):
            raise Unsupported
        return rule(*operands)

    return on_flags


def _filled(value: float) -> Callable[..., float]:
    return lambda *_, **__: value


_LOGIC: dict[str, Callable[..., Expression]] = {
    "and": lambda a, b: where(a, b, 0),
    "or": lambda a, b: where(a, 1, b),
    "not": lambda a: where(a, 0, 1),
}
POINTWISE: dict[str, Callable[..., Operand]] = {
    **{name: functools.partial(_compare, name) for name in ("lt", "le", "eq", "ne")},
    **{name: functools.partial(apply, name) for name in ("abs", "sqrt")},
    **{name: functools.partial(apply, name) for name in ("exp", "expm1", "log", "log1p", "tanh")},
    **{f"logical_{name}": _logical(rule) for name, rule in _LOGIC.items()},
    **{f"bitwise_{name}": _bitwise(rule) for name, rule in _LOGIC.items()},
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), _filled(0)),
    **dict.fromkeys(("empty", "empty_like", "empty_strided", "new_empty_strided"), _filled(0)),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), _filled(1)),
    **dict.fromkeys(("fill", "full", "full_like", "copy"), lambda _, value, *__, **___: value),
    **dict.fromkeys(("clone", "_to_copy", "scalar_tensor"), lambda value, **_: value),
    "add": lambda a, b, alpha=1: a + _scaled(b, alpha),
    "sub": lambda a, b, alpha=1: a - _scaled(b, alpha),
    "rsub": lambda a, b, alpha=1: b - _scaled(a, alpha),
    "mul": lambda a, b: a * b,
    "div": _divide,
    "neg": lambda x: -x,
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / sqrt(x),
    "pow": _power,
    "sign": _sign,
    "sgn": _sign,
    "addcmul": lambda x, a, b, value=1: x + _scaled(a, value) * b,
    "addcdiv": lambda x, a, b, value=1: x + _scaled(a, value) / b,
    "lerp": _lerp,
    "gt": lambda a, b: _compare("lt", b, a),
    "ge": lambda a, b: _compare("le", b, a),
    "isnan": is_nan,
    "where": where,
    "masked_fill": lambda x, mask, value: where(mask, value, x),
    "clamp": clamp,
    "clamp_min": clamp,
    "clamp_max": lambda x, bound: clamp(x, None, bound),
    "maximum": clamp,
    "minimum": lambda x, bound: clamp(x, None, bound),
    "relu": lambda x: clamp(x, 0),
    "threshold_backward": lambda gradient, x, threshold: where(x <= threshold, 0, gradient),
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "sigmoid": sigmoid,
    "sigmoid_backward": lambda gradient, y: gradient * (1 - y) * y,
    "softplus": _softplus,
    "softplus_backward": lambda gradient, x, beta, threshold: where(
        x * beta > threshold, gradient, gradient * sigmoid(x * beta)
    ),
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "leaky_relu_backward": lambda gradient, x, slope, _: where(x > 0, gradient, gradient * slope),
    "silu": lambda x: x * sigmoid(x),
    "silu_backward": _silu_backward,
    "elu": _elu,
    "elu_backward": _elu_backward,
}
