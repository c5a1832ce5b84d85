"""The operations of expressions, on vectors. The functions are within a few units of rounding."""

import math
from collections.abc import Callable, Sequence

import torch

from .llvm import Value

# How each type is held in a register. In memory, a flag takes a byte.
ELEMENTS = {
    torch.float32: "float",
    torch.float64: "double",
    torch.bfloat16: "i16",
    torch.int64: "i64",
    torch.int32: "i32",
    torch.uint8: "i8",
    torch.bool: "i1",
}
_ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to a whole number, held in its low bits
_LN2_HIGH = 355 / 512  # few enough bits that its multiples are exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_SQRT_HALF_BITS = 0x3F3504F3


def cast(x: Value, source: torch.dtype, target: torch.dtype) -> Value:
    if source == target:
        return x
    if source == torch.bfloat16:  # the upper half of a float32
        wide = x.convert("zext", "i32").binary("shl", 16).convert("bitcast", "float")
        return cast(wide, torch.float32, target)
    if target == torch.bfloat16:
        return _to_bfloat16(cast(x, source, torch.float32))
    if target == torch.bool:
        return x.compare("ne", 0)
    is_wider = target.itemsize > source.itemsize or source == torch.bool
    if source.is_floating_point and target.is_floating_point:
        how = "fpext" if is_wider else "fptrunc"
    elif source.is_floating_point:
        whole = x.convert("fptosi", "i64")
        return cast(whole.derived(f"freeze {whole}"), torch.int64, target)
    elif target.is_floating_point:
        how = "sitofp" if source in (torch.int32, torch.int64) else "uitofp"
    else:
        how = "trunc" if not is_wider else "sext" if source == torch.int32 else "zext"
    return x.convert(how, ELEMENTS[target])


def _to_bfloat16(x: Value) -> Value:
    """To the nearest, with ties to even."""
    bits = x.convert("bitcast", "i32")
    rounded = (bits + bits.binary("lshr", 16).binary("and", 1) + 0x7FFF).binary("lshr", 16)
    return rounded.where(x.compare("eq", x), 0x7FC0).convert("trunc", "i16")


def _pair(first: Value, second: Value) -> Value:
    """Two values of bfloat16, as the bits of one float32."""
    low, high = (half.convert("zext", "i32") for half in (first, second))
    return low.binary("or", high.binary("shl", 16)).convert("bitcast", "float")


def multiply_add_pairs(a: Value, b: Value, total: Value) -> Value:
    """Adds the dot product of each lane's two pairs, by AVX-512's VDPBF16PS."""
    function, sums = total.function, []
    for start in range(0, total.lanes, 16):
        term, *factors = (x.shuffle(x, range(start, start + 16)) for x in (total, a, b))
        pairs = [function.value(f"bitcast {x} to <32 x bfloat>", "bfloat", 32) for x in factors]
        sums.append(function.call("llvm.x86.avx512bf16.dpbf16ps.512", [term, *pairs], "float", 16))
    while len(sums) > 1:
        halves = zip(sums[::2], sums[1::2], strict=True)
        sums = [low.shuffle(high, range(2 * low.lanes)) for low, high in halves]
    return sums[0]


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. The constant term is first."""
    total = x.like(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        total = total.multiply_add(x, coefficient)
    return total


def _reduced_exp(x: Value) -> tuple[Value, Value]:
    """n and e^r - 1, where x = n ln 2 + r and |r| <= ln 2 / 2, by Taylor's series."""
    shifted = x.multiply_add(1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    r = n.multiply_add(-_LN2_LOW, n.multiply_add(-_LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8)])
    whole = shifted.convert("bitcast", "i32") - x.like(_ROUNDER).convert("bitcast", "i32")
    return whole, series.multiply_add(r * r, r)


def _power_of_two(n: Value) -> Value:
    return (n + 127).binary("shl", 23).convert("bitcast", "float")


def _exp(x: Value) -> Value:
    """2^n is applied in two halves, so that the result overflows and underflows as it should."""
    n, small = _reduced_exp(x.at_least(-104).at_most(89))
    half = n.binary("ashr", 1)
    return (small + 1) * _power_of_two(half) * _power_of_two(n - half)


def _moderate_expm1(x: Value) -> Value:
    """For |x| <= 20."""
    n, small = _reduced_exp(x)
    scale = _power_of_two(n)
    return small.multiply_add(scale, scale - 1)


def _expm1(x: Value) -> Value:
    return _exp(x).where(x > 20, _moderate_expm1(x.at_least(-20)))


def _tanh(x: Value) -> Value:
    grown = _moderate_expm1((x + x).at_least(-20).at_most(20))
    return grown / (grown + 2)


def _log(x: Value) -> Value:
    """n ln 2 + 2 atanh((m - 1) / (m + 1)), where x = 2^n m and m is within sqrt 2 of 1."""
    bits = x.convert("bitcast", "i32")
    whole = (bits - _SQRT_HALF_BITS).binary("ashr", 23)
    m = (bits - whole.binary("shl", 23)).convert("bitcast", "float")
    s, n = (m - 1) / (m + 1), whole.convert("sitofp", "float")
    series = s * _polynomial(s * s, [2 / k for k in (1, 3, 5, 7, 9)])
    result = n.multiply_add(_LN2_HIGH, n.multiply_add(_LN2_LOW, series)).where(x < math.inf, x)
    return result.where(x > 0, x.like(-math.inf).where(x.compare("eq", 0), math.nan))


def _log1p(x: Value) -> Value:
    """Corrects for the rounding of 1 + x (Goldberg 1991, theorem 4)."""
    total = x + 1
    corrected = (_log(total) * (x / (total - 1))).where(total.compare("ne", 1), x)
    return corrected.where(x < math.inf, x)


def _extreme(is_max: bool) -> Callable[[Value, Value], Value]:
    return lambda a, b: (a.at_least(b) if is_max else a.at_most(b)).where(b.compare("eq", b), b)


def _comparison(test: str) -> Callable[[Value, Value], Value]:
    return lambda a, b: a.compare(test, b)


OPERATIONS: dict[str, Callable[..., Value]] = {
    **{test: _comparison(test) for test in ("lt", "le", "eq", "ne")},
    **dict.fromkeys(("add", "sum"), Value.__add__),
    "sub": Value.__sub__,
    "mul": Value.__mul__,
    "div": Value.__truediv__,
    "max": _extreme(True),
    "min": _extreme(False),
    "where": lambda condition, chosen, other: chosen.where(condition, other),
    "abs": lambda x: x.intrinsic("fabs") if x.is_float else x.at_least(x * -1),
    "pair": _pair,
    "sqrt": lambda x: x.intrinsic("sqrt"),
    "exp": _exp,
    "expm1": _expm1,
    "tanh": _tanh,
    "log": _log,
    "log1p": _log1p,
}
